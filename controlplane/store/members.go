package store

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

const maxMembers = 7

// ErrNotAdmitted marks a refusal to admit a server that asking again will not change.
var ErrNotAdmitted = errors.New("cannot join")

// Member is one server's store.
type Member struct {
	Address netip.AddrPort
	// Learner says that it is still catching up, and has no vote.
	Learner bool

	id uint64
}

func describe(member *membership.Member) Member {
	address, _ := netip.ParseAddrPort(strings.TrimPrefix(member.PeerURLs[0], "https://")) // written by peerURLs
	return Member{address, member.IsLearner, uint64(member.ID)}
}

// Members returns the members by address, as this one knows them.
func (s *Store) Members() (members []Member) {
	for _, member := range s.member.Cluster().Members() {
		members = append(members, describe(member))
	}
	slices.SortFunc(members, func(a, b Member) int { return a.Address.Compare(b.Address) })
	return members
}

// Admit lets a server copy the store, and returns the members with it among them.
// It gets no vote until it has caught up, so a join that fails costs nothing.
func (s *Store) Admit(ctx context.Context, address netip.AddrPort) ([]Member, error) {
	if err := s.member.LinearizableReadNotify(ctx); err != nil {
		return nil, err
	}
	members := s.Members()
	switch at := slices.IndexFunc(members, func(m Member) bool { return m.Address == address }); {
	case at < 0 && len(members) >= maxMembers:
		return nil, fmt.Errorf("%w: a cluster has at most %d servers; remove one first", ErrNotAdmitted, maxMembers)
	case at < 0:
	case !members[at].Learner:
		return nil, fmt.Errorf("%w: %s is a server already; if it has lost its data, run `coracle server remove %[2]s` first", ErrNotAdmitted, address.Addr())
	default:
		if err := s.Remove(ctx, members[at]); err != nil {
			return nil, err
		}
	}
	// The time makes an ID that no removed member had.
	learner := membership.NewMemberAsLearner("", peerURLs(address), fmt.Sprint(time.Now().UnixNano()), nil)
	err := changeMembers(ctx, s.member.AddMember, *learner, membership.ErrIDExists)
	s.joined.Raise()
	return s.Members(), err
}

// Remove takes a member out. The rest must be a majority of themselves, or the store stops for good.
func (s *Store) Remove(ctx context.Context, member Member) error {
	return changeMembers(ctx, s.member.RemoveMember, member.id, membership.ErrIDRemoved)
}

// changeMembers proposes a change until it is answered. Raft drops one without a word
// while another is under way, and etcd would wait for it for as long as ctx lasts.
// Done is the error that says that an earlier try has worked after all.
func changeMembers[T any](ctx context.Context, propose func(context.Context, T) ([]*membership.Member, error), change T, done error) (err error) {
	for range 10 {
		try, cancel := context.WithTimeout(ctx, electionTicks*tick)
		_, err = propose(try, change)
		unanswered := try.Err() != nil && ctx.Err() == nil
		if cancel(); err == nil || errors.Is(err, done) {
			return nil
		} else if !unanswered {
			break
		}
	}
	return err
}

// HandOver makes another member the leader.
func (s *Store) HandOver(ctx context.Context, to Member) error {
	return s.member.MoveLeader(ctx, s.member.Lead(), to.id)
}

// Enrol returns once this member has a vote, and its peers know it by the given address.
func (s *Store) Enrol(ctx context.Context, address netip.AddrPort) error {
	if err := awaitReady(ctx, s.member); err != nil {
		return err
	}
	for wait := time.Duration(0); ; wait = tick / 2 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
		// A failure here means no leader, or too far behind it, and so a later try.
		switch self := s.member.Cluster().Member(s.member.MemberID()); {
		case self == nil:
			return errStopped
		case describe(self).Address != address:
			self.PeerURLs = peerURLs(address).StringSlice()
			if changeMembers(ctx, s.member.UpdateMember, *self, nil) == nil && !self.IsLearner {
				return nil
			}
		case self.IsLearner:
			_ = changeMembers(ctx, s.member.PromoteMember, uint64(self.ID), membership.ErrMemberNotLearner)
		default:
			return nil
		}
	}
}
