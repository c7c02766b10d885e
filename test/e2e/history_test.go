package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func init() { commands["linearizable"] = linearizable }

const (
	registersPath = "/api/v1/namespaces/default/configmaps"
	registers     = 3
)

// linearizable reads, writes and watches a few ConfigMaps through every server while a
// program makes faults. It then checks that the history is linearizable, and that the
// watch saw every acknowledged write, once and in order.
//
//	linearizable ADDRESS,ADDRESS... PROGRAM ARGS...
func linearizable(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: linearizable ADDRESS,ADDRESS... PROGRAM ARGS...")
	}
	h := &history{servers: strings.Split(args[0], ","), began: time.Now(), seen: map[string]int64{}}
	namespace, err := os.Open("/proc/thread-self/ns/net")
	ts.Check(err)
	defer namespace.Close()
	h.client, err = clientIn(namespace, ts.Getenv("KUBECONFIG"))
	ts.Check(err)
	for i := range registers {
		made, _, err := h.send(h.servers[0], http.MethodPost, "", "application/json", fmt.Sprintf(`{"metadata":{"name":"r%d"},"data":{"v":"first"}}`, i))
		ts.Check(err)
		h.watched = revisionOf(made)
	}

	watching, stopWatching := context.WithCancel(context.Background())
	working, stopWorking := context.WithCancel(watching)
	var watcher, workers sync.WaitGroup
	defer func() { stopWatching(); stopWorking(); workers.Wait(); watcher.Wait() }()
	watcher.Go(func() { h.watch(watching) })
	for id := range 6 {
		workers.Go(func() { h.work(working, id) })
	}
	ts.Check(ts.Exec(args[1], args[2:]...))
	stopWorking()
	workers.Wait()
	ts.Check(h.finish())
	stopWatching()
	watcher.Wait()
	ts.Check(h.check(ts.Logf))
}

// An access reads a register, or writes it; with expect, only if it holds that.
type access struct{ register, expect, write string }

type outcome struct {
	value            string
	refused, unknown bool
}

type history struct {
	client  *http.Client
	servers []string
	began   time.Time

	mu         sync.Mutex
	operations []porcupine.Operation
	seen       map[string]int64 // when the watch saw each value
	watched    int64            // the last revision that it saw
	fault      error
}

func clientIn(namespace *os.File, kubeconfig string) (*http.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{"http/1.1"}
	settings, err := rest.TLSConfigFor(config)
	dial := func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		var dialling sync.WaitGroup
		dialling.Go(func() {
			runtime.LockOSThread() // the thread ends with this goroutine
			if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
				conn, err = (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, address)
			}
		})
		dialling.Wait()
		return conn, err
	}
	return &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{TLSClientConfig: settings, DialContext: dial, MaxIdleConnsPerHost: 8}}, err
}

func (h *history) now() int64 { return int64(time.Since(h.began)) }

func revisionOf(object corev1.ConfigMap) int64 {
	revision, _ := strconv.ParseInt(object.ResourceVersion, 10, 64)
	return revision
}

func (h *history) send(server, method, name, mediaType, body string) (object corev1.ConfigMap, status int, err error) {
	request, _ := http.NewRequest(method, "https://"+server+":6443"+registersPath+name, strings.NewReader(body))
	request.Header.Set("Content-Type", mediaType)
	response, err := h.client.Do(request)
	if err != nil {
		return object, 0, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return object, response.StatusCode, fmt.Errorf("%s %s: %s", method, name, response.Status)
	}
	return object, response.StatusCode, json.NewDecoder(response.Body).Decode(&object)
}

// perform records an access, unless it is a read that failed.
func (h *history) perform(id int, server string, a access) (object corev1.ConfigMap, err error) {
	call, status := h.now(), 0
	switch {
	case a.write == "":
		if object, status, err = h.send(server, http.MethodGet, "/"+a.register, "", ""); err != nil && status != http.StatusNotFound {
			return object, err
		}
	case a.expect == "":
		object, status, err = h.send(server, http.MethodPatch, "/"+a.register, "application/merge-patch+json", fmt.Sprintf(`{"data":{"v":%q}}`, a.write))
	default:
		object, status, err = h.send(server, http.MethodPatch, "/"+a.register, "application/json-patch+json",
			fmt.Sprintf(`[{"op":"test","path":"/data/v","value":%q},{"op":"replace","path":"/data/v","value":%q}]`, a.expect, a.write))
	}
	result := outcome{value: object.Data["v"], refused: status == http.StatusUnprocessableEntity}
	result.unknown = a.write != "" && err != nil && !result.refused
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, porcupine.Operation{ClientId: id, Input: a, Call: call, Output: result, Return: h.now()})
	return object, err
}

