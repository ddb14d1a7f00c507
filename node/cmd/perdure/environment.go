package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// readEnvironment gives each flag that was not typed the value of its twin, and marks it as changed.
// An empty variable counts as unset.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		twin := "PERDURE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		// An environment file that was saved on Windows leaves a carriage return behind.
		value := strings.TrimSpace(os.Getenv(twin))
		if flag.Changed || value == "" || flag.Name == "help" {
			return
		}
		if refused := flags.Set(flag.Name, value); refused != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", twin, refused))
		}
	})
	return err
}
