// Package pubsub drives Web PubSub instances from outside, and holds their end-to-end tests.
//
// Its WebSocket library is not the server's, so the two check each other.
package pubsub

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/perdure-dev/perdure/bench/harness"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// Hub is the hub that clients connect to.
const Hub = "lobby"

var instances atomic.Int64

// Claims are the claims of a client's token, beside its audience and expiry.
type Claims map[string]any

// Member returns the claims of a client that starts in some groups, and may join and send to any.
func Member(groups ...string) Claims {
	return Claims{"role": []string{"webpubsub.joinLeaveGroup", "webpubsub.sendToGroup"}, "webpubsub.group": groups}
}

// Instance is a Web PubSub instance.
type Instance struct {
	Name, Key string
	t         harness.T
	// manager is the node that takes its management calls.
	manager *harness.Node
}

// Create makes an instance with a new name and some Standard units.
func Create(t harness.T, node *harness.Node, units uint32) *Instance {
	t.Helper()
	name := "chat" + strconv.FormatInt(instances.Add(1), 10)
	_, err := node.PubSubAdmin().CreatePubSub(t.Context(), &adminv1.CreatePubSubRequest{
		Name: name, Edits: []*adminv1.PubSubEdit{{Change: &adminv1.PubSubEdit_Units{Units: units}}},
	})
	harness.Check(t, err)
	instance, err := Find(t, node, name)
	harness.Check(t, err)
	return instance
}

// Find returns an instance that exists.
func Find(t harness.T, node *harness.Node, name string) (*Instance, error) {
	keys, err := node.PubSubAdmin().GetPubSubKeys(t.Context(), &adminv1.GetPubSubKeysRequest{Name: name})
	return &Instance{Name: name, Key: keys.GetPrimaryKey(), t: t, manager: node}, err
}

// Endpoint is the instance's address on a node, with no final slash.
func (i *Instance) Endpoint(node *harness.Node) string { return node.URL() + "/pubsub/" + i.Name }

// Token signs claims for an audience. They may override that, and the expiry.
func (i *Instance) Token(audience string, claims Claims) string {
	all := jwt.MapClaims{"aud": audience, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, all).SignedString([]byte(i.Key))
	harness.Check(i.t, err)
	return token
}

// URL is where a client with some claims connects.
func (i *Instance) URL(node *harness.Node, claims Claims) string {
	audience := i.Endpoint(node) + "/client/hubs/" + Hub
	return audience + "?access_token=" + i.Token(audience, claims)
}

// RecoveryURL is where the client that had a greeting recovers.
func (i *Instance) RecoveryURL(node *harness.Node, greeting Frame) string {
	return i.Endpoint(node) + "/client/hubs/" + Hub + "?access_token=stale&awps_connection_id=" + greeting.ConnectionID +
		"&awps_reconnection_token=" + greeting.ReconnectionToken
}

// Call makes a REST call to a path below the hub, and returns its status and body.
func (i *Instance) Call(node *harness.Node, method, path, contentType string, body []byte) (int, string, error) {
	address := i.Endpoint(node) + "/api/hubs/" + Hub + path
	request, err := http.NewRequestWithContext(i.t.Context(), method, address, bytes.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+i.Token(address, nil))
	request.Header.Set("Content-Type", contentType)
	response, err := (&http.Client{Transport: harness.Access{TLS: node.Access.TLS}, Timeout: harness.Patience}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, string(answer), err
}

// Days returns the instance's usage.
func (i *Instance) Days() []*adminv1.PubSubUsage {
	i.t.Helper()
	usage, err := i.manager.PubSubAdmin().GetPubSubUsage(i.t.Context(), &adminv1.GetPubSubUsageRequest{Name: i.Name})
	harness.Check(i.t, err)
	return usage.Days
}

// Outbound sums the bytes that the instance has been billed for.
func (i *Instance) Outbound() (total uint64) {
	i.t.Helper()
	for _, day := range i.Days() {
		total += day.OutboundBytes
	}
	return total
}
