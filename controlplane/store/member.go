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

// openMember starts the member in dir. A new one is made beside it and moved into place,
// because etcd never comes up from a first start that was cut short.
func openMember(ctx context.Context, log *slog.Logger, dir string) (*etcdserver.EtcdServer, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		unfinished := dir + ".new"
		if err := os.RemoveAll(unfinished); err != nil {
			return nil, err
		}
		member, err := startMember(ctx, log, unfinished)
		if err != nil {
			return nil, err
		}
		member.Stop()
		if err := renameDurably(unfinished, dir); err != nil {
			return nil, err
		}
	}
	return startMember(ctx, log, dir)
}

func startMember(ctx context.Context, log *slog.Logger, dir string) (*etcdserver.EtcdServer, error) {
	member, err := etcdserver.NewServer(memberConfig(log, dir))
	if err != nil {
		return nil, err
	}
	member.Start()
	if err := awaitLeader(ctx, member); err != nil {
		member.HardStop()
		return nil, err
	}
	return member, nil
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

// awaitLeader has a lone member stand for election at once, not after its timeout.
// Raft ignores the request until it has replayed its membership, and does not say
// when that is, so the request is repeated.
func awaitLeader(ctx context.Context, member *etcdserver.EtcdServer) error {
	self := uint64(member.MemberID())
	again := time.NewTicker(2 * time.Millisecond)
	defer again.Stop()
	for {
		if member.Lead() == 0 && len(member.Cluster().Members()) == 1 {
			campaign := &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self}
			if err := member.Process(ctx, campaign); err != nil {
				return err
			}
		}
		select {
		case <-member.ReadyNotify():
			return nil
		case <-member.StopNotify():
			return errors.New("it stopped while starting")
		case <-ctx.Done():
			return ctx.Err()
		case <-again.C:
		}
	}
}
