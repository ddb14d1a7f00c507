package gateway

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

func TestAMessageOfAnUnknownKindStopsTheNodeAndIsNotAcknowledged(t *testing.T) {
	ctx, halt := context.WithCancelCause(t.Context())
	defer halt(nil)
	n := startNodeThatHalts(t, halt)
	const laterKind = 500
	message := new(storev1.Message)
	message.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, laterKind, protowire.BytesType), nil))
	if _, err := n.send(ctx, n.hub, n.telling(n.hub, "one", message)); err == nil {
		t.Fatal("the message was acknowledged")
	}
	select {
	case <-ctx.Done():
	case <-n.ctx.Done():
	}
	if cause := context.Cause(ctx); cause == nil || !strings.Contains(cause.Error(), "a kind that this release does not know") {
		t.Errorf("the node stopped with %v", cause)
	}
}
