package runtime

import (
	"context"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// The shim queues 32 exits, those of the OCI runtime's own commands included, while it waits
// for one such command. Past that it hears of one exit a second, so a hundred pods take minutes
// to stop. A kill ends two processes and a deletion one, so these add at most 16.
const maxKills, maxDeletions = 4, 8

// pacedTasks keeps the shim's queue of exits from filling.
type pacedTasks struct {
	tasks.TasksClient
	kills, deletions *semaphore.Weighted
}

func paced(client tasks.TasksClient) pacedTasks {
	return pacedTasks{client, semaphore.NewWeighted(maxKills), semaphore.NewWeighted(maxDeletions)}
}

func (p pacedTasks) Kill(ctx context.Context, request *tasks.KillRequest, options ...grpc.CallOption) (*emptypb.Empty, error) {
	if err := p.kills.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.kills.Release(1)
	return p.TasksClient.Kill(ctx, request, options...)
}

func (p pacedTasks) Delete(ctx context.Context, request *tasks.DeleteTaskRequest, options ...grpc.CallOption) (*tasks.DeleteResponse, error) {
	if err := p.deletions.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.deletions.Release(1)
	return p.TasksClient.Delete(ctx, request, options...)
}
