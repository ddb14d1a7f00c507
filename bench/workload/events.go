package workload

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/perdure-dev/perdure/bench/worker"
)

// Events is a Job that raises numbered events, through any outage. Each acknowledged event must arrive once and in
// order. One whose call failed is not resent, and may arrive once or not at all.
func Events(ctx context.Context, client *worker.Client, id string) error {
	if err := client.StartOnce(ctx, id, "Collect", ""); err != nil {
		return err
	}
	var acknowledged []string
	for sent := 0; len(acknowledged) < 4; {
		err := worker.Retry(ctx, func() error {
			sent++
			return client.Raise(ctx, id, "note", strconv.Itoa(sent))
		})
		if err != nil {
			return err
		}
		acknowledged = append(acknowledged, strconv.Itoa(sent))
	}
	var output string
	err := worker.Retry(ctx, func() (err error) {
		if err = client.Raise(ctx, id, "note", "end"); err == nil {
			output, err = client.Output(ctx, id)
		}
		return err
	})
	if err != nil {
		return err
	}
	arrived := strings.Fields(output)
	distinct := len(slices.Compact(slices.Sorted(slices.Values(arrived)))) == len(arrived)
	arrived = slices.DeleteFunc(arrived, func(note string) bool { return !slices.Contains(acknowledged, note) })
	if !distinct || !slices.Equal(arrived, acknowledged) {
		return fmt.Errorf("events %v were acknowledged, and [%s] arrived", acknowledged, output)
	}
	return nil
}

func collect(o *worker.Orchestration) (string, error) {
	var notes []string
	for {
		note, err := o.Event("note").Await()
		if err != nil || note == "end" {
			return strings.Join(notes, " "), err
		}
		notes = append(notes, note)
	}
}
