package main

import (
	"log/slog"
	"os"
	"runtime/pprof"

	"github.com/spf13/cobra"

	"github.com/perdure-dev/perdure/node"
)

func init() { register("", serveCommand) }

func serveCommand() *cobra.Command {
	settings := new(node.Settings)
	var profile string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node, alone or in a cluster",
		Example: "  perdure serve --hubs orders\n" +
			"  perdure serve --node-name a --peer-listen 10.0.0.1:7001 --gossip-listen 10.0.0.1:7002 \\\n" +
			"    --join 10.0.0.1:7002,10.0.0.2:7002,10.0.0.3:7002 --bootstrap-expect 3 --cluster-key-file cluster.key",
		Args: argsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: settings.LogLevel}))
			slog.SetDefault(logger)
			if profile != "" {
				file, err := os.Create(profile)
				if err != nil {
					return err
				}
				defer file.Close()
				if err := pprof.StartCPUProfile(file); err != nil {
					return err
				}
				defer pprof.StopCPUProfile()
			}
			return node.Run(cmd.Context(), settings, logger)
		},
	}
	settings.AddFlags(cmd.Flags())
	cmd.Flags().StringVar(&profile, "cpu-profile", "", "write a profile of the whole run to this `FILE`, for go tool pprof")
	return cmd
}
