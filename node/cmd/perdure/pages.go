package main

import (
	"time"

	"github.com/spf13/cobra"
)

const (
	largestPage = 1000
	// A long listing says how far it has come this often.
	progressInterval = 2 * time.Second
)

// pages calls fetch, which returns its count of rows and the next token, until there are enough rows or no more.
// It returns the token that continues the listing. A limit of zero is none.
func pages(c *client, limit uint32, token string, fetch func(size uint32, token string) (int, string, error)) (string, error) {
	var rows uint32
	for noted := time.Now(); ; {
		size := uint32(largestPage)
		if limit > 0 {
			size = min(size, limit-rows)
		}
		count, next, err := fetch(size, token)
		if err != nil && token != "" {
			c.note("Stopped after %d. To go on, add --page-token %s", rows, token)
		}
		rows += uint32(count)
		token = next
		if err != nil || token == "" {
			return "", err
		}
		if limit > 0 && rows >= limit {
			c.note("There may be more. Raise --limit, or go on with --page-token %s", token)
			return token, nil
		}
		if time.Since(noted) > progressInterval {
			c.note("%d so far", rows)
			noted = time.Now()
		}
	}
}

func addPageFlags(cmd *cobra.Command) (limit *uint32, token *string) {
	return cmd.Flags().Uint32("limit", 100, "the most rows to show; 0 shows all"),
		cmd.Flags().String("page-token", "", "go on from where an earlier listing stopped")
}

func addLinesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("jsonl", false, "print every row as it comes, as one line of JSON")
}

// limitOfLines returns no limit for --jsonl, unless one has been asked for.
func limitOfLines(cmd *cobra.Command, limit uint32) uint32 {
	if cmd.Flags().Changed("limit") {
		return limit
	}
	return 0
}
