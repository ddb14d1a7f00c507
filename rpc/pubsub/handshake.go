package pubsub

import (
	"context"
	"crypto/rand"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/broker"
	"github.com/perdure-dev/perdure/rpc/pubsub/frame"
)

const upgradeTimeout = 10 * time.Second

// serveClient takes a client's handshake. Once the socket has been upgraded, it returns nil.
func (s *Server) serveClient(w http.ResponseWriter, call *call) error {
	hub := call.last("hub")
	if len(call.path) == 3 && call.path[1] == "hubs" {
		hub = call.path[2]
	} else if len(call.path) > 1 && !call.is("client", "hubs") {
		return errNoRoute
	}
	if err := CheckHub(hub); err != nil {
		return err
	}
	if err := call.checkUpgrade(); err != nil {
		return err
	}
	if s.leaving.Load() {
		return errStopping
	}
	if call.query.Has("awps_connection_id") {
		return s.serveRecovery(w, call, strings.ToLower(hub))
	}
	c := s.newConnection(call, hub)
	if err := c.admit(call); err != nil {
		c.cancel()
		c.trace(connectivity, "ConnectionRefused", err.Error())
		return err
	}
	c.open(w, call)
	return nil
}

// blankConnection returns one that has no id, client or rights yet.
func (s *Server) blankConnection(instance, replica uint64, hub string) *connection {
	c := &connection{
		server: s, replica: replica, account: s.Meter.Account(replica), wire: frame.Simple,
		hubName: hub, keepAlive: defaultKeepAlive, startAnnounced: make(chan struct{}),
	}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	c.Instance = instance
	c.Hub = strings.ToLower(hub)
	c.Sink = c
	c.Groups = map[string]struct{}{}
	return c
}

func (s *Server) newConnection(call *call, hub string) *connection {
	c := s.blankConnection(call.instance.Id, call.instance.replica, strings.Clone(hub)) // A copy, so that the request can be freed.
	c.ConnectionID = s.Broker.NewConnectionID()
	c.nodeAddress = call.nodeAddress()
	c.address = call.RemoteAddr
	if seconds := call.instance.hubs[c.Hub].GetKeepAliveSeconds(); seconds > 0 {
		c.keepAlive = time.Duration(seconds) * time.Second
	}
	return c
}

// clientTerms is what a token, and then a connect webhook, decide about a client.
type clientTerms struct {
	UserID      string   `json:"userId"`
	Roles       []string `json:"roles"`
	Groups      []string `json:"groups"`
	Subprotocol string   `json:"subprotocol"`
}

// admit decides who the client is and what it may do. If it returns nil, the connection has a slot.
func (c *connection) admit(call *call) (err error) {
	granted := claims{}
	if token := call.socketToken(); token != "" || !call.instance.hubs[c.Hub].GetAllowAnonymous() {
		granted, err = call.verify(token, strings.EqualFold, "client", "hubs", c.Hub)
		if err != nil {
			return err
		}
	}
	if len(granted["sub"]) > 1 {
		return fault.Invalid.Errorf("a token may name only one user")
	}
	offered := call.subprotocols()
	terms := clientTerms{UserID: strings.Join(granted["sub"], ""), Roles: granted["role"], Groups: granted[groupClaim]}
	if i := slices.IndexFunc(offered, func(name string) bool { return frame.BuiltIn[name] != nil }); i >= 0 {
		terms.Subprotocol = offered[i]
	}
	if err := checkGroups(terms.Groups); err != nil {
		return err
	}
	if err := c.readMode(call); err != nil {
		return err
	}
	if err := c.server.Meter.Admit(c.replica); err != nil {
		return err
	}
	c.UserID = terms.UserID
	if err := c.askApplication(call, granted, &terms); err != nil {
		c.server.Meter.Release(c.replica)
		return err
	}

	c.UserID = terms.UserID
	c.Protocol = strings.Clone(terms.Subprotocol)
	c.Rights = broker.NewRights(terms.Roles)
	for _, group := range terms.Groups {
		c.Groups[group] = struct{}{}
	}
	if protocol := frame.BuiltIn[c.Protocol]; protocol != nil {
		c.wire = protocol
		c.target = ""
	}
	if c.wire.Reliable {
		c.token = rand.Text()
	}
	if err := c.enrol(); err != nil {
		c.server.Meter.Release(c.replica)
		return err
	}
	return nil
}

