package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/features"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// A leader is heard from every tick, and is replaced after 1 to 1.8 s of silence, or more by Peering.Patience.
const (
	tick          = 200 * time.Millisecond
	electionTicks = 5
)

// Peering is how a member and its peers reach each other. The zero value has no peers.
type Peering struct {
	// Address is where the others dial this member, over TLS.
	Address netip.AddrPort
	// IdentityFile holds the certificate and key that it shows them. Theirs must
	// be for ServerName, from the authority in AuthorityFile.
	IdentityFile, AuthorityFile, ServerName string
	// Patience lengthens the silence after which a leader is replaced, for slow machines.
	Patience time.Duration
	// Serve is given the handler for their requests each time that etcd starts. Only servers may reach it.
	Serve func(http.Handler)
}

func (p Peering) urls() types.URLs {
	return peerURLs(cmp.Or(p.Address, netip.MustParseAddrPort("127.0.0.1:1")))
}

func peerURLs(address netip.AddrPort) types.URLs {
	return types.URLs{{Scheme: "https", Host: address.String()}}
}

// Create makes the store of a new cluster.
func (f *Folder) Create(ctx context.Context, peering Peering) error {
	if fileutil.Exist(f.restoringDir()) {
		return fmt.Errorf("a restore into %s did not finish; run it again, or empty the folder", f.dir)
	}
	return f.build("etcd.new", func(dir string) error { return f.found(ctx, dir, peering) })
}

func (f *Folder) found(ctx context.Context, dir string, peering Peering) error {
	settings := f.settings(dir, peering)
	settings.TickMs = 2 // for a quick election
	// With its membership in a snapshot, it may stand for election before any replay,
	// and a member that joins is sent the whole database and not just the log.
	return runUntilReady(ctx, settings, (*etcdserver.EtcdServer).ForceSnapshot)
}

// Join makes a copy of the store of a cluster that has admitted this server. Members is what Admit returned.
func (f *Folder) Join(ctx context.Context, peering Peering, members []Member) error {
	return f.build("etcd.new", func(dir string) error {
		settings := f.settings(dir, peering)
		settings.NewCluster = false
		for _, member := range members {
			settings.InitialPeerURLsMap[member.Address.String()] = peerURLs(member.Address)
		}
		return runUntilReady(ctx, settings, peering.serve)
	})
}

func runUntilReady(ctx context.Context, settings config.ServerConfig, prepare func(*etcdserver.EtcdServer)) error {
	member, err := etcdserver.NewServer(settings)
	if err != nil {
		return fmt.Errorf("start etcd in %s: %w", settings.DataDir, err)
	}
	prepare(member)
	member.Start()
	defer member.HardStop()
	return awaitReady(ctx, member)
}

func (p Peering) serve(member *etcdserver.EtcdServer) {
	if p.Serve != nil {
		p.Serve(etcdhttp.NewPeerHandler(member.Logger(), member))
	}
}

// Start starts the folder's store. It does not wait for a leader.
func (f *Folder) Start(ctx context.Context, peering Peering) (*Store, error) {
	return f.start(ctx, f.memberDir(), peering)
}

func (f *Folder) start(ctx context.Context, dir string, peering Peering) (*Store, error) {
	member, err := etcdserver.NewServer(f.settings(dir, peering))
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", dir, err)
	}
	s := newStore(f.log, dir, member)
	if len(s.Members()) <= 1 {
		// A lone member stands for election at once, not after its timeout. This must come
		// before the start: while etcd replays its log, it trims entries that raft would read.
		self := uint64(member.MemberID())
		_ = member.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self}) // else the timeout comes
	}
	member.Start()
	peering.serve(member)
	return s, nil
}

// awaitReady returns once the member has all that a leader has. etcd's own signal
// comes 7 s late to a member that catches up by a snapshot.
func awaitReady(ctx context.Context, member *etcdserver.EtcdServer) error {
	for member.LinearizableReadNotify(ctx) != nil {
		select {
		case <-member.StoppingNotify():
			return errStopped
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

func (f *Folder) settings(dir string, peering Peering) config.ServerConfig {
	logger := zap.New(zapcore.NewCore(
		zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"}), zapcore.AddSync(errorLog{f.log}), zapcore.ErrorLevel))
	urls := peering.urls()
	name := urls[0].Host
	return config.ServerConfig{
		Name:                name,
		DataDir:             dir,
		Logger:              logger,
		ServerFeatureGate:   features.NewDefaultServerFeatureGate(name, logger),
		V2Deprecation:       config.V2DeprDefault,
		NewCluster:          true,
		PeerURLs:            urls,
		InitialPeerURLsMap:  types.URLsMap{name: urls},
		InitialClusterToken: rand.Text(), // so that a restored cluster and its original ignore each other
		MaxLearners:         maxMembers,
		PeerTLSInfo: transport.TLSInfo{
			CertFile: peering.IdentityFile, KeyFile: peering.IdentityFile, TrustedCAFile: peering.AuthorityFile, ServerName: peering.ServerName,
		},

		TickMs:        uint(tick.Milliseconds()),
		ElectionTicks: max(electionTicks, int(peering.Patience/tick)),
		PreVote:       true,

		// The write-ahead log makes a write durable. These only pace the database behind it.
		BackendBatchInterval: 500 * time.Millisecond,
		BackendBatchLimit:    1000,
		BackendFreelistType:  bbolt.FreelistMapType,

		SnapshotCount:          2000,
		SnapshotCatchUpEntries: 100,
		MaxSnapFiles:           2,
		MaxWALFiles:            2,

		// The guard keeps the limits of size. etcd's own quota would stop a takeover too.
		QuotaBackendBytes:           -1,
		MaxRequestBytes:             2 * MaxValueBytes,
		MaxTxnOps:                   128,
		BcryptCost:                  10,
		DowngradeCheckTime:          time.Minute,
		WarningApplyDuration:        time.Minute,
		WarningUnaryRequestDuration: time.Minute,
	}
}

type errorLog struct{ log *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	// A new member says the first if it looks before its first commit, and looks again later.
	// The second is also returned.
	text := strings.TrimSpace(string(line))
	if !strings.Contains(text, "cannot detect storage schema version") && !strings.HasPrefix(text, "bootstrap failed") {
		l.log.Error("etcd failed", "cause", text)
	}
	return len(line), nil
}
