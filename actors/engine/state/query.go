package state

import (
	"strings"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/entity"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/orchestration"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// ScanOf returns the scan for the instances that pass a filter: the newest first or, if it bounds the time of finishing,
// the last to finish first. Unless that has a Filter, a leader of level 1 understands it.
func ScanOf(f *storev1.InstanceFilter, detail peerv1.Detail) *peerv1.Scan {
	scan := &peerv1.Scan{
		Order: peerv1.Order_ORDER_NEWEST, Statuses: f.Statuses, Name: f.Name, IdPrefix: f.IdPrefix, Tags: f.Tags,
		From: f.CreatedFrom, To: f.CreatedTo, Detail: detail, Resumable: true,
	}
	if orchestration.BoundsFinish(f) {
		scan.Order = peerv1.Order_ORDER_LAST_COMPLETED
		scan.From = f.FinishedFrom
		scan.To = f.FinishedTo
	}
	if orchestration.BoundsFinish(f) || f.Version != nil || f.ErrorType != "" || f.TopLevel || f.Job != 0 {
		scan.Filter = f
	}
	if f.ErrorType != "" && len(f.Statuses) == 0 {
		scan.Statuses = []pb.OrchestrationStatus{orchestration.Failed}
	}
	return scan
}

// A query lists instances or entities. A row's position is its time and id, or an entity's id.
type query struct {
	View
	*peerv1.Scan
	page     page.Builder
	timedOut func() bool
}

// Query returns one page of rows. It asks timedOut, at each key, whether to give up.
func (v View) Query(scan *peerv1.Scan, timedOut func() bool) ([]*peerv1.Row, error) {
	q := &query{View: v, Scan: scan, page: page.Builder{Limit: int(scan.Limit), Resumable: scan.Resumable}, timedOut: timedOut}
	if q.Order == peerv1.Order_ORDER_ENTITIES {
		q.addEntities()
	} else {
		q.addInstances()
	}
	if timedOut() {
		return nil, fault.Unavailable.Errorf("the query did not finish in time")
	}
	return q.page.Rows, nil
}

func (q *query) addEntities() {
	table := q.hub.Key(kv.ActorTable)
	prefix := actorKey(q.hub, "@"+strings.TrimPrefix(q.IdPrefix, "@"))
	for key, raw := range q.snapshot.Scan(max(prefix, table+string(q.After)+"\x00"), kv.PrefixEnd(prefix)) {
		record := new(storev1.Actor)
		q.page.Spend(page.RecordEffort)
		if q.timedOut() || !kv.Decode(q.snapshot, raw, record) || !q.page.Add(key[len(table):], q.entity(record)) {
			return
		}
	}
}

// entity returns nil for one that is not wanted.
func (q *query) entity(record *storev1.Actor) *peerv1.Row {
	hasState := record.Entity.State != nil || record.Spilled != 0
	tooOld := q.From != nil && record.Entity.Modified < *q.From
	tooNew := q.To != nil && record.Entity.Modified > *q.To
	if !hasState && !q.Transient || tooOld || tooNew {
		return nil
	}
	if q.Payloads {
		readPayloads(q.snapshot, q.hub, record.Entity.Id, record)
	}
	return &peerv1.Row{Entity: entity.Describe(record.Entity, Backlog(record), q.Payloads)}
}

func (q *query) addInstances() {
	for c := range q.candidates() {
		if q.timedOut() || !q.page.Add(c.position, q.instance(c)) {
			return
		}
	}
}

// instance returns nil for one that is not wanted. It reads the record only if the index does not say enough.
func (q *query) instance(c candidate) *peerv1.Row {
	id := c.position[kv.NumberBytes:]
	if !strings.HasPrefix(id, q.IdPrefix) || c.isDescribed && !q.wants(c.status, c.name) {
		return nil
	}
	if c.isDescribed && q.Detail == peerv1.Detail_DETAIL_NAME && len(q.Tags) == 0 && q.Filter == nil {
		return &peerv1.Row{Instance: &pb.OrchestrationState{Name: c.name, OrchestrationStatus: c.status}}
	}
	q.page.Spend(page.RecordEffort)
	record, _ := readRecord(q.snapshot, q.hub, id)
	s := record.Instance
	if s == nil || !q.wants(s.Status, s.Name) || !orchestration.HasTags(s, q.Tags) || !orchestration.Matches(s, q.Filter) {
		return nil
	}
	if q.Detail != peerv1.Detail_DETAIL_UNSPECIFIED {
		return &peerv1.Row{Instance: describeBriefly(s)}
	}
	if q.Payloads {
		readPayloads(q.snapshot, q.hub, id, record)
	}
	return &peerv1.Row{Instance: orchestration.Describe(s, q.Payloads)}
}

func (q *query) wants(status pb.OrchestrationStatus, name string) bool {
	return q.wantsStatus(status) && (q.Name == "" || strings.EqualFold(q.Name, name))
}

func describeBriefly(s *storev1.Instance) *pb.OrchestrationState {
	state := &pb.OrchestrationState{
		InstanceId: s.Id, ExecutionId: wrapperspb.String(s.ExecutionId), Name: s.Name, Version: s.Version,
		OrchestrationStatus: s.Status, CreatedTimestamp: actors.Timestamp(s.Created),
	}
	if types := orchestration.ErrorTypes(s); len(types) > 0 {
		state.FailureDetails = &pb.TaskFailureDetails{ErrorType: types[len(types)-1]}
	}
	if s.Parent != nil {
		state.ParentInstanceId = wrapperspb.String(s.Parent.OrchestrationInstance.GetInstanceId())
	}
	return state
}
