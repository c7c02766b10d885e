package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"coracle/controlplane/archives"
	"coracle/internal/burst"
	"coracle/proto"
)

// Imported says which images an archive held, and which nodes have them now.
type Imported struct {
	Images []string `json:"images"`
	Nodes  []string `json:"nodes"`
}

// Import gives an image archive to every connected node and waits for them. If
// any could read it, it is kept for the nodes that connect later.
func (g *Gateway) Import(ctx context.Context, file io.Reader) (Imported, error) {
	archive, err := g.Archives.Receive(file)
	if err != nil {
		return Imported{}, err
	}
	imported, err := g.distribute(ctx, archive)
	if len(imported.Nodes) == 0 {
		return imported, errors.Join(err, g.Archives.Discard(archive))
	}
	return imported, errors.Join(err, g.Archives.Keep(archive, imported.Images))
}

// distribute returns the first node's failure, since the others' are mostly the same.
func (g *Gateway) distribute(ctx context.Context, archive *archives.Archive) (imported Imported, failure error) {
	g.mu.Lock()
	connections := maps.Clone(g.connections)
	g.mu.Unlock()
	results := map[string]chan *proto.ImportResult{}
	for node, c := range connections {
		results[node] = make(chan *proto.ImportResult, 1)
		c.reporting.Lock()
		c.imports[archive.Number] = results[node]
		c.reporting.Unlock()
	}
	g.Archives.Offer(archive)
	for _, node := range slices.Sorted(maps.Keys(connections)) {
		select {
		case result := <-results[node]:
			if result.GetError() == "" {
				imported = Imported{result.GetImages(), append(imported.Nodes, node)}
			} else if failure == nil {
				failure = fmt.Errorf("node %s: %s", node, result.GetError())
			}
		case <-connections[node].ended:
		case <-ctx.Done():
			return imported, ctx.Err()
		}
	}
	if failure == nil && len(imported.Nodes) == 0 {
		failure = errors.New("no node is connected to take the archive; start one and import it again")
	}
	return imported, failure
}

// FetchArchive implements proto.GatewayServer.
func (g *Gateway) FetchArchive(request *proto.FetchArchiveRequest, stream proto.Gateway_FetchArchiveServer) error {
	if _, err := caller(stream.Context()); err != nil {
		return err
	}
	file, err := g.Archives.Read(request.GetNumber())
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = burst.Sender(func(data []byte) error { return stream.Send(&proto.Chunk{Data: data}) }).ReadFrom(file)
	return err
}
