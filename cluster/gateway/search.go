package gateway

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/engine/state"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/actors/limit"
	"github.com/perdure-dev/perdure/cluster/catalog"
	pb "github.com/perdure-dev/perdure/proto/durabletask"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	// A count reads about this many rows at a time, from all shards together.
	countedPerScan     = 8192
	leastCountedByEach = 64
	// One call of Count stops after this long, or with this many groups.
	countSlice = 2 * time.Second
	mostGroups = 2000
)

// CheckFilter refuses a filter that is too large.
func CheckFilter(f *storev1.InstanceFilter) error {
	size := 0
	for key, value := range f.Tags {
		size += len(key) + len(value)
	}
	if size > limit.AllTagsBytes {
		return fault.Invalid.Errorf("the filter's tags are %d bytes together and the limit is %d", size, limit.AllTagsBytes)
	}
	return limit.First(
		limit.Text("the filter's name", f.Name), limit.Text("the filter's id prefix", f.IdPrefix),
		limit.Text("the filter's version", f.GetVersion()), limit.Text("the filter's error type", f.ErrorType),
	)
}

func (g *Gateway) scanOf(filter *storev1.InstanceFilter, detail peerv1.Detail) (*peerv1.Scan, error) {
	scan := state.ScanOf(filter, detail)
	if scan.Filter == nil {
		return scan, nil
	}
	return scan, g.view().Require(actors.LevelRecords, "a filter by version, error type, job or time of finishing")
}

// Search reads a page of the instances that pass a filter, in the order of state.ScanOf.
func (g *Gateway) Search(ctx context.Context, hub *catalog.Hub, filter *storev1.InstanceFilter, payloads bool, size int, token string) (Page, error) {
	scan, err := g.scanOf(filter, peerv1.Detail_DETAIL_UNSPECIFIED)
	if err != nil {
		return Page{}, err
	}
	scan.Payloads = payloads
	return g.page(ctx, hub, scan, size, token)
}

// Group names the instances that are counted together. What they are not grouped by is zero.
type Group struct {
	Name, Version, ErrorType string
	Status                   pb.OrchestrationStatus
}

// Grouping says what to group by.
type Grouping struct{ Name, Status, Version, ErrorType bool }

func (by Grouping) groupOf(s *pb.OrchestrationState) (group Group) {
	if by.Name {
		group.Name = s.Name
	}
	if by.Status {
		group.Status = s.OrchestrationStatus
	}
	if by.Version {
		group.Version = s.Version.GetValue()
	}
	if by.ErrorType {
		group.ErrorType = s.FailureDetails.GetErrorType()
	}
	return group
}

// Count counts the instances that pass a filter, for a while. It returns the token that goes on, or "".
// It counts rows here, and not on the shards, so that one which a split is moving counts once.
func (g *Gateway) Count(
	ctx context.Context, hub *catalog.Hub, filter *storev1.InstanceFilter, by Grouping, token string,
) (counts map[Group]uint32, next string, err error) {
	detail := peerv1.Detail_DETAIL_NAME
	if by.Version || by.ErrorType {
		detail = peerv1.Detail_DETAIL_BRIEF
	}
	scan, err := g.scanOf(filter, detail)
	tokens := pageTokens{g.view(), fmt.Sprint("count ", hub.Id, scan.Order)}
	after, badToken := tokens.read(token)
	if err := cmp.Or(err, badToken); err != nil {
		return nil, "", err
	}
	scan.Limit = uint32(max(countedPerScan/len(g.view().Shards), leastCountedByEach))
	counts = map[Group]uint32{}
	for began := time.Now(); time.Since(began) < countSlice && len(counts) < mostGroups; {
		var found page.Merged
		found, err = g.scan(ctx, hub, scan, after)
		if err != nil {
			return nil, "", err
		}
		for _, row := range found.Rows {
			counts[by.groupOf(row.Instance)]++
		}
		if found.Through == nil {
			return counts, "", nil
		}
		after = found.Through
	}
	return counts, tokens.sign(after).Value, nil
}
