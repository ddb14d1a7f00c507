package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/perdure-dev/perdure/actors/job"
	"github.com/perdure-dev/perdure/cluster/backup"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

func init() { register("", restoreCommand) }

func restoreCommand() *cobra.Command {
	var dir string
	var options backup.RestoreOptions
	cmd := local(&cobra.Command{
		Use:   "restore FILE",
		Short: "Make a lone node's data directory from an archive",
		Long: "Checks an archive, and makes from it the data directory of a lone node in a new cluster, which others may then join.\n" +
			"An archive lacks later revocations, so that cluster refuses every token from before the restore, and has new Web PubSub keys.",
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
		options.Progress = everySecond(func(read int64) { p.note("%d%% restored", 100*read/info.Size()) })
		options.OnJob = func(j *storev1.Job) {
			fate := "It goes on when the node starts; to stop it, restore again with --cancel-jobs."
			if options.CancelJobs {
				fate = "It is canceled."
			}
			p.note("Job %d, to %s %d instances, was under way at the backup. %s", j.Number, job.Verb(j.Action), j.Matched, fate)
		}
		restored, err := backup.Restore(io.NewSectionReader(file, 0, info.Size()), dir, options)
		if err != nil {
			return err
		}
		return p.print(map[string]any{"dataDir": dir, "credentialsKept": options.KeepCredentials}, func() {
			p.line("Restored. Start it with `perdure serve --data-dir %s`.", dir)
			if !options.KeepCredentials {
				explainNewCredentials(p, restored)
			}
		})
	})
	cmd.Flags().StringVar(&dir, "data-dir", "./perdure-data", "the `DIR` to fill, which must be empty or missing")
	cmd.Flags().BoolVar(&options.CancelJobs, "cancel-jobs", false, "stop the bulk jobs that were under way at the backup")
	cmd.Flags().BoolVar(&options.KeepCredentials, "keep-credentials", false,
		"keep tokens and Web PubSub keys valid; only if none has been revoked or replaced since the backup")
	return cmd
}

func explainNewCredentials(p *printer, restored *storev1.Catalog) {
	p.line("Every token issued until now is void there. If you use tokens, make new ones with `perdure token create`, or sign in again.")
	for _, instance := range restored.PubSubs {
		p.line("The Web PubSub instance %s has new keys. Give its applications those from `perdure pubsub keys %s`.", instance.Name, instance.Name)
	}
	p.line("If nothing has been revoked or replaced since the backup, you can instead restore with --keep-credentials.")
}
