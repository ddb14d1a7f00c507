package port

import (
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// Encoded is a message that is sent or received as its bytes.
type Encoded []byte

// Codec is grpc-go's codec for protobuf messages, and for a *Encoded or a decoding function in their place.
type Codec struct{}

// Name implements encoding.CodecV2.
func (Codec) Name() string { return "proto" }

// Marshal implements encoding.CodecV2.
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	switch message := v.(type) {
	case *Encoded:
		return mem.BufferSlice{mem.SliceBuffer(*message)}, nil
	case proto.Message:
		encoded, err := proto.Marshal(message)
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
	}
	return nil, fmt.Errorf("%T is not a message", v)
}

// Unmarshal implements encoding.CodecV2. A function may not keep the bytes.
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	switch into := v.(type) {
	case *Encoded:
		*into = data.Materialize()
	case func([]byte):
		buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer buffer.Free()
		into(buffer.ReadOnlyData())
	default:
		return fmt.Errorf("cannot decode into a %T", v)
	}
	return nil
}
