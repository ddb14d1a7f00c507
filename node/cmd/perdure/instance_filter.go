package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// filterFlags are those that choose instances, for a listing, a count or a bulk operation.
type filterFlags struct {
	*adminv1.InstanceFilter
	set *pflag.FlagSet
}

func addFilterFlags(cmd *cobra.Command) filterFlags {
	f := filterFlags{InstanceFilter: new(adminv1.InstanceFilter), set: pflag.NewFlagSet("filters", pflag.ContinueOnError)}
	f.set.Var(statusFlag{&f.Statuses}, "status", "only these: "+cell(statusNames))
	f.set.StringVar(&f.Name, "name", "", "only this orchestration")
	f.set.Var(optionalFlag{&f.Version}, "orchestration-version", "only this `VERSION`; '' is none")
	f.set.StringVar(&f.IdPrefix, "id-prefix", "", "only ids that start with this")
	f.set.Var(tagFlag{&f.Tags}, "tag", "only those with this tag, of any value after KEY=; may be repeated")
	f.set.StringVar(&f.ErrorType, "error-type", "", "only those that failed with an error of this `TYPE`, or were caused to by one")
	f.set.Var(timeFlag{value: &f.CreatedFrom}, "since", "only those created since this time, or this long ago")
	f.set.Var(timeFlag{value: &f.CreatedTo}, "before", "only those created up to this time, or this long ago")
	f.set.Var(timeFlag{value: &f.FinishedFrom}, "finished-since", "only those that finished since this time, or this long ago")
	f.set.Var(timeFlag{value: &f.FinishedTo}, "finished-before", "only those that finished up to this time, or this long ago")
	cmd.Flags().AddFlagSet(f.set)
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(statusNames, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return f
}

// typed names those that are on the command line. An environment variable that is meant for listings must not get in the
// way of a command for one instance.
func (f filterFlags) typed() (names []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !isFromEnvironment(flag) {
			names = append(names, flag.Name)
		}
	})
	return names
}

// checkNoneEmpty refuses what is most often a shell variable that was never set, and would widen a bulk operation.
func (f filterFlags) checkNoneEmpty() error {
	for _, name := range []string{"name", "id-prefix"} {
		if flag := f.set.Lookup(name); flag.Changed && isEmpty(flag.Value) {
			return errors.New("--" + name + " is empty, which would match every instance; give it a value, or leave it out")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(f.Tags)) {
		if f.Tags[key] == "" {
			return errors.New("--tag " + key + "= has no value, which would match every instance that has the tag; give it one")
		}
	}
	return nil
}

// describeFilter returns a filter as flags.
func describeFilter(f *adminv1.InstanceFilter) string {
	var words []string
	add := func(flag string, value any) {
		if text := cell(value); text != blank {
			words = append(words, "--"+flag, text)
		}
	}
	add("status", strings.Join(namesOf(f.Statuses, showStatus), ","))
	add("name", f.Name)
	if f.Version != nil {
		add("orchestration-version", "'"+*f.Version+"'")
	}
	add("id-prefix", f.IdPrefix)
	for _, key := range slices.Sorted(maps.Keys(f.Tags)) {
		add("tag", key+"="+f.Tags[key])
	}
	add("error-type", f.ErrorType)
	add("since", f.CreatedFrom)
	add("before", f.CreatedTo)
	add("finished-since", f.FinishedFrom)
	add("finished-before", f.FinishedTo)
	return strings.Join(words, " ")
}
