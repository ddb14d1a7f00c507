package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/gossip"
	"github.com/perdure-dev/perdure/cluster/replica"
	"github.com/perdure-dev/perdure/node/keyfile"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// openPeerPorts lets other nodes reach this one. Every service must be ready for their calls.
func (n *node) openPeerPorts() (*gossip.Gossip, error) {
	s := n.settings
	keys, watcher, err := keyfile.Open(s.ClusterKeyFile, n.logger)
	if err != nil {
		return nil, fmt.Errorf("--cluster-key-file: %w", err)
	}
	n.clusterKeyFile = watcher
	listening, err := n.network.Listen(s.PeerListen, keys...)
	if err != nil {
		return nil, err
	}
	peerAddress, _ := listening.(*net.TCPAddr)
	if peerAddress, err = s.advertised(peerAddress, s.AdvertisePeer); err != nil {
		return nil, err
	}
	cfg := gossip.Config{
		Join: s.Join, AddressBook: filepath.Join(s.DataDir, "peers.json"), Keys: keys, MaxConnections: gossipConnectionLimit(),
		Logger: n.logger, Wanted: n.mayBeMember,
	}
	if cfg.Listen, err = net.ResolveTCPAddr("tcp", s.GossipListen); err != nil || cfg.Listen.Port == 0 {
		return nil, errors.Join(errors.New("--gossip-listen must be HOST:PORT, with a port that others can be told"), err)
	}
	if cfg.Listen.IP == nil {
		cfg.Listen.IP = net.IPv4zero
	}
	if cfg.Advertise, err = s.advertised(cfg.Listen, s.AdvertiseGossip); err != nil {
		return nil, err
	}
	cfg.Self = &peerv1.Presence{
		Id: n.self.Id, Boot: n.identity.Boot(), Name: n.self.Name, Region: n.self.Region,
		PeerAddress: peerAddress.String(), ClusterId: n.identity.Cluster(), Expects: s.Founders, Level: catalog.LatestLevel,
	}
	return gossip.Start(cfg)
}

// advertised returns the address at which other nodes reach a port.
func (s *Settings) advertised(listening *net.TCPAddr, mapped string) (*net.TCPAddr, error) {
	if s.Advertise != "" {
		mapped = cmp.Or(mapped, net.JoinHostPort(s.Advertise, strconv.Itoa(listening.Port)))
	}
	if mapped != "" {
		address, err := net.ResolveTCPAddr("tcp", mapped)
		if err != nil {
			return nil, fmt.Errorf("cannot advertise %s; --advertise takes a host with no port: %w", mapped, err)
		}
		return address, nil
	}
	if !listening.IP.IsUnspecified() {
		return listening, nil
	}
	own, err := net.InterfaceAddrs()
	for _, address := range own {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsPrivate() {
			return &net.TCPAddr{IP: network.IP, Port: listening.Port}, nil
		}
	}
	return nil, errors.Join(errors.New("this machine has no private address to tell other nodes; name one with --advertise"), err)
}

// mayBeMember is true of every node until the catalog has caught up, since an old one may lack a member.
func (n *node) mayBeMember(id string) bool {
	select {
	case <-n.membership.Synced():
		return n.catalog.View().Member(id) != nil
	default:
		return true
	}
}

func (n *node) resolve(id string) (string, bool) {
	if g := n.gossip.Load(); g != nil {
		return g.Resolve(id)
	}
	return "", false
}

// neighbors is called only once gossip has started, as replicas are. A cluster that is down may be at any address to
// join, so it is not settled that there is none until they have all answered.
func (n *node) neighbors() replica.Neighbors {
	g := n.gossip.Load()
	var found replica.Neighbors
	select {
	case <-g.Searched():
		found.Tried = true
	default:
	}
	found.Nodes = slices.DeleteFunc(n.livePeers(), func(id string) bool { return id == n.self.Id })
	found.Settled = found.Tried && g.HasListened() && (len(found.Nodes) > 0 || len(g.Unanswered()) == 0)
	return found
}

// livePeers lists the nodes of this cluster that gossip has heard from.
func (n *node) livePeers() (ids []string) {
	g := n.gossip.Load()
	if g == nil {
		return nil
	}
	for _, p := range g.Alive() {
		if p.ClusterId == n.identity.Cluster() {
			ids = append(ids, p.Id)
		}
	}
	return ids
}
