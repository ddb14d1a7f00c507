package arm

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	"github.com/perdure-dev/perdure/rpc/admin"
)

const (
	taskProvider = "Microsoft.DurableTask"
	tasksSince   = "2024-10-01-preview"
	queuesSince  = "2026-07-01-preview"
)

// tasks serves schedulers and what they hold.
type tasks struct{ service *admin.Service }

// AddTasks adds the routes of Microsoft.DurableTask.
func (h *Handler) AddTasks(service *admin.Service) {
	const (
		provider  = "/subscriptions/{subscription}/providers/" + taskProvider
		all       = group + "/providers/" + taskProvider + "/schedulers"
		scheduler = all + "/{scheduler}"
		hub       = scheduler + "/taskHubs/{taskHub}"
	)
	type methods = map[string]method
	t := tasks{service}
	h.routes = append(h.routes, []route{
		{provider + "/operationStatuses/{revision}", tasksSince, methods{"GET": t.operationStatus}, true},
		{provider + "/operationResults/{revision}", tasksSince, methods{"GET": t.operationResult}, true},
		{provider + "/schedulers", tasksSince, methods{"GET": t.listSchedulers}, true},
		{all, tasksSince, methods{"GET": t.listSchedulers}, true},
		{scheduler, tasksSince, methods{"GET": t.getScheduler, "PUT": t.setScheduler, "PATCH": t.setScheduler, "DELETE": t.deleteScheduler}, false},
		{scheduler + "/retentionPolicies", tasksSince, methods{"GET": t.listRetention}, false},
		{scheduler + "/retentionPolicies/default", tasksSince, methods{"GET": t.getRetention, "PUT": t.setRetention, "PATCH": t.setRetention, "DELETE": t.deleteRetention}, false},
		{scheduler + "/taskHubs", tasksSince, methods{"GET": t.listHubs}, false},
		{hub, tasksSince, methods{"GET": t.getHub, "PUT": t.putHub, "DELETE": t.deleteHub}, false},
		{hub + "/taskQueues", queuesSince, methods{"GET": t.listQueues}, false},
		{hub + "/taskQueues/{taskQueue}", queuesSince, methods{"GET": t.getQueue, "PUT": t.setQueue, "PATCH": t.setQueue, "DELETE": t.deleteQueue}, false},
	}...)
}

// taskResource is the envelope of a scheduler or one of its children.
type taskResource struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	Type       string            `json:"type"`
	Location   string            `json:"location,omitempty"`
	Tags       map[string]string `json:"tags,omitempty"`
	SystemData struct{}          `json:"systemData"`
	Properties map[string]any    `json:"properties"`
}

func (r taskResource) child(kind, name string, properties map[string]any) taskResource {
	return taskResource{ID: r.ID + "/" + kind + "/" + name, Name: name, Type: r.Type + "/" + kind, Properties: properties}
}

func provisioningState(inForce bool) string {
	if inForce {
		return "Succeeded"
	}
	return "Updating"
}

func (r *request) group() *adminv1.ResourceGroup {
	return &adminv1.ResourceGroup{Subscription: r.PathValue("subscription"), Name: r.PathValue("group")}
}

func (r *request) setMode() adminv1.SetMode {
	if r.Method == http.MethodPatch {
		return adminv1.SetMode_SET_MODE_CHANGE_ONLY
	}
	return adminv1.SetMode_SET_MODE_UNSPECIFIED
}

// checkNames refuses a path with a name that no resource can have.
func (r *request) checkNames() error {
	for _, kind := range []string{"scheduler", "taskHub", "taskQueue"} {
		if name := r.PathValue(kind); name != "" {
			if err := catalog.CheckName(kind, name); err != nil {
				return refuse(http.StatusBadRequest, "InvalidResourceName", kind+"Name", "%v", err)
			}
		}
	}
	return nil
}

// asParent marks the absence of a resource as that of the parent of the one that was asked for.
func asParent(err error) error {
	if fault.NotFound.Is(err) {
		return refuse(http.StatusNotFound, "ParentResourceNotFound", "", "%v", err)
	}
	return err
}

// written answers a PUT or a PATCH, after a moment's wait for the change to come into force.
func (t tasks) written(r *request, resource taskResource, created bool, revision uint64) (*reply, error) {
	change, _ := t.service.GetChange(r.ctx, &adminv1.GetChangeRequest{Revision: revision}) // The change stands; the caller can follow it.
	resource.Properties["provisioningState"] = provisioningState(change.GetInForce())
	answer := &reply{status: http.StatusOK, body: resource}
	if created {
		answer.status = http.StatusCreated
	}
	if created || !change.GetInForce() {
		answer.header = r.following(revision)
		delete(answer.header, "Location")
	}
	return answer, nil
}

// deleted answers a DELETE, which is never 200.
func (r *request) deleted(revision uint64, err error) (*reply, error) {
	if fault.NotFound.Is(err) {
		return &reply{status: http.StatusNoContent}, nil
	}
	return &reply{status: http.StatusAccepted, header: r.following(revision)}, err
}

// following returns the headers by which a change is followed. An operation's id is its revision of the catalog, so
// any node can answer for it.
func (r *request) following(revision uint64) http.Header {
	link := func(kind string) []string {
		return []string{r.origin() + "/subscriptions/" + url.PathEscape(r.PathValue("subscription")) + "/providers/" + taskProvider +
			"/" + kind + "/" + strconv.FormatUint(revision, 10) + "?api-version=" + r.version}
	}
	return http.Header{"Azure-AsyncOperation": link("operationStatuses"), "Location": link("operationResults"), "Retry-After": {"1"}}
}

func (t tasks) operation(r *request) (revision uint64, done bool, err error) {
	if revision, err = strconv.ParseUint(r.PathValue("revision"), 10, 64); err != nil {
		return 0, false, fault.NotFound.Errorf("there is no such operation")
	}
	change, err := t.service.GetChange(r.ctx, &adminv1.GetChangeRequest{Revision: revision})
	return revision, change.GetInForce(), err
}

func (t tasks) operationStatus(r *request) (*reply, error) {
	_, done, err := t.operation(r)
	status := "InProgress"
	if done {
		status = "Succeeded"
	}
	body := map[string]string{"id": r.URL.Path, "name": r.PathValue("revision"), "status": status}
	return &reply{status: http.StatusOK, header: http.Header{"Retry-After": {"1"}}, body: body}, err
}

func (t tasks) operationResult(r *request) (*reply, error) {
	revision, done, err := t.operation(r)
	if done {
		return &reply{status: http.StatusNoContent}, nil
	}
	return &reply{status: http.StatusAccepted, header: r.following(revision)}, err
}
