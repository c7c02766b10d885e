package burst

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// lender is gRPC's usual codec, which can also lend a message as it came.
type lender struct{ encoding.CodecV2 }

func newLender() lender { return lender{encoding.GetCodecV2(protocodec.Name)} }

type loan struct{ mem.Buffer }

func (l lender) Unmarshal(data mem.BufferSlice, into any) error {
	if lent, asked := into.(*loan); asked {
		lent.Buffer = data.MaterializeToBuffer(mem.DefaultBufferPool())
		return nil
	}
	return l.CodecV2.Unmarshal(data, into)
}

// Receive reads the next message of a stream whose connection has this package's options. One that has only
// bytes in the field bulk is not decoded: take gets them, and must not keep them. That spares a copy and its garbage.
func Receive(stream interface{ RecvMsg(any) error }, into proto.Message, bulk protowire.Number, take func([]byte)) error {
	var lent loan
	if err := stream.RecvMsg(&lent); err != nil {
		return err
	}
	defer lent.Free()
	encoded := lent.ReadOnlyData()
	if field, kind, head := protowire.ConsumeTag(encoded); field == bulk && kind == protowire.BytesType {
		if data, length := protowire.ConsumeBytes(encoded[head:]); head+length == len(encoded) {
			take(data)
			return nil
		}
	}
	return proto.Unmarshal(encoded, into)
}
