package arm

import (
	"net/http"

	"github.com/perdure-dev/perdure/actors/fault"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/manage"
)

const replicaType = pubSubType + "/replicas"

func (p pubSubs) checkName(r *request) (*reply, error) {
	body := r.body()
	kind := body.get("type").required().oneOf(pubSubType, replicaType)
	name := body.get("name").required().text()
	if err := body.err(); err != nil {
		return nil, err
	}
	if err := manage.CheckName(name); err != nil {
		return ok(map[string]any{"nameAvailable": false, "reason": "Invalid", "message": err.Error()})
	}
	// A replica's name need only differ from those of its own instance, which the request does not name.
	if kind == replicaType {
		return ok(map[string]any{"nameAvailable": true})
	}
	_, err := p.service.GetPubSub(r.ctx, &adminv1.GetPubSubRequest{Name: name})
	if fault.NotFound.Is(err) {
		return ok(map[string]any{"nameAvailable": true})
	}
	if err != nil {
		return nil, err
	}
	return ok(map[string]any{"nameAvailable": false, "reason": "AlreadyExists", "message": "there is already a Web PubSub instance " + name})
}

func (p pubSubs) restart(r *request, instance *adminv1.PubSub) (*reply, error) {
	if err := p.service.Restart(r.ctx, instance.Name); err != nil {
		return nil, err
	}
	return &reply{status: http.StatusNoContent}, nil
}
