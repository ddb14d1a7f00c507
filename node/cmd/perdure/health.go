package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
)

func init() { register("", healthCommand) }

func healthCommand() *cobra.Command {
	return remote(&cobra.Command{
		Use:     "health",
		Short:   "Succeed only if a node is ready for requests",
		Example: "  perdure health --endpoint http://10.0.0.2:8080",
	}, func(c *client, _ []string) error {
		request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, c.endpoint+"/readyz", nil)
		if err != nil {
			return err
		}
		response, err := c.http.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			reason, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // The status alone is an answer.
			return fmt.Errorf("%s is not ready (%s): %s", c.endpoint, response.Status, strings.TrimSpace(string(reason)))
		}
		return c.done(map[string]bool{"ready": true}, "ready")
	})
}
