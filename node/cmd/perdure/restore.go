package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/perdure-dev/perdure/cluster/backup"
)

func init() { register("", restoreCommand) }

func restoreCommand() *cobra.Command {
	var dir string
	cmd := local(&cobra.Command{
		Use:     "restore FILE",
		Short:   "Make a lone node's data directory from an archive",
		Long:    "Checks an archive, and makes from it the data directory of a lone node in a new cluster, which others may then join.",
		Example: "  perdure restore monday.perdure --data-dir restored\n  perdure serve --data-dir restored",
	}, func(p *printer, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		progress := everySecond(func(read int64) { p.note("%d%% restored", 100*read/info.Size()) })
		if err := backup.Restore(io.NewSectionReader(file, 0, info.Size()), dir, progress); err != nil {
			return err
		}
		return p.done(map[string]string{"dataDir": dir}, "Restored. Start it with `perdure serve --data-dir %s`.", dir)
	})
	cmd.Flags().StringVar(&dir, "data-dir", "./perdure-data", "the `DIR` to fill, which must be empty or missing")
	return cmd
}
