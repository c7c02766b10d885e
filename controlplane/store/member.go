package store

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/features"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const memberName = "coracle"

// openMember starts the member in dir, and returns once it takes writes.
func openMember(ctx context.Context, log *slog.Logger, dir string) (*etcdserver.EtcdServer, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := createMember(ctx, log, dir); err != nil {
			return nil, err
		}
	}
	return startMember(ctx, memberConfig(log, dir), func(member *etcdserver.EtcdServer) error {
		if len(member.Cluster().Members()) > 1 {
			return nil
		}
		// A lone member stands for election at once, not after its timeout. This must come
		// before the start: while etcd replays its log, it trims entries that raft would read.
		self := uint64(member.MemberID())
		return member.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self})
	})
}

// createMember makes a member beside dir and moves it into place, because etcd never
// comes up from a first start that was cut short.
func createMember(ctx context.Context, log *slog.Logger, dir string) error {
	settings := memberConfig(log, dir+".new")
	settings.TickMs = 2 // for a quick election
	if err := os.RemoveAll(settings.DataDir); err != nil {
		return err
	}
	member, err := startMember(ctx, settings, func(member *etcdserver.EtcdServer) error {
		// With its membership in a snapshot, it may stand for election before any replay.
		member.ForceSnapshot()
		return nil
	})
	if err != nil {
		return err
	}
	member.Stop()
	return renameDurably(settings.DataDir, dir)
}

func startMember(ctx context.Context, settings config.ServerConfig, prepare func(*etcdserver.EtcdServer) error) (*etcdserver.EtcdServer, error) {
	member, err := etcdserver.NewServer(settings)
	if err != nil {
		return nil, err
	}
	err = prepare(member)
	member.Start()
	if err == nil {
		select {
		case <-member.ReadyNotify():
			return member, nil
		case <-member.StopNotify():
			err = errors.New("it stopped while starting")
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	member.HardStop()
	return nil, err
}

func memberConfig(log *slog.Logger, dir string) config.ServerConfig {
	logger := zap.New(zapcore.NewCore(
		zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"}),
		zapcore.AddSync(errorLog{log}),
		zapcore.ErrorLevel))
	// A lone member needs a peer address as its identity. Nothing listens there.
	peer := types.MustNewURLs([]string{"https://127.0.0.1:2380"})
	return config.ServerConfig{
		Name:                memberName,
		DataDir:             dir,
		Logger:              logger,
		ServerFeatureGate:   features.NewDefaultServerFeatureGate(memberName, logger),
		V2Deprecation:       config.V2DeprDefault,
		NewCluster:          true,
		PeerURLs:            peer,
		InitialPeerURLsMap:  types.URLsMap{memberName: peer},
		InitialClusterToken: memberName,
		StrictReconfigCheck: true,
		MaxLearners:         1,

		// A lone member has nobody to send heartbeats to, so slow ticks only save CPU.
		TickMs:        500,
		ElectionTicks: 10,
		PreVote:       true,

		// The write-ahead log makes a write durable. These only pace the database behind it.
		BackendBatchInterval: 500 * time.Millisecond,
		BackendBatchLimit:    1000,
		BackendFreelistType:  bbolt.FreelistMapType,

		SnapshotCount:          2000,
		SnapshotCatchUpEntries: 100,
		MaxSnapFiles:           2,
		MaxWALFiles:            2,

		MaxTxnOps:                   128,
		MaxRequestBytes:             MaxValueBytes,
		BcryptCost:                  10,
		DowngradeCheckTime:          time.Minute,
		WarningApplyDuration:        time.Minute,
		WarningUnaryRequestDuration: time.Minute,
	}
}

type errorLog struct{ log *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	// A new member says this if it looks before its first commit, and looks again later.
	if text := strings.TrimSpace(string(line)); !strings.Contains(text, "cannot detect storage schema version") {
		l.log.Error("etcd failed", "cause", text)
	}
	return len(line), nil
}
