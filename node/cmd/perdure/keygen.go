package main

import (
	"github.com/spf13/cobra"

	"github.com/perdure-dev/perdure/cluster/peer"
)

func init() { register("", keygenCommand) }

func keygenCommand() *cobra.Command {
	return local(&cobra.Command{
		Use:     "keygen",
		Short:   "Print a new key, for --cluster-key-file or --auth-key-file",
		Example: "  (umask 077; perdure keygen > cluster.key)",
	}, func(p *printer, _ []string) error {
		key := peer.NewKey().Text()
		return p.done(map[string]string{"key": key}, "%s", key)
	})
}
