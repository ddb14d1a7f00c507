package main

import "github.com/spf13/cobra"

func init() {
	register("", func() *cobra.Command { return group("plan", "Work out the capacity that a load needs") })
}
