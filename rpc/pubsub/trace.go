package pubsub

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/gobwas/ws"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
)

// traceHub is a name that no user's hub can have. Its connections watch the live trace: they
// are billed for what they are sent, and take no slot, so that a full instance can still be watched.
const traceHub = "$trace"

type category string

const (
	connectivity category = "ConnectivityLogs"
	messaging    category = "MessagingLogs"
	httpRequests category = "HttpRequestLogs"
)

// A traceEvent holds no payload and no token.
type traceEvent struct {
	Time       time.Time `json:"time"`
	Category   category  `json:"category"`
	Name       string    `json:"eventName"`
	Message    string    `json:"message,omitempty"`
	Hub        string    `json:"hub,omitempty"`
	Connection string    `json:"connectionId,omitempty"`
	User       string    `json:"userId,omitempty"`
	Address    string    `json:"address,omitempty"`
	Method     string    `json:"method,omitempty"`
	Path       string    `json:"path,omitempty"`
	Status     int       `json:"status,omitempty"`
	Millis     float64   `json:"durationMs,omitempty"`
}

func (s *Server) serveTrace(w http.ResponseWriter, call *call) error {
	if err := call.checkUpgrade(); err != nil {
		return err
	}
	token := call.socketToken()
	granted, err := call.verify(token, strings.EqualFold, "livetrace")
	if err != nil {
		return err
	}
	awaitRevocation, err := s.Gate.CheckParent(call.Context(), strings.Join(granted[parentClaim], ""))
	if err != nil {
		return err
	}
	if !call.instance.tracesAnything() {
		return &refusal{http.StatusConflict, "live trace is off; turn it on with `perdure pubsub update " + call.instance.Name + " --live-trace all`"}
	}
	c := s.newConnection(call, traceHub)
	c.open(w, call)
	s.tasks.Go(func() { c.endWithSettings(token) })
	s.tasks.Go(func() {
		if refusal := awaitRevocation(c.ctx); refusal != nil {
			c.cutOff("Access has ended: " + refusal.Error() + ".")
		}
	})
	return nil
}

// endWithSettings ends a trace once it is turned off, or the access key that signed its token has been replaced.
func (c *connection) endWithSettings(token string) {
	for {
		known := c.server.directory()
		switch found := known.byID[c.Instance]; {
		case found == nil: // The sweep closes the connections of an instance that has been deleted, and says so.
		case !found.signed(token):
			c.cutOff("Access has ended: the access key has been replaced.")
			return
		case !found.tracesAnything():
			c.end(ws.StatusPolicyViolation, "Live trace has been turned off.")
			return
		}
		select {
		case <-known.view.Superseded():
		case <-c.ctx.Done():
			return
		}
	}
}

func (i *instance) tracesAnything() bool {
	return i.traces(connectivity) || i.traces(messaging) || i.traces(httpRequests)
}

func (i *instance) traces(c category) bool {
	if i == nil {
		return false
	}
	on := i.LiveTrace
	return c == connectivity && on.GetConnectivity() || c == messaging && on.GetMessaging() || c == httpRequests && on.GetHttpRequests()
}

func (c *connection) trace(kind category, name, message string) {
	if c.Hub != traceHub && c.server.directory().byID[c.Instance].traces(kind) {
		c.server.trace(c.Instance, &traceEvent{
			Category: kind, Name: name, Message: message, Hub: c.hubName, Connection: c.ConnectionID, User: c.UserID, Address: c.address,
		})
	}
}

func (s *Server) trace(instance uint64, e *traceEvent) {
	e.Time = time.Now().UTC()
	data, _ := json.Marshal(e) // None of its fields can fail.
	s.Broker.Post(&peerv1.Publication{Audience: &peerv1.Audience{Instance: instance, Hub: traceHub}, DataType: frame.JSON, Data: data})
}
