package logs

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"coracle/internal/wakeup"
)

// The keeper takes one request on a connection: a line of tab-separated words.
// A newer agent adopts a running keeper, so a verb's meaning must never change.
const (
	// "collect DIR FIFODIR" is answered by an error's text, or nothing.
	verbCollect = "collect"
	// "watch DIR" is answered by a byte at once and after writes, until the log ends.
	verbWatch = "watch"
)

// buffers are held only while data moves, so that a quiet container costs none.
var buffers = sync.Pool{New: func() any { return new(make([]byte, 2*chunkBytes)) }}

type keeper struct {
	mu sync.Mutex
	// open holds the logs whose containers may still print, by folder.
	open map[string]*openLog
}

type openLog struct {
	mu       sync.Mutex
	writer   writer
	watchers map[wakeup.Signal]bool
	ended    chan struct{}
}

// Keep is the keeper's main function. It returns only when listener fails.
func Keep(listener net.Listener) error {
	k := &keeper{open: map[string]*openLog{}}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go k.serve(conn)
	}
}

func (k *keeper) serve(conn net.Conn) {
	defer conn.Close()
	line, err := bufio.NewReaderSize(conn, 256).ReadString('\n')
	if err != nil {
		return
	}
	switch words := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); {
	case len(words) == 3 && words[0] == verbCollect:
		if err := k.collect(words[1], words[2]); err != nil {
			fmt.Fprint(conn, err)
		}
	case len(words) == 2 && words[0] == verbWatch:
		k.watch(words[1], conn)
	default:
		fmt.Fprint(conn, "unknown request")
	}
}

func (k *keeper) collect(dir, fifoDir string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.open[dir] != nil {
		return nil
	}
	log := &openLog{writer: writer{dir: dir, segmentBytes: segmentBytes}, watchers: map[wakeup.Signal]bool{}, ended: make(chan struct{})}
	k.open[dir] = log
	var streams sync.WaitGroup
	var failure error
	for _, stream := range []string{Stdout, Stderr} {
		fifo, err := os.OpenFile(filepath.Join(fifoDir, stream), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if failure = errors.Join(failure, err); err == nil {
			streams.Go(func() { log.drain(stream, fifo) })
		}
	}
	go func() {
		streams.Wait()
		log.writer.close()
		k.mu.Lock()
		delete(k.open, dir)
		k.mu.Unlock()
		close(log.ended)
	}()
	return failure
}

// drain stores what comes out of fifo, until it has no writer.
func (l *openLog) drain(stream string, fifo *os.File) {
	defer fifo.Close()
	raw, err := fifo.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) (done bool) {
		buffer := buffers.Get().(*[]byte)
		defer buffers.Put(buffer)
		for {
			n, err := syscall.Read(int(fd), (*buffer)[:chunkBytes])
			if n <= 0 {
				return !errors.Is(err, syscall.EAGAIN)
			}
			l.write(stream, (*buffer)[:n])
		}
	})
}

func (l *openLog) write(stream string, chunk []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writer.write(time.Now(), stream, chunk)
	for watcher := range l.watchers {
		watcher.Raise()
	}
}

func (k *keeper) watch(dir string, conn net.Conn) {
	k.mu.Lock()
	log := k.open[dir]
	k.mu.Unlock()
	if log == nil {
		return
	}
	written, gone := wakeup.New(), make(chan struct{})
	written.Raise()
	log.mu.Lock()
	log.watchers[written] = true
	log.mu.Unlock()
	defer func() {
		log.mu.Lock()
		delete(log.watchers, written)
		log.mu.Unlock()
	}()
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(gone)
	}()
	for {
		select {
		case <-written:
			_, _ = conn.Write([]byte{'.'})
		case <-log.ended:
			return
		case <-gone:
			return
		}
	}
}
