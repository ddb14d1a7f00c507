package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/perdure-dev/perdure/cluster/backup"
	"github.com/perdure-dev/perdure/cluster/replica"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() { register("", backupCommand, salvageCommand) }

func backupCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running cluster into one consistent archive",
		Long: "Copies a running cluster into one consistent archive, and checks it. The file appears only once it is whole.\n" +
			"It holds every payload and every Web PubSub key, unencrypted.",
		Example: "  perdure backup monday.perdure",
	}, func(c *client, args []string) error {
		// The timeout is for each part, since the whole may take hours.
		c.http.Timeout = 0
		began := time.Now()
		if err := saveArchive(c.printer, args[0], c.receiveArchive); err != nil {
			return err
		}
		// The archive is good either way, so the command does not fail.
		if err := c.confirmBackup(began); err != nil {
			c.note("The cluster's metrics may not show this backup: %v", err)
		}
		return nil
	})
}

func (c *client) receiveArchive(out io.Writer) error {
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	silence := time.AfterFunc(c.timeout, stop)
	defer silence.Stop()
	stream, err := c.admin.Backup(ctx, &adminv1.BackupRequest{})
	if err != nil {
		return err
	}
	defer stream.Close()
	for stream.Receive() {
		silence.Reset(c.timeout)
		if _, err := out.Write(stream.Msg().Data); err != nil {
			return err
		}
	}
	return stream.Err()
}

func (c *client) confirmBackup(began time.Time) error {
	ctx, cancel := context.WithTimeout(c.ctx, c.timeout)
	defer cancel()
	_, err := c.admin.ConfirmBackup(ctx, &adminv1.ConfirmBackupRequest{Age: durationpb.New(time.Since(began))})
	return err
}

func salvageCommand() *cobra.Command {
	var dirs []string
	cmd := local(&cobra.Command{
		Use:   "salvage FILE",
		Short: "Make an archive from stopped nodes, when a quorum is lost for good",
		Long: "Makes an archive for `perdure restore` from the data directories of the nodes that are left, which must be stopped.\n" +
			"It may lack the cluster's last writes, and a message between shards from that moment may be lost or repeated.",
		Example: "  perdure salvage rescued.perdure --data-dir /var/lib/perdure",
	}, func(p *printer, args []string) error {
		return saveArchive(p, args[0], func(out io.Writer) error {
			findings, err := backup.Salvage(dirs, out)
			if err != nil {
				return err
			}
			for _, finding := range findings {
				p.note("%s", finding)
			}
			p.note("This is not a consistent backup. It may lack the last writes, and a message between shards may be lost or repeated.")
			p.note("Once it is restored, look over the instances that were active, with `perdure instance list` and `perdure instance why`.")
			return nil
		})
	})
	cmd.Flags().StringArrayVar(&dirs, "data-dir", []string{"./perdure-data"}, "a surviving node's data `DIR`; may be repeated")
	return cmd
}

// saveArchive replaces a file only with an archive that is whole and on disk.
func saveArchive(p *printer, path string, write func(io.Writer) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // It is gone once it has been renamed.
	defer draft.Close()
	out := &countingWriter{to: draft, progress: everySecond(func(bytes int64) { p.note("%d MB so far", bytes/1e6) })}
	if err := write(out); err != nil {
		return err
	}
	if err := backup.Verify(io.NewSectionReader(draft, 0, out.bytes)); err != nil {
		return fmt.Errorf("the archive did not arrive whole: %w", err)
	}
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := replica.Rename(draft.Name(), path); err != nil {
		return err
	}
	return p.done(map[string]any{"file": path, "bytes": out.bytes}, "Saved %s (%d bytes).", path, out.bytes)
}

type countingWriter struct {
	to       io.Writer
	bytes    int64
	progress func(int64)
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.bytes += int64(n)
	w.progress(w.bytes)
	return n, err
}

func everySecond(show func(int64)) func(int64) {
	shown := time.Now()
	return func(n int64) {
		if time.Since(shown) >= time.Second {
			shown = time.Now()
			show(n)
		}
	}
}
