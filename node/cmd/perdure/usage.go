package main

import "github.com/spf13/cobra"

func init() {
	register("", func() *cobra.Command { return group("usage", "Show what was used, day by day") })
}

func addDayFlags(cmd *cobra.Command, from, to *string) {
	cmd.Flags().StringVar(from, "from", "", "the first `DAY`; by default 30 days before the last")
	cmd.Flags().StringVar(to, "to", "", "the last `DAY`; by default today")
}