func checkGroups(groups []string) error {
	if len(groups) > broker.MaxGroups {
		return fault.Invalid.Errorf("%v", broker.ErrTooManyGroups)
	}
	for _, group := range groups {
		if err := frame.CheckGroup(group); err != nil {
			return fault.Invalid.Errorf("%v", err)
		}
	}
	return nil
}

func (c *connection) readMode(call *call) error {
	switch strings.ToLower(call.last("webpubsub_mode")) {
	case "", "sendevent":
		return nil
	case "sendtogroup":
		c.target = strings.Clone(call.last("group"))
		c.noEcho = strings.EqualFold(call.last("noEcho"), "true")
		return checkGroups([]string{c.target})
	}
	return fault.Invalid.Errorf("webpubsub_mode is sendEvent or sendToGroup")
}

// open makes the connection reachable and only then answers the handshake, so that a client
// which sees its socket open can be sent to through any node.
func (c *connection) open(w http.ResponseWriter, call *call) {
	s := c.server
	c.mu.Lock()
	running := s.track(c)
	first := c.attachLocked()
	if c.revoked {
		c.cutOffLocked(nodeLost)
	}
	c.mu.Unlock()
	if !running {
		c.end(ws.StatusGoingAway, shuttingDown)
	}
	groups := slices.Collect(maps.Keys(c.Groups))
	followed := c.followAll(groups)
	s.Broker.Add(&c.Subscriber)
	c.trace(connectivity, "ConnectionStarted", c.Protocol)
	for _, group := range groups {
		c.trace(messaging, "JoinedGroup", group)
	}
	for _, group := range followed {
		c.requestFirstState(group)
	}
	c.awaitFirstStates(followed...)
	conn, err := upgrade(w, call, c.Protocol)
	s.tasks.Go(c.announceStart)
	if err != nil {
		first.Abort()
		c.end(ws.StatusGoingAway, "The client left during the handshake.")
		return
	}
	// A new goroutine starts with a small stack, and lets the request's buffers go.
	s.tasks.Go(func() { c.serve(first, conn) })
}

func (c *call) checkUpgrade() error {
	const keyLength = 24
	if c.Method != http.MethodGet || c.ProtoMajor != 1 || !strings.EqualFold(c.Header.Get("Upgrade"), "websocket") ||
		!strings.Contains(strings.ToLower(c.Header.Get("Connection")), "upgrade") ||
		len(c.Header.Get("Sec-WebSocket-Key")) != keyLength || c.Header.Get("Sec-WebSocket-Version") != "13" {
		return fault.Invalid.Errorf("this address takes only WebSocket handshakes, over HTTP/1.1")
	}
	return nil
}

func (c *call) subprotocols() []string {
	return strings.FieldsFunc(strings.Join(c.Header.Values("Sec-WebSocket-Protocol"), ","), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// upgrade answers a handshake. If it fails, the connection has been closed.
func upgrade(w http.ResponseWriter, call *call, subprotocol string) (net.Conn, error) {
	upgrader := ws.HTTPUpgrader{Timeout: upgradeTimeout, Protocol: func(name string) bool { return name == subprotocol }}
	conn, buffered, _, err := upgrader.Upgrade(call.Request, w)
	if err == nil && buffered.Reader.Buffered() > 0 {
		err = fault.Invalid.Errorf("the client sent frames before the handshake was over")
	}
	if err != nil && conn != nil {
		_ = conn.Close()
	}
	return conn, err
}
