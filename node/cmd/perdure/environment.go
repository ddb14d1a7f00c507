package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// An empty value is most often a shell variable that was never set. Taken as "not given", it would turn
// authentication off, or aim a purge at the default hub. So it is refused, except in these flags, where it is harmless.
var mayBeEmpty = []string{
	"advertise", "advertise-gossip", "advertise-peer", "cpu-profile", "hubs", "join", "node-name", "region",
	"ca-file", "token",
	"id-prefix", "name", "page-token",
	"events", "input", "ip-allowlist", "orchestration-version", "reason", "system-events",
}

// An empty environment variable counts as unset, except for these flags, whose defaults drop a protection or choose other
// data.
var variableMayNotBeEmpty = []string{
	"allowed-hosts", "auth-key-file", "cluster-key-file", "oidc-issuer", "tls-cert", "tls-key",
	"data-dir", "endpoint", "hub", "retention", "status", "task-hub",
}

const fromEnvironment = "from-environment"

func isFromEnvironment(flag *pflag.Flag) bool { return flag.Annotations[fromEnvironment] != nil }

// readEnvironment sets each flag that was not typed from its environment variable, and marks it as changed. It refuses an
// empty value, unless the flag allows one.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed && flag.Name != "help" {
			err = errors.Join(err, readVariable(flags, flag.Name))
		}
		if flag.Changed && isEmpty(flag.Value) && !slices.Contains(mayBeEmpty, flag.Name) {
			err = errors.Join(err, fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name))
		}
	})
	return err
}

func readVariable(flags *pflag.FlagSet, name string) error {
	variable := "PERDURE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	value, present := os.LookupEnv(variable)
	// An environment file that was saved on Windows leaves a carriage return behind.
	value = strings.TrimSpace(value)
	if value == "" {
		if present && slices.Contains(variableMayNotBeEmpty, name) {
			return fmt.Errorf("%s is empty; give it a value, or unset it", variable)
		}
		return nil
	}
	if err := flags.Set(name, value); err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	}
	return flags.SetAnnotation(name, fromEnvironment, []string{variable})
}

// isEmpty reports whether a string or a list of strings is blank. Every other type of flag refuses an empty value when it
// parses it.
func isEmpty(value pflag.Value) bool {
	if list, ok := value.(pflag.SliceValue); ok {
		return strings.TrimSpace(strings.Join(list.GetSlice(), "")) == ""
	}
	return value.Type() == "string" && strings.TrimSpace(value.String()) == ""
}
