package codec

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// filterOf returns the part of a request that selects what to list, deliver or delete. It is nil for a kind of
// request that has none.
func filterOf(request proto.Message) proto.Message {
	switch request := request.(type) {
	case *dt.QueryInstancesRequest:
		return request.Query
	case *dt.QueryEntitiesRequest:
		return request.Query
	case *dt.GetWorkItemsRequest:
		return request.WorkItemFilters
	case *dt.SkipGracefulOrchestrationTerminationsRequest:
		return request.InstanceBatch
	case *adminv1.CountInstancesRequest:
		return request.Filter
	case *adminv1.SetSchedulerRequest:
		return request.Retention
	case *dt.PurgeInstancesRequest, *dt.ListInstanceIdsRequest, *dt.CleanEntityStorageRequest,
		*adminv1.PurgeInstancesRequest, *adminv1.ListInstancesRequest, *adminv1.ListEntitiesRequest,
		*adminv1.CreateJobRequest, *adminv1.ListAuditRequest:
		return request
	}
	return nil
}

// checkFilter refuses a request whose filter lost a field when it was decoded from data. An unknown status needs
// no check: it stays in its list, where it matches nothing.
func checkFilter(data []byte, request proto.Message) error {
	if filterOf(request) == nil {
		return nil
	}
	whole := request.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(data, whole); err != nil {
		return err
	}
	return checkKnown(filterOf(whole).ProtoReflect())
}

func checkKnown(filter protoreflect.Message) error {
	if unknown := filter.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return fmt.Errorf("this server does not know field %d of %s, and would match too much without it; leave it unset, or upgrade the server",
			number, filter.Descriptor().Name())
	}
	return eachValue(filter, func(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
		if field.Message() == nil {
			return nil
		}
		return checkKnown(value.Message())
	})
}
