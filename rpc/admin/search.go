package admin

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/perdure-dev/perdure/actors"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/gateway"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// storeFilter takes nil for one that passes every instance.
func storeFilter(f *adminv1.InstanceFilter) (*storev1.InstanceFilter, error) {
	if f == nil {
		return new(storev1.InstanceFilter), nil
	}
	stored := &storev1.InstanceFilter{
		Statuses: f.Statuses, Name: f.Name, IdPrefix: f.IdPrefix, Tags: f.Tags, Version: f.Version, ErrorType: f.ErrorType,
		CreatedFrom: gateway.Bound(f.CreatedFrom), CreatedTo: gateway.Bound(f.CreatedTo),
		FinishedFrom: gateway.Bound(f.FinishedFrom), FinishedTo: gateway.Bound(f.FinishedTo),
	}
	var err error
	if f.Job != "" {
		stored.Job, err = jobNumber(f.Job)
	}
	return stored, cmp.Or(err, gateway.CheckFilter(stored))
}

func showFilter(f *storev1.InstanceFilter) *adminv1.InstanceFilter {
	return &adminv1.InstanceFilter{
		Statuses: f.Statuses, Name: f.Name, IdPrefix: f.IdPrefix, Tags: f.Tags, Version: f.Version, ErrorType: f.ErrorType,
		CreatedFrom: showBound(f.CreatedFrom), CreatedTo: showBound(f.CreatedTo),
		FinishedFrom: showBound(f.FinishedFrom), FinishedTo: showBound(f.FinishedTo), Job: showJobNumber(f.Job),
	}
}

func showBound(micros *int64) *timestamppb.Timestamp {
	if micros == nil {
		return nil
	}
	return actors.Timestamp(*micros)
}

// ListInstances returns a page of instances.
func (s *Service) ListInstances(ctx context.Context, req *adminv1.ListInstancesRequest) (*adminv1.ListInstancesResponse, error) {
	filter, err := storeFilter(&adminv1.InstanceFilter{
		Statuses: req.Statuses, Name: req.Name, IdPrefix: req.IdPrefix, Tags: req.Tags, Version: req.Version, ErrorType: req.ErrorType,
		CreatedFrom: req.CreatedFrom, CreatedTo: req.CreatedTo, FinishedFrom: req.FinishedFrom, FinishedTo: req.FinishedTo, Job: req.Job,
	})
	if err != nil {
		return nil, err
	}
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	found, err := s.cfg.Gateway.Search(ctx, hub, filter, req.Payloads, int(req.PageSize), req.PageToken)
	page := &adminv1.ListInstancesResponse{NextPageToken: found.Next().GetValue()}
	for _, row := range found.Rows {
		page.Instances = append(page.Instances, row.Instance)
	}
	return page, err
}

// CountInstances counts for a while, and gives a token if there is more to count.
func (s *Service) CountInstances(ctx context.Context, req *adminv1.CountInstancesRequest) (*adminv1.CountInstancesResponse, error) {
	filter, badFilter := storeFilter(req.Filter)
	by, badGrouping := groupingOf(req.By)
	if err := cmp.Or(badFilter, badGrouping); err != nil {
		return nil, err
	}
	hub, err := s.cfg.Catalog.Hub(ctx, req.Hub)
	if err != nil {
		return nil, err
	}
	counts, next, err := s.cfg.Gateway.Count(ctx, hub, filter, by, req.PageToken)
	resp := &adminv1.CountInstancesResponse{NextPageToken: next}
	for group, count := range counts {
		resp.Count += count
		shown := &adminv1.CountInstancesResponse_Group{Name: group.Name, Version: group.Version, ErrorType: group.ErrorType, Count: count}
		if by.Status {
			shown.Status = &group.Status
		}
		if len(req.By) > 0 {
			resp.Groups = append(resp.Groups, shown)
		}
	}
	slices.SortFunc(resp.Groups, compareGroups)
	return resp, err
}

func compareGroups(a, b *adminv1.CountInstancesResponse_Group) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name), cmp.Compare(a.GetStatus(), b.GetStatus()),
		cmp.Compare(a.Version, b.Version), cmp.Compare(a.ErrorType, b.ErrorType))
}

func groupingOf(asked []adminv1.Grouping) (by gateway.Grouping, err error) {
	for _, grouping := range asked {
		switch grouping {
		case adminv1.Grouping_GROUPING_NAME:
			by.Name = true
		case adminv1.Grouping_GROUPING_STATUS:
			by.Status = true
		case adminv1.Grouping_GROUPING_VERSION:
			by.Version = true
		case adminv1.Grouping_GROUPING_ERROR_TYPE:
			by.ErrorType = true
		default:
			return by, fault.Invalid.Errorf("instances can be grouped by name, status, version and error type")
		}
	}
	return by, nil
}
