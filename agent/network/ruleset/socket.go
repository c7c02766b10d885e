package ruleset

import (
	"errors"
	"slices"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// elementsPerMessage keeps a list of elements within the 64 KiB of a netlink attribute.
	elementsPerMessage = 512
	// maxTransaction is a limit, not an allocation: a whole transaction must fit in the socket's buffer.
	maxTransaction = 256 << 20
)

// socket carries the transactions of one table.
type socket struct {
	dialed func(port uint32) error
	// conn lasts, since closing one waits until the kernel has freed what it removed.
	conn *nftables.Conn
	// intact says that the kernel has what the last Sync wrote.
	intact bool
}

// Distrust makes the next Sync write the whole table.
func (s *socket) Distrust() { s.intact = false }

// Close leaves the table in force.
func (s *socket) Close() {
	if s.conn != nil {
		_ = s.conn.CloseLasting()
		s.conn = nil
	}
}

func (s *socket) transact(queue func() error) (err error) {
	if s.conn == nil {
		if s.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(s.prepareSocket)); err != nil {
			return err
		}
	}
	if err = queue(); err == nil {
		err = s.conn.Flush()
	}
	if err != nil {
		// The socket may still hold replies to this transaction.
		s.Close()
		s.intact = false
	}
	return err
}

func (s *socket) prepareSocket(conn *netlink.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var address unix.Sockaddr
	if err := errors.Join(raw.Control(func(fd uintptr) { address, err = unix.Getsockname(int(fd)) }), err); err != nil {
		return err
	}
	return errors.Join(conn.SetWriteBuffer(maxTransaction), conn.SetReadBuffer(maxTransaction), s.dialed(address.(*unix.SockaddrNetlink).Pid))
}

func (s *socket) addChains(t *nftables.Table, chains []chain) {
	for i := range chains {
		chains[i].Table = t
		s.conn.AddChain(&chains[i].Chain)
	}
	s.fill(chains)
}

func (s *socket) fill(chains []chain) {
	for _, c := range chains {
		for _, exprs := range c.rules {
			s.conn.AddRule(&nftables.Rule{Table: c.Table, Chain: &c.Chain, Exprs: exprs})
		}
	}
}

// removeTable adds the table first, so that its deletion succeeds also where there was none.
func (s *socket) removeTable(t *nftables.Table) {
	s.conn.AddTable(t)
	s.conn.DelTable(t)
}

// operation queues the addition or the removal of elements.
type operation func(*nftables.Set, []nftables.SetElement) error

func sendTo(op operation, set *nftables.Set, members []nftables.SetElement) error {
	var errs []error
	for part := range slices.Chunk(members, elementsPerMessage) {
		errs = append(errs, op(set, part))
	}
	return errors.Join(errs...)
}

// Concerns says whether an announced change may have been to the named table. Nil is a lost announcement.
func Concerns(m *netlink.Message, name string) bool {
	if m == nil {
		return true
	}
	// Whatever the object, its first attribute names its table.
	const headerSize, tableAttribute = 4, 1
	if len(m.Data) < headerSize || m.Data[0] != byte(table.Family) {
		return false
	}
	attributes, err := netlink.NewAttributeDecoder(m.Data[headerSize:])
	for err == nil && attributes.Next() {
		if attributes.Type() == tableAttribute {
			return attributes.String() == name
		}
	}
	return false
}
