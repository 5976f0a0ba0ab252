package mesh

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// generated is a message that has a generated codec, which needs no reflection. That codec does not check text for
// valid UTF-8, so it is only for peers that hold the cluster key.
type generated interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

// Buffers is a pool for batches, with a size for each power of two. A pool clears a whole buffer before it is used, and
// gRPC's own has no size between 32 KiB and 1 MiB. The error is for sizes that no machine has.
var Buffers, _ = mem.NewBinaryTieredBufferPool(8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21)

// codec is gRPC's protobuf codec, which prefers a message's generated one.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	m, ok := v.(generated)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	size := m.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		buf := make(mem.SliceBuffer, size)
		_, err := m.MarshalToSizedBufferVT(buf)
		return mem.BufferSlice{buf}, err
	}
	buf := Buffers.Get(size)
	_, err := m.MarshalToSizedBufferVT(*buf)
	return mem.BufferSlice{mem.NewBuffer(buf, Buffers)}, err
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	m, ok := v.(generated)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	buf := data.MaterializeToBuffer(Buffers)
	defer buf.Free()
	return m.UnmarshalVT(buf.ReadOnlyData())
}
