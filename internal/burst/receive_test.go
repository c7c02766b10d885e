package burst

import (
	"bytes"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

type arrived []byte

func (a arrived) RecvMsg(into any) error {
	return newLender().Unmarshal(mem.BufferSlice{mem.SliceBuffer(a[:len(a)/2]), mem.SliceBuffer(a[len(a)/2:])}, into)
}

func TestOnlyAMessageOfBulkAloneIsLent(t *testing.T) {
	const valueField = 2
	large := bytes.Repeat([]byte("abc"), 100_000)
	for sent, lent := range map[*anypb.Any]bool{{Value: large}: true, {Value: []byte("a")}: true, {}: false, {TypeUrl: "a"}: false, {TypeUrl: "a", Value: large}: false} {
		encoded, _ := proto.Marshal(sent)
		got, taken := &anypb.Any{}, false
		err := Receive(arrived(encoded), got, valueField, func(data []byte) { got.Value, taken = bytes.Clone(data), true })
		if err != nil || taken != lent || !proto.Equal(got, sent) {
			t.Errorf("%.30v: got %.30v, lent %v, %v", sent, got, taken, err)
		}
		if len(encoded) > 0 && Receive(arrived(encoded[:len(encoded)-1]), got, valueField, func([]byte) {}) == nil {
			t.Errorf("%.30v passed though it was cut short", sent)
		}
	}
}
