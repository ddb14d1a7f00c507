package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/clock"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	"github.com/perdure-dev/perdure/proto/perdure/admin/v1/adminv1connect"
	"github.com/perdure-dev/perdure/rpc/auth"
)

const (
	defaultEndpoint = "http://127.0.0.1:8080"
	byteOrderMark   = "\ufeff"
)

// auditedVerbs name the commands whose changes the audit records.
var auditedVerbs = []string{
	"create", "update", "set", "delete", "remove", "pause", "resume", "link", "unlink", "rotate", "revoke", "split", "backup", "retention",
	"suspend", "terminate", "rewind", "restart", "purge", "run", "cancel",
}

// client holds a command's connection to a cluster, and its output.
type client struct {
	*printer
	ctx   context.Context
	admin adminv1connect.AdminServiceClient
	// http sends the token with each request. With endpoint, it reaches the other services.
	http     *http.Client
	endpoint string
	// hub is the value of --hub, for a command that has it.
	hub string

	token, caFile string
	// reason is the value of --reason, for a command that changes something.
	reason  string
	timeout time.Duration
}

// remote sets up a command that talks to a cluster. It does what local does, and adds the connection flags, such as
// --endpoint.
func remote(cmd *cobra.Command, run func(c *client, args []string) error) *cobra.Command {
	c := new(client)
	flags := cmd.Flags()
	flags.StringVar(&c.endpoint, "endpoint", defaultEndpoint, "the `URL` of any node")
	flags.StringVar(&c.token, "token", "", "a bearer token, or @FILE to read one")
	flags.StringVar(&c.caFile, "ca-file", "", "a PEM `FILE` of certificates to trust, in place of the system's")
	flags.DurationVar(&c.timeout, "timeout", time.Minute, "how long to wait for each answer")
	if slices.Contains(auditedVerbs, cmd.Name()) {
		flags.StringVar(&c.reason, "reason", "", "why, for the audit")
	}
	return local(cmd, func(p *printer, args []string) error {
		c.printer = p
		c.ctx = cmd.Context()
		if err := c.connect(); err != nil {
			return err
		}
		defer c.http.CloseIdleConnections()
		return c.explain(run(c, args))
	})
}

// inHub is remote for a command that works within a hub.
func inHub(cmd *cobra.Command, run func(c *client, args []string) error) *cobra.Command {
	hub := cmd.Flags().String("hub", "default", "the task hub, as `HUB` or SCHEDULER/HUB")
	_ = cmd.RegisterFlagCompletionFunc("hub", completer(hubNames).complete) // The flag exists.
	return remote(cmd, func(c *client, args []string) error {
		c.hub = *hub
		return run(c, args)
	})
}

func (c *client) connect() (err error) {
	if !strings.Contains(c.endpoint, "://") {
		c.endpoint = "http://" + c.endpoint
	}
	parsed, err := url.Parse(c.endpoint)
	if err != nil || parsed.Host == "" || parsed.User != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return errors.New("--endpoint must be a URL such as " + defaultEndpoint)
	}
	c.endpoint = strings.TrimRight(parsed.String(), "/")
	given := c.token
	c.token, err = readValue(given)
	if err != nil {
		return fmt.Errorf("--token: %w", err)
	} else if given != "" && c.token == "" {
		return fmt.Errorf("--token: %s is empty", strings.TrimPrefix(given, "@"))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if c.caFile != "" {
		pem, err := readValue("@" + c.caFile)
		if err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return fmt.Errorf("--ca-file: %s holds no PEM certificate", c.caFile)
		}
	}
	c.http = &http.Client{
		Transport: withHeaders{transport, strings.TrimPrefix(strings.TrimSpace(c.token), "Bearer "), c.reason},
		Timeout:   c.timeout,
		// A redirect would carry the token to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	c.admin = adminv1connect.NewAdminServiceClient(c.http, c.endpoint)
	return nil
}

// readValue returns a flag's value, or for @FILE the text of that file without its last line break.
func readValue(value string) (string, error) {
	path, isFile := strings.CutPrefix(value, "@")
	if !isFile {
		return value, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text := strings.TrimPrefix(string(content), byteOrderMark)
	if strings.ToValidUTF8(text, "") != text || strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	return strings.TrimRight(text, "\r\n"), nil
}

// withHeaders sends the token and the reason with each request.
type withHeaders struct {
	*http.Transport
	token, reason string
}

func (h withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if h.token != "" {
		request.Header.Set("Authorization", "Bearer "+h.token)
	}
	if h.reason != "" {
		// The audit keeps only the beginning, and a header cannot be long.
		request.Header.Set(auth.ReasonHeader, url.PathEscape(limit.Clip(h.reason, limit.NameBytes)))
	}
	return h.Transport.RoundTrip(request)
}

// explain turns the failure of a call into words that say what to do.
func (c *client) explain(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; name the certificate's issuer with --ca-file", err)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("no node answers at %s (%w); start one with `perdure serve`, or name another with --endpoint", c.endpoint, failed.Err)
	}
	refusal, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok:
		return err
	case !connect.IsWireError(err) && refusal.Code() == connect.CodeUnimplemented:
		return fmt.Errorf("%s: %s; check --endpoint, and whether the node runs an earlier release, which lacks this command", c.endpoint, refusal.Message())
	case !connect.IsWireError(err):
		return fmt.Errorf("%s: %s; check --endpoint, and whether it should be http or https", c.endpoint, refusal.Message())
	case refusal.Code() == connect.CodeUnauthenticated && c.token == "":
		return errors.New(refusal.Message() + "; give one with --token or PERDURE_TOKEN")
	}
	return errors.New(refusal.Message())
}

// await calls check until it is done or fails, and shows its progress whenever that changes.
func (c *client) await(check func() (done bool, progress string, err error)) error {
	shown := ""
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		done, progress, err := check()
		if done || err != nil {
			return err
		}
		if progress != shown && progress != "" {
			c.note("%s", progress)
			shown = progress
		}
		if !clock.Sleep(c.ctx, pause) {
			return errors.New("stopped waiting; the cluster carries on")
		}
	}
}

// awaitChange waits until every shard obeys a change.
func (c *client) awaitChange(revision uint64) error {
	return c.await(func() (bool, string, error) {
		change, err := c.admin.GetChange(c.ctx, &adminv1.GetChangeRequest{Revision: revision})
		if err != nil {
			err = fmt.Errorf("the change is saved, but not known to be in force: %s", c.explain(err).Error())
		}
		return change.GetInForce(), "The change is saved. Waiting for every shard to obey it; `perdure status` shows any that is down.", err
	})
}