func (h *history) work(ctx context.Context, id int) {
	random, known := rand.New(rand.NewPCG(uint64(id), 0)), map[string]string{}
	for n := 0; ctx.Err() == nil; n++ {
		a := access{register: fmt.Sprint("r", random.IntN(registers))}
		if kind := random.IntN(3); kind > 0 {
			a.write, a.expect = fmt.Sprint(id, "-", n), map[int]string{2: known[a.register]}[kind]
		}
		if object, err := h.perform(id, h.servers[id%len(h.servers)], a); err == nil {
			known[a.register] = object.Data["v"]
		}
		time.Sleep(15 * time.Millisecond)
	}
}

// watch resumes on the next server whenever its watch ends, which is within three seconds.
func (h *history) watch(ctx context.Context) {
	for n := 0; ctx.Err() == nil; n++ {
		url := fmt.Sprintf("https://%s:6443%s?watch=1&resourceVersion=%d", h.servers[n%len(h.servers)], registersPath, h.watched)
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		response, err := h.client.Do(request)
		if err != nil {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		for events := json.NewDecoder(response.Body); ; {
			var event struct{ Object corev1.ConfigMap }
			if events.Decode(&event) != nil {
				break
			}
			h.note(event.Object)
		}
		response.Body.Close()
	}
}

func (h *history) note(object corev1.ConfigMap) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if revisionOf(object) <= h.watched {
		h.fault = fmt.Errorf("after revision %d the watch gave %s %q at revision %q", h.watched, object.Kind, object.Name, object.ResourceVersion)
		return
	}
	h.watched, h.seen[object.Data["v"]] = revisionOf(object), h.now()
}

// finish reads each register once more, and lets the watch catch up with a last write.
func (h *history) finish() error {
	last := []access{{register: "r0"}, {register: "r1"}, {register: "r2"}, {register: "r0", write: "last"}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if len(last) > 0 {
			if _, err := h.perform(0, h.servers[0], last[0]); err == nil {
				last = last[1:]
			}
		}
		h.mu.Lock()
		caughtUp, fault := h.seen["last"] != 0, h.fault
		h.mu.Unlock()
		if caughtUp || fault != nil {
			return fault
		}
	}
	return fmt.Errorf("the cluster did not recover: the watch stands at revision %d", h.watched)
}

var registerModel = porcupine.Model{
	Init: func() any { return "first" },
	Step: func(state, input, output any) (bool, any) {
		switch a, result := input.(access), output.(outcome); {
		case a.write == "":
			return result.value == state, state
		case a.expect != "" && a.expect != state:
			return result.refused, state
		default:
			return !result.refused, a.write
		}
	},
}

func (h *history) check(logf func(string, ...any)) error {
	byRegister, acknowledged, unknown := map[string][]porcupine.Operation{}, 0, 0
	for _, op := range h.operations {
		a, result := op.Input.(access), op.Output.(outcome)
		switch when := h.seen[a.write]; {
		case result.unknown:
			// The watch tells whether it happened. If it is wrong, a read of the value has no explanation.
			if unknown++; when == 0 {
				continue
			}
			op.Return = max(op.Return, when)
		case a.write != "" && !result.refused:
			if acknowledged++; when == 0 {
				return fmt.Errorf("the watch missed the acknowledged write %+v", a)
			}
		}
		byRegister[a.register] = append(byRegister[a.register], op)
	}
	logf("%d operations, %d acknowledged writes, %d writes with no answer", len(h.operations), acknowledged, unknown)
	if acknowledged < 10 || unknown == 0 {
		return fmt.Errorf("%d writes succeeded and %d met a fault, which proves nothing", acknowledged, unknown)
	}
	for register, operations := range byRegister {
		if verdict := porcupine.CheckOperationsTimeout(registerModel, operations, 2*time.Minute); verdict != porcupine.Ok {
			return fmt.Errorf("the history of %s is not shown to be linearizable: %s", register, verdict)
		}
	}
	return nil
}
