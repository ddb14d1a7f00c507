// Package gossip finds nodes and their present addresses. It decides nothing: only the catalog says who is a member.
//
// Each start of a node gossips under a new name, so a node may come back on any address at once.
// Nodes of different clusters never merge.
package gossip

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/cluster/peer"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Config describes this node's part in gossip.
type Config struct {
	Listen, Advertise *net.TCPAddr
	// Join lists the gossip addresses to try, as HOST:PORT.
	Join []string
	// AddressBook is the file that keeps other members' addresses between starts.
	AddressBook string
	// Keys are as for SetKeys.
	Keys []peer.Key
	Self *peerv1.Presence
	// MaxConnections bounds those that others have open to the port. Past it, the oldest is closed. Zero means no bound.
	MaxConnections int
	// Wanted reports whether a node that has fallen silent is worth looking for.
	Wanted func(node string) bool
	Logger *slog.Logger
}

// Gossip is what this node has heard of others.
type Gossip struct {
	cfg     Config
	list    *memberlist.Memberlist
	keyring *memberlist.Keyring
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	// remembered is the address book as it was at the start.
	remembered      map[string]string
	sightingChanged chan struct{}
	// searched closes after the first attempt to join.
	searched chan struct{}
	opened   time.Time

	mu       sync.Mutex
	self     *peerv1.Presence
	heard    map[string]*sighting
	refusals map[string]string
	// answered holds the addresses that have ever been joined, and unanswered the entries of Join that lead to others.
	answered   map[string]bool
	unanswered []string
}

// A sighting is the latest start of a node that gossip has reported.
type sighting struct {
	presence *peerv1.Presence
	address  string
	alive    bool
}

// Start opens the gossip port and keeps looking for the other nodes.
func Start(cfg Config) (*Gossip, error) {
	g := &Gossip{
		cfg: cfg, self: cfg.Self, heard: map[string]*sighting{}, refusals: map[string]string{}, answered: map[string]bool{},
		sightingChanged: make(chan struct{}, 1), searched: make(chan struct{}), keyring: new(memberlist.Keyring),
	}
	if err := g.SetKeys(cfg.Keys...); err != nil {
		return nil, err
	}
	g.remembered = g.readAddressBook()
	config := memberlist.DefaultLANConfig()
	config.Name = fmt.Sprintf("%s/%d", cfg.Self.Id, cfg.Self.Boot)
	config.BindAddr = cfg.Listen.IP.String()
	config.BindPort = cfg.Listen.Port
	config.AdvertiseAddr = cfg.Advertise.IP.String()
	config.AdvertisePort = cfg.Advertise.Port
	config.Keyring = g.keyring
	config.TCPTimeout = 2 * time.Second
	config.PushPullInterval = 5 * time.Second
	config.DeadNodeReclaimTime = time.Second
	config.Logger = log.New(slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelDebug).Writer(), "", 0)
	d := delegate{g}
	config.Delegate = d
	config.Events = d
	config.Alive = d
	config.Merge = d
	transport, err := newBoundedTransport(config, cfg.MaxConnections)
	if err != nil {
		return nil, fmt.Errorf("open the gossip port: %w", err)
	}
	config.Transport = transport
	g.list, err = memberlist.Create(config)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), transport.Shutdown())
	}
	g.opened = time.Now()
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.tasks.Go(func() { g.search(ctx) })
	g.tasks.Go(func() { g.keepAddressBook(ctx) })
	return g, nil
}

// Close tells the other nodes that this one is leaving, and closes the port.
func (g *Gossip) Close() error {
	g.stop()
	g.tasks.Wait()
	_ = g.list.Leave(200 * time.Millisecond) // Unheard, it only takes the others longer to notice.
	return g.list.Shutdown()
}

// Searched returns a channel that closes once every address to join has been tried.
func (g *Gossip) Searched() <-chan struct{} { return g.searched }

// Announce tells the others which cluster this node now belongs to.
func (g *Gossip) Announce(clusterID string) {
	g.mu.Lock()
	g.self = proto.CloneOf(g.self)
	g.self.ClusterId = clusterID
	g.mu.Unlock()
	_ = g.list.UpdateNode(time.Millisecond) // The update spreads even after this times out.
}

// Alive lists the nodes that are not suspected to have gone, this one among them.
func (g *Gossip) Alive() (alive []*peerv1.Presence) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.heard {
		if s.alive {
			alive = append(alive, s.presence)
		}
	}
	return alive
}

// Resolve returns a node's last known peer address, even if it is suspected.
func (g *Gossip) Resolve(node string) (string, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s, ok := g.heard[node]
	if !ok {
		return "", false
	}
	return s.presence.PeerAddress, true
}

// delegate receives memberlist's calls.
type delegate struct{ g *Gossip }

func (d delegate) NodeMeta(int) []byte {
	d.g.mu.Lock()
	defer d.g.mu.Unlock()
	meta, _ := proto.Marshal(d.g.self) // Its text was checked as settings.
	return meta
}

func (delegate) NotifyMsg([]byte)                  {}
func (delegate) GetBroadcasts(int, int) [][]byte   { return nil }
func (delegate) LocalState(bool) []byte            { return nil }
func (delegate) MergeRemoteState([]byte, bool)     {}
func (d delegate) NotifyJoin(n *memberlist.Node)   { d.sighted(n, true) }
func (d delegate) NotifyUpdate(n *memberlist.Node) { d.sighted(n, true) }
func (d delegate) NotifyLeave(n *memberlist.Node)  { d.sighted(n, false) }

func (d delegate) sighted(n *memberlist.Node, alive bool) {
	presence := new(peerv1.Presence)
	if proto.Unmarshal(n.Meta, presence) != nil {
		return
	}
	d.g.mu.Lock()
	defer d.g.mu.Unlock()
	if known := d.g.heard[presence.Id]; known == nil || known.presence.Boot <= presence.Boot {
		d.g.heard[presence.Id] = &sighting{presence: presence, address: n.Address(), alive: alive}
	}
	select {
	case d.g.sightingChanged <- struct{}{}:
	default:
	}
}

func (d delegate) NotifyAlive(n *memberlist.Node) error {
	presence := new(peerv1.Presence)
	if err := proto.Unmarshal(n.Meta, presence); err != nil {
		return err
	}
	d.g.mu.Lock()
	defer d.g.mu.Unlock()
	if ours, theirs := d.g.self.ClusterId, presence.ClusterId; ours != "" && theirs != "" && ours != theirs {
		return fmt.Errorf("node %s belongs to another cluster, %s, and this node's data belongs to cluster %s; "+
			"to move this node, start it with an empty data directory", presence.Name, theirs, ours)
	}
	return nil
}

func (d delegate) NotifyMerge(nodes []*memberlist.Node) error {
	for _, n := range nodes {
		if err := d.NotifyAlive(n); err != nil {
			return err
		}
	}
	return nil
}
