package state

import (
	"github.com/perdure-dev/perdure/actors/engine/page"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	childrenPerPage = 256
	// InspectedItems is the length of each list in an inspection.
	InspectedItems = 100
)

// A View reads one hub in a snapshot. Its reads may be long, since they hold up no other request.
type View struct {
	snapshot kv.Snapshot
	hub      kv.Hub
}

// NewView returns the view of a hub.
func NewView(snapshot kv.Snapshot, hub uint64) View { return View{snapshot, kv.HubKeys(hub)} }

// History returns an empty page for an instance or an execution that does not exist.
func (v View) History(id string, req *peerv1.ReadHistory) (*peerv1.HistoryPage, error) {
	record, _ := readRecord(v.snapshot, v.hub, id)
	if !isExecution(record.Instance, req.ExecutionId) {
		if req.FromPart > 0 {
			return nil, fault.NotFound.Errorf("the history of '%s' was replaced or purged while it was being read", id)
		}
		return &peerv1.HistoryPage{}, nil
	}
	found := &peerv1.HistoryPage{ExecutionId: record.Instance.ExecutionId}
	from := req.FromPart
	if req.Replay {
		from = max(from, firstReplayedPart(record))
	}
	for key, part := range readParts(v.snapshot, v.hub, record, from) {
		number := uint32(kv.LastNumber(key))
		if !req.Replay && isCopy(record, number) {
			continue
		}
		if len(found.Events) > 0 && len(found.Events)+len(part) > page.Bytes {
			found.NextPart = number
			break
		}
		found.Events = append(found.Events, part...)
	}
	return found, nil
}

// isExecution reports whether an instance exists and has an execution id. An empty one matches any.
func isExecution(s *storev1.Instance, execution string) bool {
	return s != nil && (execution == "" || execution == s.ExecutionId)
}

// Children reads a page of links into a response. It lists none for an instance that has not finished, since a purge
// leaves its family alone.
func (v View) Children(id string, req *peerv1.ReadChildren, resp *peerv1.ShardResponse) {
	record, _ := readRecord(v.snapshot, v.hub, id)
	instance := record.Instance
	var owners []string
	switch {
	case isExecution(instance, req.ExecutionId) && (req.Owner == "" || req.Owner == orchestration.Owner(instance)):
		resp.Unfinished = !orchestration.Finished(instance.Status)
		if resp.Unfinished || !instance.HasChildren {
			return
		}
		owners = orchestration.Owners(instance)
	case req.Owner != "":
		owners = []string{req.Owner}
	case req.ExecutionId != "":
		return
	}
	for link := range readLinks(v.snapshot, linksPrefix(v.hub, id), req.After) {
		if !orchestration.OwnedBy(link, owners) {
			continue
		}
		if len(resp.Children) == childrenPerPage {
			resp.MoreChildren = true
			return
		}
		resp.Children = append(resp.Children, link)
	}
}

// CompleteInspection adds what an instance's inbox and history say to what its leader has found in memory.
func (v View) CompleteInspection(found *peerv1.Inspection) {
	record := found.Actor
	if record.Inbox != nil {
		v.inspectInbox(found)
	}
	if orchestration.Finished(record.Instance.Status) {
		return
	}
	v.inspectHistory(found)
}

func (v View) inspectInbox(found *peerv1.Inspection) {
	prefix := inboxPrefix(v.hub, found.Actor, 0)
	from, to := kv.Key(prefix, found.Actor.Inbox.From), kv.PrefixEnd(prefix)
	for _, raw := range v.snapshot.Scan(from, to) {
		mail := new(storev1.Mail)
		if len(found.Untaken) == InspectedItems || !kv.Decode(v.snapshot, raw, mail) {
			break
		}
		found.Untaken = append(found.Untaken, withoutPayload(mail.Event))
	}
	if found.Actor.Instance.Status != orchestration.Suspended {
		return
	}
	// No turn runs during a suspension, so its event is still in the inbox.
	for _, raw := range v.snapshot.ScanBack(from, to) {
		mail := new(storev1.Mail)
		if kv.Decode(v.snapshot, raw, mail) && mail.Event.GetExecutionSuspended() != nil {
			found.Suspension = withoutPayload(mail.Event)
			return
		}
	}
}

// withoutPayload cuts an event's texts down to what is worth showing in a list.
func withoutPayload(event *pb.HistoryEvent) *pb.HistoryEvent {
	if event == nil {
		return new(pb.HistoryEvent)
	}
	clipTexts(event.ProtoReflect())
	return event
}

func clipTexts(message protoreflect.Message) {
	for field, value := range message.Range {
		switch {
		case field.IsMap():
			message.Clear(field)
		case field.IsList():
		case field.Kind() == protoreflect.StringKind:
			message.Set(field, protoreflect.ValueOfString(limit.Clip(value.String(), limit.NameBytes)))
		case field.Kind() == protoreflect.MessageKind:
			clipTexts(value.Message())
		}
	}
}
