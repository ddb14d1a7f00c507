package main

import (
	"errors"
	"maps"
	"slices"
	"strconv"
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
	f.set.Func("orchestration-version", "only this `VERSION`", f.setVersion)
	f.set.BoolFunc("unversioned", "only those that have no version", f.setUnversioned)
	f.set.StringVar(&f.Job, "job", "", "only those that the job with this `ID` was the last to steer")
	f.set.StringVar(&f.IdPrefix, "id-prefix", "", "only ids that start with this")
	f.set.Func("tag", "only those with this tag, as `KEY=VALUE` or for any value KEY=; may be repeated", f.addTag)
	f.set.StringVar(&f.ErrorType, "error-type", "", "only those that failed with an error of this `TYPE`, or because of one")
	f.set.Var(timeFlag{value: &f.CreatedFrom}, "since", "only those created since this time, or this long ago")
	f.set.Var(timeFlag{value: &f.CreatedTo}, "before", "only those created up to this time, or this long ago")
	f.set.Var(timeFlag{value: &f.FinishedFrom}, "finished-since", "only those that finished since this time, or this long ago")
	f.set.Var(timeFlag{value: &f.FinishedTo}, "finished-before", "only those that finished up to this time, or this long ago")
	for _, name := range []string{"name", "id-prefix", "error-type", "job"} {
		flag := f.set.Lookup(name)
		flag.Value = &onceFlag{Value: flag.Value}
	}
	cmd.Flags().AddFlagSet(f.set)
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(statusNames, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return f
}

var errRepeated = errors.New("an instance has only one, so give it once")

// onceFlag refuses a second value, which would replace the first where its user means either.
type onceFlag struct {
	pflag.Value
	isSet bool
}

func (f *onceFlag) Set(text string) error {
	if f.isSet && text != f.String() {
		return errRepeated
	}
	f.isSet = true
	return f.Value.Set(text)
}

func (f filterFlags) setVersion(version string) error {
	switch {
	case version == "":
		return errors.New("it is empty; for those that have none, give --unversioned")
	case f.Version != nil:
		return errRepeated
	}
	f.Version = &version
	return nil
}

func (f filterFlags) setUnversioned(text string) error {
	isAsked, err := strconv.ParseBool(text)
	switch {
	case !isAsked:
		return err
	case f.Version != nil:
		return errors.New("give either this or --orchestration-version")
	}
	f.Version = new("")
	return nil
}

func (f filterFlags) addTag(text string) error {
	key, value, _ := strings.Cut(text, "=")
	if earlier, isSet := f.Tags[key]; isSet && earlier != value {
		return errRepeated
	}
	return tagFlag{&f.Tags}.Set(text)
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
	add("orchestration-version", f.GetVersion())
	if f.Version != nil && *f.Version == "" {
		words = append(words, "--unversioned")
	}
	add("job", f.Job)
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
