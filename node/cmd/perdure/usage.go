package main

import "github.com/spf13/cobra"

func init() {
	register("", func() *cobra.Command { return group("usage", "Show what was used, day by day") })
}
