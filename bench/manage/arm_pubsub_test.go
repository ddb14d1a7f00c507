package manage

import (
	"testing"

	"github.com/perdure-dev/perdure/bench/harness"
	"github.com/perdure-dev/perdure/bench/pubsub"
)

const (
	signalR        = "/providers/Microsoft.SignalRService"
	pubSubs        = "/subscriptions/any/resourceGroups/team" + signalR + "/webPubSub/"
	pubSubsVersion = "?api-version=2024-03-01"
)

func TestTheAvailabilityOfAWebPubSubName(t *testing.T) {
	t.Parallel()
	n := lone(t)
	taken := pubsub.Create(t, n, 1).Name
	ask := func(kind, name string) answer {
		return rest(t, n, "POST", "/subscriptions/any"+signalR+"/locations/westus/checkNameAvailability"+pubSubsVersion,
			`{"type": "Microsoft.SignalRService/`+kind+`", "name": "`+name+`"}`)
	}
	ask("WebPubSub", "nobody-has-this").is(200, "nameAvailable", "true")
	ask("WebPubSub", taken).is(200, "nameAvailable", "false", "reason", "AlreadyExists")
	ask("WebPubSub", "9").is(200, "nameAvailable", "false", "reason", "Invalid")
	ask("WebPubSub/replicas", taken).is(200, "nameAvailable", "true")
	ask("SignalR", "nobody-has-this").is(400)
}

func TestAReplicaKeepsItsTagsAndKnowsItsLocationByEitherName(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, "--region", "westus")
	cli(t, n, "pubsub create chat")
	at := func(method, path, body string) answer {
		return rest(t, n, method, pubSubs+"chat"+path+pubSubsVersion, body)
	}
	cli(t, n, "pubsub update chat --tier premium")

	at("PUT", "/replicas/west", `{"location": "West US", "tags": {"team": "red"}}`).is(200, "location", "westus", "tags.team", "red")
	at("PUT", "/replicas/other", `{"location": "westus"}`).is(409)
	at("GET", "", "").is(200, "id", pubSubs+"chat", "tags", "<nil>")
	at("PATCH", "", `{"tags": {"team": "blue"}}`).is(200, "tags.team", "blue")
	at("PATCH", "/replicas/West", `{"sku": {"capacity": 2}}`).is(200, "tags.team", "red")
	at("PUT", "/replicas/west", `{"location": "westus"}`).is(200, "tags", "<nil>")
	at("PATCH", "/replicas/west", `{"tags": {"team": "green"}}`).is(200, "tags.team", "green")

	contains(t, at("GET", "/replicas/west/skus", "").is(200).body, "Premium_P1", "webPubSub/replicas")
	at("GET", "/replicas/none/skus", "").is(404)
	at("DELETE", "/replicas/west", "").is(200)
	at("PUT", "/replicas/west", `{"location": "westus"}`).is(200, "tags", "<nil>")
}

func TestARestartClosesAnInstancesConnectionsOnEveryNodeAndNoOthers(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, 2).Nodes
	restarted, other := pubsub.Create(t, nodes[0], 1), pubsub.Create(t, nodes[0], 1)
	clients := []*pubsub.Client{restarted.Dial(nodes[0], pubsub.JSON, nil), restarted.Dial(nodes[1], pubsub.JSON, nil)}
	bystander := other.Dial(nodes[1], pubsub.JSON, pubsub.Member())

	rest(t, nodes[0], "POST", pubSubs+restarted.Name+"/restart"+pubSubsVersion, "").is(204)
	for _, client := range clients {
		if client.CloseCode() < 0 {
			t.Error("a connection ended with no close frame")
		}
	}
	if refusal := bystander.Ask(`{"type":"joinGroup","group":"g","ackId":1}`); refusal != "" {
		t.Errorf("a client of another instance got %s", refusal)
	}
	restarted.Dial(nodes[1], pubsub.JSON, nil)
	rest(t, nodes[0], "POST", pubSubs+"nobody/restart"+pubSubsVersion, "").is(404)
}
