package frame

import (
	"strings"

	"github.com/gobwas/ws"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	wire "github.com/perdure-dev/perdure/proto/perdure/subprotocol/v1"
	"github.com/perdure-dev/perdure/rpc/pubsub/socket"
)

const (
	deliveryField = 2 // Of Downstream.
	sequenceField = 4 // Of Delivery.
)

type protobufCodec struct{}

func (protobufCodec) Decode(op ws.OpCode, message []byte) (*Request, error) {
	if op != ws.OpBinary {
		return nil, wrongOp("binary")
	}
	var in wire.Upstream
	if proto.Unmarshal(message, &in) != nil {
		return nil, malformed("it is not an upstream message in protobuf")
	}
	var r *Request
	switch kind := in.Kind.(type) {
	case *wire.Upstream_SendToGroup:
		send := kind.SendToGroup
		r = &Request{
			Kind: SendToGroup, Group: send.Group, AckID: send.AckId, NoEcho: send.NoEcho, TTLSeconds: send.TtlSeconds,
			Payload: payloadOf(send.Data, send.Metadata),
		}
		if send.Stream != nil {
			r.Kind = StreamStart
			r.ID = send.Stream.StreamId
			r.IdleMillis = send.Stream.IdleTimeoutMs
		}
	case *wire.Upstream_Event:
		r = &Request{Kind: Event, Event: kind.Event.Event, AckID: kind.Event.AckId, Payload: payloadOf(kind.Event.Data, kind.Event.Metadata)}
	case *wire.Upstream_JoinGroup:
		r = &Request{Kind: JoinGroup, Group: kind.JoinGroup.Group, AckID: kind.JoinGroup.AckId}
	case *wire.Upstream_LeaveGroup:
		r = &Request{Kind: LeaveGroup, Group: kind.LeaveGroup.Group, AckID: kind.LeaveGroup.AckId}
	case *wire.Upstream_SequenceAck:
		r = &Request{Kind: SequenceAck, Sequence: kind.SequenceAck.SequenceId}
	case *wire.Upstream_Ping:
		r = &Request{Kind: Ping}
	case *wire.Upstream_Invoke:
		invoke := kind.Invoke
		r = &Request{Kind: Invoke, Event: invoke.Event, ID: invoke.InvocationId, Payload: payloadOf(invoke.Data, invoke.Metadata)}
	case *wire.Upstream_CancelInvocation:
		r = &Request{Kind: CancelInvocation, ID: kind.CancelInvocation.InvocationId}
	case *wire.Upstream_StreamData:
		fragment := kind.StreamData
		r = &Request{Kind: StreamData, ID: fragment.StreamId, Sequence: fragment.GetStreamSequenceId(), Payload: payloadOf(fragment.Data, nil)}
	case *wire.Upstream_StreamEnd:
		r = &Request{Kind: StreamEnd, ID: kind.StreamEnd.StreamId}
		if e := kind.StreamEnd.Error; e != nil {
			r.StreamError = userError(e.Message, e.UserErrorCode)
		}
	case *wire.Upstream_SetGroupState:
		r = &Request{Kind: GroupState, AckID: kind.SetGroupState.AckId}
	case *wire.Upstream_SubscribeGroupState:
		r = &Request{Kind: GroupState, AckID: kind.SubscribeGroupState.AckId}
	case *wire.Upstream_UnsubscribeGroupState:
		r = &Request{Kind: GroupState, AckID: kind.UnsubscribeGroupState.AckId}
	default:
		return nil, malformed("it holds no known request")
	}
	if err := CheckData(r.Type, r.Data); err != nil {
		return nil, malformed("%v", err)
	}
	return checked(r)
}

func payloadOf(data *wire.Data, metadata map[string]string) Payload {
	switch kind := data.GetKind().(type) {
	case *wire.Data_Text:
		return Payload{Text, []byte(kind.Text), metadata}
	case *wire.Data_Json:
		return Payload{JSON, []byte(kind.Json), metadata}
	case *wire.Data_Binary:
		return Payload{Binary, kind.Binary, metadata}
	case *wire.Data_Protobuf:
		return Payload{Protobuf, kind.Protobuf, metadata}
	}
	return Payload{}
}

func encode(message proto.Message) *socket.Frame {
	body, _ := proto.Marshal(message) // Only a string that is not UTF-8 could fail, and none gets this far.
	return &socket.Frame{Op: ws.OpBinary, Body: body}
}

