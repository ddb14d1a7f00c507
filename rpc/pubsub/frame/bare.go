package frame

import (
	"github.com/gobwas/ws"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

// bareCodec carries payloads and nothing else.
type bareCodec struct{}

func (bareCodec) Decode(op ws.OpCode, message []byte) (*Request, error) {
	r := &Request{Kind: Event, Event: "message", Payload: Payload{Type: Binary, Data: message}}
	if op == ws.OpText {
		r.Type = Text
	}
	return r, nil
}

func (bareCodec) message(p *peerv1.Publication) *socket.Frame {
	if p.DataType == JSON || p.DataType == Text {
		return &socket.Frame{Op: ws.OpText, Body: p.Data}
	}
	return &socket.Frame{Op: ws.OpBinary, Body: p.Data}
}

func (bareCodec) Connected(_, _, _ string) *socket.Frame                 { return nil }
func (bareCodec) Disconnected(string) *socket.Frame                      { return nil }
func (bareCodec) Ack(uint64, *Failure) *socket.Frame                     { return nil }
func (bareCodec) Pong() *socket.Frame                                    { return nil }
func (bareCodec) InvokeResponse(string, Payload, *Failure) *socket.Frame { return nil }
func (bareCodec) StreamClosed(string, *Failure) *socket.Frame            { return nil }
func (bareCodec) StreamAck(string, uint64, *Failure) *socket.Frame       { return nil }
func (bareCodec) MessageOf([]byte) *socket.Frame                         { return nil }
