package main

import (
	"fmt"

	"github.com/spf13/cobra"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func whyCommand(cmd *cobra.Command) *cobra.Command {
	return inHub(cmd, func(c *client, args []string) error {
		why, err := c.admin.ExplainInstance(c.ctx, &adminv1.ExplainInstanceRequest{Hub: c.hub, InstanceId: args[0]})
		if err != nil {
			return err
		}
		return c.print(why, func() {
			if len(why.Waits) == 0 {
				c.line("%s is not waiting for anything.", args[0])
			}
			for _, wait := range why.Waits {
				c.line("%s", showWait(wait))
			}
			printRecord(c, why)
		})
	})
}

func showWait(wait *adminv1.Wait) string {
	subject := wait.Subject
	if wait.Count > 1 {
		subject += fmt.Sprintf(" x %d", wait.Count)
	}
	text := subject + ": " + wait.Detail
	if wait.Until != nil {
		text += " (until " + cell(wait.Until) + ")"
	}
	if wait.Attempts > 0 {
		text += fmt.Sprintf(" (deliveries with no result: %d; the last: %s)", wait.Attempts, wait.LastCause)
	}
	return text
}

// printRecordOf prints the notes on an instance or an entity, such as rewinds and failed signals, which its state and
// history do not show.
func printRecordOf(c *client, id string) error {
	if c.json {
		return nil
	}
	why, err := c.admin.ExplainInstance(c.ctx, &adminv1.ExplainInstanceRequest{Hub: c.hub, InstanceId: id})
	if err != nil {
		return err
	}
	if len(why.Notes)+len(why.Notices) > 0 {
		c.line("")
	}
	printRecord(c, why)
	return nil
}

func printRecord(c *client, why *adminv1.ExplainInstanceResponse) {
	for _, note := range why.Notes {
		if note.Time == nil {
			c.line("%s", note.Text)
		} else {
			c.line("%s  %s", cell(note.Time), note.Text)
		}
	}
	for _, notice := range why.Notices {
		c.line("Notice: %s", notice)
	}
}