func dataOf(dataType peerv1.DataType, data []byte) *wire.Data {
	switch dataType {
	case Binary:
		return &wire.Data{Kind: &wire.Data_Binary{Binary: data}}
	case Protobuf:
		return &wire.Data{Kind: &wire.Data_Protobuf{Protobuf: data}}
	}
	// JSON goes as text, since not every published schema has a field for it.
	return &wire.Data{Kind: &wire.Data_Text{Text: string(data)}}
}

func (c protobufCodec) message(p *peerv1.Publication) *socket.Frame {
	delivery := &wire.Delivery{From: "server", Data: dataOf(p.DataType, p.Data), Metadata: p.Metadata}
	if group := p.Audience.GetGroup(); group != "" {
		delivery.From = "group"
		delivery.Group = &group
	}
	if part := p.Stream; part != nil {
		delivery.Stream = &wire.StreamInfo{StreamId: part.Id, StreamSequenceId: part.Sequence, EndOfStream: part.Last}
		if e := part.Error; e != nil {
			delivery.Stream.Error = &wire.StreamInfo_Error{Name: e.Name, Message: e.Message, UserErrorCode: e.UserCode}
		}
	}
	return c.MessageOf(encode(delivery).Body)
}

func (protobufCodec) MessageOf(body []byte) *socket.Frame {
	// Fields may come in any order, so the envelope and the sequence number can go before the shared rest.
	f := &socket.Frame{Op: ws.OpBinary, Body: body}
	f.Lead = func(dst []byte, sequence uint64) []byte {
		dst = protowire.AppendTag(dst, deliveryField, protowire.BytesType)
		if sequence == 0 {
			return protowire.AppendVarint(dst, uint64(len(f.Body)))
		}
		dst = protowire.AppendVarint(dst, uint64(len(f.Body)+protowire.SizeTag(sequenceField)+protowire.SizeVarint(sequence)))
		return protowire.AppendVarint(protowire.AppendTag(dst, sequenceField, protowire.VarintType), sequence)
	}
	return f
}

func system(message *wire.System) *socket.Frame {
	return encode(&wire.Downstream{Kind: &wire.Downstream_System{System: message}})
}

func (protobufCodec) Connected(connection, user, reconnectionToken string) *socket.Frame {
	connected := &wire.Connected{ConnectionId: connection, UserId: user, ReconnectionToken: reconnectionToken}
	return system(&wire.System{Kind: &wire.System_Connected{Connected: connected}})
}

func (protobufCodec) Disconnected(reason string) *socket.Frame {
	return system(&wire.System{Kind: &wire.System_Disconnected{Disconnected: &wire.Disconnected{Reason: strings.ToValidUTF8(reason, "")}}})
}

func (f *Failure) wire() *wire.Failure {
	if f == nil {
		return nil
	}
	return &wire.Failure{Name: f.Name, Message: strings.ToValidUTF8(f.Message, "")}
}

func (protobufCodec) Ack(id uint64, failure *Failure) *socket.Frame {
	return encode(&wire.Downstream{Kind: &wire.Downstream_Ack{Ack: &wire.Ack{AckId: id, Success: failure == nil, Error: failure.wire()}}})
}

func (protobufCodec) Pong() *socket.Frame {
	return encode(&wire.Downstream{Kind: &wire.Downstream_Pong{Pong: &wire.Blank{}}})
}

func (protobufCodec) InvokeResponse(id string, reply Payload, failure *Failure) *socket.Frame {
	response := &wire.InvokeResponse{InvocationId: id, Success: failure == nil, Error: failure.wire()}
	if len(reply.Data) > 0 {
		response.Data = dataOf(reply.Type, reply.Data)
	}
	f := encode(&wire.Downstream{Kind: &wire.Downstream_InvokeResponse{InvokeResponse: response}})
	f.Billed = len(reply.Data)
	return f
}

func (protobufCodec) StreamAck(id string, expected uint64, failure *Failure) *socket.Frame {
	if failure == nil {
		return encode(&wire.Downstream{Kind: &wire.Downstream_StreamAck{StreamAck: &wire.StreamAck{StreamId: id, ExpectedSequenceId: expected}}})
	}
	nack := &wire.StreamNack{StreamId: id, Name: failure.Name, Message: failure.Message, ExpectedSequenceId: expected}
	return encode(&wire.Downstream{Kind: &wire.Downstream_StreamNack{StreamNack: nack}})
}

func (protobufCodec) StreamClosed(id string, failure *Failure) *socket.Frame {
	return encode(&wire.Downstream{Kind: &wire.Downstream_StreamClosed{StreamClosed: &wire.StreamClosed{StreamId: id, Error: failure.wire()}}})
}
