package store

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The store's own keys sort after those of its client.
const (
	ownKeys   = "~"
	leaderKey = ownKeys + "leader"
)

// Leader is the member that this one believes to lead. The zero value is none.
type Leader struct {
	Address netip.AddrPort
	Self    bool
}

func (s *Store) leader() Leader {
	id := s.member.Leader()
	if member := s.member.Cluster().Member(id); member != nil {
		return Leader{describe(member).Address, id == s.member.MemberID()}
	}
	return Leader{}
}

var errLeaderChanged = errors.New("the store's leader has changed")

// WatchLeader returns the leader, and a context that ends when that changes.
func (s *Store) WatchLeader(ctx context.Context) (Leader, context.Context, context.CancelFunc) {
	elected := s.member.LeaderChangedNotify()
	leader := s.leader()
	ctx, end := context.WithCancelCause(ctx)
	changed := func() { end(errLeaderChanged) }
	go func() {
		defer changed()
		for s.leader() == leader {
			// etcd tells of a new leader, but not of a lost one. A lone member loses none.
			var look <-chan time.Time
			if !leader.Self || len(s.Members()) > 1 {
				look = time.After(tick / 2)
			}
			select {
			case <-elected:
				return
			case <-ctx.Done():
				return
			case <-look:
			case <-s.joined:
			}
		}
	}()
	return leader, ctx, changed
}

// A tenure is one server's time as the only writer. It begins with a write of the
// leader key, and its writes succeed only while that write is the key's last.
type tenure struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	revision int64
	waves    waves
}

// TakeOver makes this server the only writer, and finishes a restore that is staged.
// It returns the store to write through, which needs neither Run nor Close, and a context
// that ends with the tenure. No write of an earlier tenure can commit afterwards.
func (s *Store) TakeOver(ctx context.Context) (*Store, context.Context, error) {
	began, err := s.member.Put(ctx, &pb.PutRequest{Key: []byte(leaderKey), Value: []byte(s.member.MemberID().String())})
	if err != nil {
		return nil, nil, fmt.Errorf("take over: %w", err)
	}
	active := *s
	active.tenure = &tenure{revision: began.Header.Revision}
	active.tenure.ctx, active.tenure.end = context.WithCancelCause(ctx)
	active.connect()
	context.AfterFunc(active.tenure.ctx, func() { active.client.Close() })
	if err := active.finishRestore(active.tenure.ctx); err != nil {
		active.tenure.end(err)
		return nil, nil, fmt.Errorf("finish the restore: %w", err)
	}
	return &active, active.tenure.ctx, nil
}

// Confirm proves, by a majority and after the call began, that the tenure still lasts.
// Only the store that TakeOver returned has one.
func (s *Store) Confirm(ctx context.Context) error {
	if s.tenure.ctx.Err() != nil {
		return ErrDeposed
	}
	found, err := s.member.Range(ctx, &pb.RangeRequest{Key: []byte(leaderKey)})
	if err != nil {
		return fmt.Errorf("ask the other servers: %w", err)
	}
	return s.tenure.check(found)
}

func (t *tenure) check(leader *pb.RangeResponse) error {
	if len(leader.Kvs) == 0 || leader.Kvs[0].ModRevision != t.revision {
		t.end(ErrDeposed)
		return ErrDeposed
	}
	return nil
}

// ErrUnknownOutcome ends a tenure. The next one's first write settles the matter,
// before anything is decided on a view that might lack the write.
var ErrUnknownOutcome = errors.New("the servers did not confirm the write in time; it may or may not be stored")

func (t *tenure) commit(ctx context.Context, etcd pb.KVClient, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if t.ctx.Err() != nil {
		return nil, ErrDeposed
	}
	defer t.waves.join()()
	key := []byte(leaderKey)
	// The write outlasts its caller's patience, but not the tenure.
	done, err := etcd.Txn(t.ctx, &pb.TxnRequest{
		Compare: append(slices.Clip(txn.Compare),
			&pb.Compare{Key: key, Target: pb.Compare_MOD, Result: pb.Compare_EQUAL, TargetUnion: &pb.Compare_ModRevision{ModRevision: t.revision}}),
		Success: txn.Success,
		Failure: append(slices.Clip(txn.Failure), &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: key}}}),
	})
	switch {
	case err != nil && (t.ctx.Err() != nil || status.Code(err) == codes.Unavailable):
		t.end(ErrUnknownOutcome)
		return nil, ErrUnknownOutcome
	case err != nil || done.Succeeded:
		return done, err
	}
	asked := len(txn.Failure)
	if err := t.check(done.Responses[asked].GetResponseRange()); err != nil {
		return nil, err
	}
	done.Responses = done.Responses[:asked]
	return done, nil
}
