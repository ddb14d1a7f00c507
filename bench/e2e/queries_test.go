package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/bench/harness"
	dt "github.com/perdure-dev/perdure/proto/durabletask"
)

// listing is the ids on all the pages of a query.
type listing struct {
	ids   []string
	pages int
}

func (l listing) sorted() string { return strings.Join(slices.Sorted(slices.Values(l.ids)), " ") }

// list pages as .NET does: it begins with an empty token, and ends only at an absent one.
func (h *hub) list(page func(token string) ([]string, *wrapperspb.StringValue)) (all listing) {
	h.t.Helper()
	for token := wrapperspb.String(""); token != nil; all.pages++ {
		var ids []string
		ids, token = page(token.GetValue())
		all.ids = append(all.ids, ids...)
		if token != nil && (token.GetValue() == "" || token.GetValue() == "0" || all.pages > 100) {
			h.t.Fatalf("page %d ends with the token %q", all.pages+1, token.GetValue())
		}
	}
	return all
}

func (h *hub) queryInstances(query string) listing {
	h.t.Helper()
	return h.list(func(token string) (ids []string, next *wrapperspb.StringValue) {
		page := h.do("QueryInstances", "query{%s continuationToken{value:%q}}", query, token).(*dt.QueryInstancesResponse)
		for _, state := range page.GetOrchestrationState() {
			ids = append(ids, state.GetInstanceId())
		}
		return ids, page.GetContinuationToken()
	})
}

func (h *hub) listIDs(request string) listing {
	h.t.Helper()
	return h.list(func(token string) ([]string, *wrapperspb.StringValue) {
		page := h.do("ListInstanceIds", "%s lastInstanceKey{value:%q}", request, token).(*dt.ListInstanceIdsResponse)
		return page.GetInstanceIds(), page.GetLastInstanceKey()
	})
}

func (h *hub) queryEntities(query string) listing {
	h.t.Helper()
	return h.list(func(token string) (ids []string, next *wrapperspb.StringValue) {
		page := h.do("QueryEntities", "query{%s continuationToken{value:%q}}", query, token).(*dt.QueryEntitiesResponse)
		for _, entity := range page.GetEntities() {
			ids = append(ids, entity.GetInstanceId())
		}
		return ids, page.GetContinuationToken()
	})
}

func timestamp(at time.Time) string { return fmt.Sprintf("{%v}", timestamppb.New(at)) }

func TestQueriesFilterByStatusPrefixAndTimeAcrossShards(t *testing.T) {
	h := parallelHub(t)
	w := h.connect("")
	w.begin("order-2").answer(complete)
	w.begin("order-1").answer(fail)
	middle := timestamp(time.Now())
	w.begin("order-3").answer("")
	w.begin("refund-1").answer(complete)
	w.begin("refund-2")
	h.signal("@order@1", "add")
	w.batch("@order@1").succeed("1")

	for query, want := range map[string]string{
		"":                                       "order-1 order-2 order-3 refund-1 refund-2",
		"instanceIdPrefix{value:'order-'}":       "order-1 order-2 order-3",
		"createdTimeFrom" + middle:               "order-3 refund-1 refund-2",
		"createdTimeTo" + middle:                 "order-1 order-2",
		fmt.Sprintf("runtimeStatus:%v", running): "order-3",
		fmt.Sprintf("runtimeStatus:[%v,%v]", failed, pending):                       "order-1 refund-2",
		fmt.Sprintf("runtimeStatus:%v instanceIdPrefix{value:'refund'}", completed): "refund-1",
	} {
		equal(t, query, h.queryInstances(query+" maxInstanceCount:2").sorted(), want)
	}
	for request, want := range map[string]string{
		"":                                      "order-2 order-1 refund-1",
		"completedTimeFrom" + middle:            "refund-1",
		"completedTimeTo" + middle:              "order-2 order-1",
		fmt.Sprintf("runtimeStatus:%v", failed): "order-1",
	} {
		equal(t, "in order of completion: "+request, strings.Join(h.listIDs(request+" pageSize:1").ids, " "), want)
	}

	const one = "query{instanceIdPrefix{value:'order-2'} fetchInputsAndOutputs:%v}"
	expect(t, h.do("QueryInstances", one, true), "orchestrationState{name:'Flow' output{value:'done'}}")
	if bare := h.do("QueryInstances", one, false).(*dt.QueryInstancesResponse); bare.GetOrchestrationState()[0].GetOutput() != nil {
		t.Errorf("a payload that was not asked for: %v", bare)
	}
}

func TestPagingMissesAndRepeatsNothingWhileInstancesComeAndGo(t *testing.T) {
	h := parallelHub(t)
	const count = 60
	harness.Each(t, count, func(i int) error { return h.Start(t.Context(), fmt.Sprint("old-", i), "Flow", "") })
	seen := map[string]int{}
	h.list(func(token string) ([]string, *wrapperspb.StringValue) {
		page := h.do("QueryInstances", "query{maxInstanceCount:7 continuationToken{value:%q}}", token).(*dt.QueryInstancesResponse)
		states := page.GetOrchestrationState()
		if len(states) > 7 {
			t.Fatalf("asked for 7, got %d", len(states))
		}
		for _, state := range states {
			seen[state.GetInstanceId()]++
		}
		// Remove the very row that the token points at, and add another.
		last := states[len(states)-1].GetInstanceId()
		h.do("TerminateInstance", "instanceId:%q", last)
		h.do("PurgeInstances", "instanceId:%q", last)
		h.start(fmt.Sprint("new-", len(seen)), "Flow")
		return nil, page.GetContinuationToken()
	})
	for i := range count {
		equal(t, fmt.Sprint("sightings of old-", i), seen[fmt.Sprint("old-", i)], 1)
	}
}

func TestEntityQueriesShowStatelessEntitiesOnlyWhenAsked(t *testing.T) {
	h := parallelHub(t)
	w := h.connect("")
	for _, id := range []string{"@cart@Ann", "@cart@ann", "@cart@a@b", "@cart@", "@till@1"} {
		h.signal(id, "add")
		w.batch(id).succeed("full")
	}
	middle := timestamp(time.Now())
	h.signal("@till@1", "delete")
	w.batch("@till@1").answer("results{success{}}")
	h.signal("@cart@ann", "add")
	w.batch("@cart@ann").succeed("fuller")
	w.begin("holder").answer("%s", lockEntity(0, "holder", "@till@locked"))
	w.turn("holder")

	for query, want := range map[string]string{
		"":                                      "@cart@ @cart@Ann @cart@a@b @cart@ann",
		"instanceIdStartsWith{value:'@cart@a'}": "@cart@a@b @cart@ann",
		"lastModifiedFrom" + middle:             "@cart@ann",
		"instanceIdStartsWith{value:'@till'} includeTransient:true": "@till@locked",
	} {
		equal(t, query, h.queryEntities(query).sorted(), want)
	}
	for _, id := range []string{"@till@1", "@till@locked"} {
		equal(t, id+" exists", h.do("GetEntity", "instanceId:%q", id).(*dt.GetEntityResponse).GetExists(), false)
	}
	cleaned := h.do("CleanEntityStorage", "removeEmptyEntities:true releaseOrphanedLocks:true").(*dt.CleanEntityStorageResponse)
	equal(t, "the answer to a clean-up", cleaned.String(), "")
	expect(t, h.do("QueryEntities", "query{instanceIdStartsWith{value:'@till'} includeTransient:true}"), "entities{lockedBy{value:'holder'}}")
}
