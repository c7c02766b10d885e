package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
)

// MaxValueBytes is the largest value that the store takes.
const MaxValueBytes = 1536 << 10

const (
	maxStoreBytes = 2 << 30
	// etcd exits when a write to its disk fails, so writes stop while there is still room: first
	// those that add data, and then deletions too. Its log grows by 64 MiB at a time.
	spareDiskBytes = 128 << 20
	leastDiskBytes = 16 << 20
)

// A write that fails with one of these has changed nothing.
var (
	ErrTooLarge = fmt.Errorf("a stored object is limited to %d bytes; make it smaller", MaxValueBytes)
	ErrFull     = errors.New("the store holds 2 GiB and is full; delete objects, and writes resume within ten minutes")
	ErrDiskFull = fmt.Errorf("the server's disk has less than %d MiB free; free some space, and writes resume", spareDiskBytes>>20)
	ErrDeposed  = errors.New("another server has taken over; try again")
)

// A guard stands between the client and etcd. It turns every write into a transaction,
// keeps it within the limits, and makes it depend on the tenure if there is one.
type guard struct {
	pb.KVClient
	store *Store
}

func newGuard(s *Store) guard {
	return guard{adapter.KvServerToKvClient(v3rpc.NewKVServer(s.member)), s}
}

type localReadsKey struct{}

// WithLocalReads lets reads skip asking a majority. It is for reads on the way to a tenure's
// write: this member has all that the tenure wrote, and the write fails if another has begun.
func WithLocalReads(ctx context.Context) context.Context {
	return context.WithValue(ctx, localReadsKey{}, true)
}

func (g guard) Range(ctx context.Context, read *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	if g.store.tenure != nil && ctx.Value(localReadsKey{}) != nil {
		read.Serializable = true
	}
	return g.KVClient.Range(ctx, read)
}

func (g guard) Put(ctx context.Context, put *pb.PutRequest, _ ...grpc.CallOption) (*pb.PutResponse, error) {
	done, err := g.only(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
	return done.GetResponsePut(), err
}

func (g guard) DeleteRange(ctx context.Context, deletion *pb.DeleteRangeRequest, _ ...grpc.CallOption) (*pb.DeleteRangeResponse, error) {
	done, err := g.only(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: deletion}})
	return done.GetResponseDeleteRange(), err
}

func (g guard) only(ctx context.Context, op *pb.RequestOp) (*pb.ResponseOp, error) {
	done, err := g.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{op}})
	if err != nil {
		return nil, err
	}
	return done.Responses[0], nil
}

func (g guard) Txn(ctx context.Context, txn *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	writes := func(op *pb.RequestOp) bool { return op.GetRequestRange() == nil }
	if slices.ContainsFunc(txn.Failure, writes) {
		return nil, errors.New("a transaction may write only if its conditions hold")
	}
	if !slices.ContainsFunc(txn.Success, writes) {
		return g.KVClient.Txn(ctx, txn)
	}
	if err := g.checkRoom(txn.Success); err != nil {
		return nil, err
	}
	if g.store.tenure != nil {
		return g.store.tenure.commit(ctx, g.KVClient, txn)
	}
	return g.KVClient.Txn(ctx, txn)
}

func (g guard) checkRoom(ops []*pb.RequestOp) error {
	needed := int64(leastDiskBytes)
	for _, op := range ops {
		switch put := op.GetRequestPut(); {
		case put == nil:
		case len(put.Value) > MaxValueBytes:
			return ErrTooLarge
		case g.store.member.Backend().SizeInUse() > maxStoreBytes:
			return ErrFull
		default:
			needed = spareDiskBytes
		}
	}
	if g.store.freeDisk() < needed {
		return ErrDiskFull
	}
	return nil
}

func (s *Store) freeDisk() int64 {
	var disk unix.Statfs_t
	if unix.Statfs(s.dir, &disk) != nil || disk.Blocks == 0 {
		return math.MaxInt64 // a file system that does not say
	}
	return int64(disk.Bavail) * disk.Bsize
}
