package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/spf13/cobra"

	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub"
	"github.com/perdure-dev/perdure/rpc/pubsub/manage"
)

func init() {
	register("pubsub", pubSubKeysCommand, pubSubRotateCommand, pubSubTokenCommand, pubSubTraceCommand)
}

type pubSubKeys struct {
	Name                      string `json:"name"`
	ConnectionString          string `json:"connectionString"`
	SecondaryConnectionString string `json:"secondaryConnectionString"`
	PrimaryKey                string `json:"primaryKey"`
	SecondaryKey              string `json:"secondaryKey"`
}

func (c *client) keysOf(name string) (*pubSubKeys, error) {
	keys, err := c.pubSub().GetPubSubKeys(c.ctx, &adminv1.GetPubSubKeysRequest{Name: name})
	if err != nil {
		return nil, err
	}
	return &pubSubKeys{
		name, manage.ConnectionString(c.endpoint, name, keys.PrimaryKey), manage.ConnectionString(c.endpoint, name, keys.SecondaryKey),
		keys.PrimaryKey, keys.SecondaryKey,
	}, nil
}

func printKeys(c *client, args []string) error {
	keys, err := c.keysOf(args[0])
	if err != nil {
		return err
	}
	return c.print(keys, func() { c.fields("Primary", keys.ConnectionString, "Secondary", keys.SecondaryConnectionString) })
}

func pubSubKeysCommand() *cobra.Command {
	return remote(completing(pubSubNames, &cobra.Command{Use: "keys NAME", Short: "Print an instance's two connection strings"}), printKeys)
}

func pubSubRotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rotate NAME KEY",
		Short:   "Replace the primary or the secondary key; clients stay connected, and live traces that it opened end",
		Example: "  perdure pubsub rotate chat secondary",
	}
	return remote(completing(pubSubNames, cmd), func(c *client, args []string) error {
		secondary := strings.EqualFold(args[1], "secondary")
		if !secondary && !strings.EqualFold(args[1], "primary") {
			return fmt.Errorf("the key is primary or secondary, not %q", args[1])
		}
		if _, err := c.pubSub().RegeneratePubSubKey(c.ctx, &adminv1.RegeneratePubSubKeyRequest{Name: args[0], Secondary: secondary}); err != nil {
			return err
		}
		return printKeys(c, args)
	})
}

// socketURL turns an http or https URL into that of a WebSocket, with a token.
func socketURL(address, token string) string {
	return "ws" + strings.TrimPrefix(address, "http") + "?access_token=" + url.QueryEscape(token)
}

func pubSubTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token NAME HUB",
		Short:   "Print a URL with which a client can connect",
		Example: "  perdure pubsub token chat lobby --user ada --role joinLeaveGroup,sendToGroup.news",
	}
	var grant pubsub.Grant
	cmd.Flags().StringVar(&grant.User, "user", "", "the client's user `ID`")
	roles := cmd.Flags().StringSlice("role", nil, "its `ROLES`, with or without the prefix \"webpubsub.\"")
	cmd.Flags().StringArrayVar(&grant.Groups, "group", nil, "a `GROUP` that it joins on connecting")
	cmd.Flags().DurationVar(&grant.Lifetime, "ttl", time.Hour, "how long the URL can be used to connect")
	return remote(completing(pubSubNames, cmd), func(c *client, args []string) error {
		if err := pubsub.CheckHub(args[1]); err != nil {
			return err
		}
		if grant.Lifetime <= 0 {
			return errors.New("--ttl must be positive")
		}
		for _, role := range *roles {
			role = strings.TrimPrefix(strings.TrimSpace(role), "webpubsub.")
			if !strings.HasPrefix(role, "joinLeaveGroup") && !strings.HasPrefix(role, "sendToGroup") {
				return fmt.Errorf("there is no role %q; roles start with joinLeaveGroup or sendToGroup", role)
			}
			grant.Roles = append(grant.Roles, "webpubsub."+role)
		}
		keys, err := c.keysOf(args[0])
		if err != nil {
			return err
		}
		audience := manage.Endpoint(c.endpoint, args[0]) + "/client/hubs/" + args[1]
		token, err := grant.Sign(keys.PrimaryKey, audience)
		if err != nil {
			return err
		}
		address := socketURL(audience, token)
		return c.done(map[string]string{"url": address, "token": token}, "%s", address)
	})
}

func pubSubTraceCommand() *cobra.Command {
	cmd := completing(pubSubNames, &cobra.Command{Use: "trace NAME", Short: "Print an instance's live trace, one JSON object a line, until interrupted"})
	return remote(cmd, func(c *client, args []string) error {
		granted, err := c.pubSub().GetTraceToken(c.ctx, &adminv1.GetTraceTokenRequest{Name: args[0]})
		if err != nil {
			return err
		}
		address := socketURL(manage.Endpoint(c.endpoint, args[0])+"/livetrace", granted.Token)
		var refusal string
		dialer := ws.Dialer{Timeout: c.timeout, OnStatusError: func(_ int, _ []byte, response io.Reader) {
			refusal = readRefusal(response)
		}}
		if transport, ok := c.http.Transport.(withHeaders); ok {
			dialer.TLSConfig = transport.TLSClientConfig
		}
		conn, buffered, _, err := dialer.Dial(c.ctx, address)
		if refusal != "" {
			return errors.New(refusal)
		} else if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(c.ctx, func() { _ = conn.Close() })()
		if buffered == nil {
			buffered = bufio.NewReader(conn)
		}
		c.note("Watching %s. What is printed is billed as outbound traffic.", args[0])
		for {
			event, err := wsutil.ReadServerText(struct {
				io.Reader
				io.Writer
			}{buffered, conn})
			if c.ctx.Err() != nil {
				return nil
			} else if err != nil {
				return fmt.Errorf("the trace ended: %w", err)
			}
			fmt.Fprintln(c.out, escape(string(event), "", func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
		}
	})
}

// readRefusal returns the message in an HTTP response that holds one of the data plane's errors, or "".
func readRefusal(from io.Reader) string {
	response, err := http.ReadResponse(bufio.NewReader(from), nil)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	var refusal struct{ Message string }
	_ = json.NewDecoder(response.Body).Decode(&refusal) // Any other body has no message.
	return refusal.Message
}
