package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	dt "github.com/perdure-dev/perdure/proto/durabletask"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

func init() { register("instance", instanceHistoryCommand) }

func instanceHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history [ID]", Short: "Show an instance's events, and who has steered it; --json shows whole payloads",
		Example: "  perdure instance history order-17 --hub orders\n  perdure instance history --all --finished-since 24h --jsonl --hub orders",
	}
	jsonl, filter := addLinesFlag(cmd), addFilterFlags(cmd)
	all := cmd.Flags().Bool("all", false, "with --jsonl, in place of an id: every instance that passes the filters")
	token := cmd.Flags().String("page-token", "", "with --all: go on from where an earlier run stopped")
	return inHub(completing(instanceIDs, cmd), func(c *client, args []string) error {
		switch {
		case *all == (len(args) > 0):
			return misuse(cmd, errors.New("give either an id or --all"))
		case *all && !*jsonl:
			return misuse(cmd, errors.New("--all needs --jsonl"))
		case *all:
			return exportHistories(c, filter.InstanceFilter, *token)
		case len(filter.typed()) > 0:
			return misuse(cmd, fmt.Errorf("--%s is a filter, which needs --all in place of an id", filter.typed()[0]))
		case *jsonl:
			_, err := eachEvent(c, args[0], "", func(event *dt.HistoryEvent) error { return c.jsonLine(event) })
			return err
		}
		return printHistory(c, args[0])
	})
}

// eachEvent visits the events of an execution, or of the present one. It returns the last page.
func eachEvent(c *client, id, execution string, visit func(*dt.HistoryEvent) error) (*adminv1.GetHistoryResponse, error) {
	read := &adminv1.GetHistoryRequest{Hub: c.hub, InstanceId: id, ExecutionId: execution}
	for {
		page, err := c.admin.GetHistory(c.ctx, read)
		if err != nil {
			return nil, err
		}
		for _, event := range page.Events {
			if err := visit(event); err != nil {
				return nil, err
			}
		}
		if !page.More {
			return page, nil
		}
		read.ExecutionId = page.ExecutionId
		read.Skip += uint32(len(page.Events))
		c.note("%d events so far", read.Skip)
	}
}

func printHistory(c *client, id string) error {
	var events []*dt.HistoryEvent
	whole, err := eachEvent(c, id, "", func(event *dt.HistoryEvent) error {
		events = append(events, event)
		return nil
	})
	if err != nil {
		return err
	}
	whole.Events = events
	err = c.print(whole, func() {
		c.table("TIME,ID,EVENT,DETAILS", rowsOf(events, eventRow))
		if len(whole.Steered) > 0 {
			c.line("")
			c.table("TIME,STEERED BY,ACTION,DETAIL,REASON", rowsOf(whole.Steered, func(r *adminv1.AuditRecord) []any {
				return []any{r.Time, r.Subject, r.Action, detailOf(r), r.Reason}
			}))
		}
	})
	if err != nil {
		return err
	}
	return printRecordOf(c, id)
}

// exportedEvent is a line of an export of many histories.
type exportedEvent struct {
	InstanceID  string          `json:"instanceId"`
	ExecutionID string          `json:"executionId"`
	Event       json.RawMessage `json:"event"`
}

// exportHistories passes over an instance that is purged, or begins another execution, before it has been read.
func exportHistories(c *client, filter *adminv1.InstanceFilter, token string) error {
	_, err := eachInstance(c, listRequest(c.hub, filter), 0, token, func(i *dt.OrchestrationState) error {
		line := exportedEvent{InstanceID: i.InstanceId, ExecutionID: i.ExecutionId.GetValue()}
		_, err := eachEvent(c, line.InstanceID, line.ExecutionID, func(event *dt.HistoryEvent) (err error) {
			line.Event, err = encodeJSON(event)
			return cmp.Or(err, c.jsonLine(line))
		})
		if code := connect.CodeOf(err); code == connect.CodeNotFound || code == connect.CodeFailedPrecondition {
			c.note("Passed over %s: %s", i.InstanceId, c.explain(err))
			return nil
		}
		return err
	})
	return err
}

// eventRow describes an event of any kind by the fields that it has.
func eventRow(event *dt.HistoryEvent) []any {
	row := []any{event.Timestamp.AsTime().Format("2006-01-02T15:04:05.000Z"), "", "", ""}
	if event.EventId >= 0 {
		row[1] = event.EventId
	}
	whole := event.ProtoReflect()
	kind := whole.WhichOneof(whole.Descriptor().Oneofs().Get(0))
	if kind == nil {
		return row
	}
	var details []string
	body := whole.Get(kind).Message()
	for i := range body.Descriptor().Fields().Len() {
		field := body.Descriptor().Fields().Get(i)
		if text := showField(field, body); text != "" {
			details = append(details, string(field.Name())+"="+clip(text))
		}
	}
	row[2] = kind.Name()
	row[3] = strings.Join(details, " ")
	return row
}

func showField(field protoreflect.FieldDescriptor, of protoreflect.Message) string {
	value := of.Get(field)
	switch {
	case field.Kind() == protoreflect.Int32Kind: // Zero is an id like any other.
		return fmt.Sprint(value.Int())
	case !of.Has(field) || field.IsMap() || field.IsList():
		return ""
	case field.Kind() == protoreflect.EnumKind:
		return showStatus(dt.OrchestrationStatus(value.Enum()))
	case field.Kind() != protoreflect.MessageKind:
		return value.String()
	}
	switch message := value.Message().Interface().(type) {
	case *wrapperspb.StringValue:
		return message.Value
	case *timestamppb.Timestamp:
		return cell(message)
	case *dt.TaskFailureDetails:
		return showFailure(message)
	}
	return ""
}
