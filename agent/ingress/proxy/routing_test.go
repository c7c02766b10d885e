package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"coracle/internal/must"
)

func TestRouting(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"root", "api", "exact", "start", "wild", "any", "own", "rest", "young"} {
		r.set(service(name, r.named(name)))
	}
	r.set(
		ingress("a", `created_unix: 2
			routes {host: "a.test" match: MATCH_SEGMENTS path: "" service: "root"}
			routes {host: "a.test" match: MATCH_SEGMENTS path: "/api" service: "api"}
			routes {host: "a.test" match: MATCH_EXACT path: "/api" service: "exact"}
			routes {host: "a.test" match: MATCH_PREFIX path: "/st" service: "start"}
			routes {host: "a.test" match: MATCH_PATTERN path: "/re(/|$)(.*)" service: "api" rewrite: "/${2}"}
			routes {host: "a.test" match: MATCH_PATTERN path: "/v(.*)" service: "api" rewrite: "/in/${1}?q=${1}"}
			routes {host: "a.test" match: MATCH_SEGMENTS path: "/none" service: "missing"}
			routes {host: "*.test" match: MATCH_SEGMENTS path: "/w" service: "wild"}
			routes {match: MATCH_SEGMENTS path: "/any" service: "any"}
			routes {host: "own.test" match: MATCH_DEFAULT service: "own"} routes {match: MATCH_DEFAULT service: "own"}`),
		ingress("0", `created_unix: 3 routes {host: "a.test" match: MATCH_SEGMENTS path: "/api" service: "young"}`),
		ingress("rest", `created_unix: 4 routes {match: MATCH_DEFAULT service: "rest"}`),
		ingress("guarded", `routes {host: "a.test" match: MATCH_SEGMENTS path: "/admin" service: "api"} options {allowed: "192.0.2.0/24"}`),
		ingress("denied", `routes {host: "denied" match: MATCH_DEFAULT service: "api"} options {denied: "127.0.0.0/8"}`),
		ingress("closed", `routes {host: "closed" match: MATCH_DEFAULT service: "api"} options {closed: true}`),
		ingress("moved", `routes {host: "moved" match: MATCH_DEFAULT} options {redirect: "https://b.test/" redirect_status: 301}`),
		ingress("rooted", `routes {host: "rooted" match: MATCH_DEFAULT service: "api"} options {app_root: "/app" tls_redirect: true}`),
		ingress("secure", `routes {host: "secure" match: MATCH_DEFAULT} certificates {hosts: "secure"} options {tls_redirect: true}`),
	)
	for _, c := range [][3]string{
		{"a.test", "/", "root /"}, {"A.Test.:80", "/x?a=1;b=%zz", "root /x?a=1;b=%zz"},
		{"a.test", "/api", "exact /api"}, {"a.test", "/api/", "api /api/"}, {"a.test", "/api/a%2Fb", "api /api/a%2Fb"},
		{"a.test", "/apix", "root /apix"}, {"a.test", "/API", "root /API"}, {"a.test", "/stop", "start /stop"},
		{"a.test", "/re", "api /"}, {"a.test", "/RE/a%20b%3F?c=d", "api /a%20b%3F?c=d"}, {"a.test", "/rex", "root /rex"},
		{"a.test", "/va&b?c", "api /in/a&b?q=a%26b&c"}, {"a.test", "/v../x", "400"}, {"a.test", "/none", "503"},
		{"b.test", "/w", "wild /w"}, {"c.b.test", "/w", "rest /w"}, {"test", "/w", "rest /w"},
		{"b.test", "/any", "any /any"}, {"own.test", "/x", "own /x"},
		{"a.test", "/admin", "403"}, {"a.test", "//admin", "403"}, {"a.test", "/x/../admin/", "403"}, {"a.test", "/%61dmin", "403"},
		{"a.test", "/x/%2e%2e/admin", "403"}, {"a.test", "/admin/../x", "root /x"},
		{"denied", "/", "403"}, {"closed", "/", "503"}, {"moved", "/x", "301 https://b.test/"},
		{"rooted", "/", "302 /app"}, {"rooted", "/app", "api /app"}, {"secure", "/x?y", "308 https://secure/x?y"},
	} {
		r.expect("GET", c[0], c[1], "", c[2])
	}
}

func TestForwardedHeadersCannotBeForged(t *testing.T) {
	r := newRig(t)
	r.set(ingress("web", toWeb), service("web", r.backend(func(w http.ResponseWriter, request *http.Request) {
		w.Header()["Content-Type"] = nil
		_ = request.Write(w)
	})))
	request := r.request("GET", "a.test", "/", "")
	for _, name := range []string{"X-Forwarded-For", "X_Forwarded_For", "X-Forwarded-Prefix", "X-Real-IP", "Forwarded"} {
		request.Header.Set(name, "forged")
	}
	got, header := send(request)
	for _, want := range []string{"Host: a.test", "X-Forwarded-For: 127.0.0.1", "X-Real-Ip: 127.0.0.1", "X-Forwarded-Host: a.test", "X-Forwarded-Proto: http"} {
		if !strings.Contains(got, "\n"+want) || strings.Contains(got, "forged") {
			t.Fatalf("want %q and nothing forged in:\n%s", want, got)
		}
	}
	if guessed := header.Get("Content-Type"); guessed != "" {
		t.Errorf("the proxy guessed the type %q", guessed)
	}
}

func TestARequestDoesNotGoRound(t *testing.T) {
	r := newRig(t)
	r.set(ingress("web", toWeb), service("web", endpointAt(must.Get(net.ResolveTCPAddr("tcp", r.plain)))))
	r.expect("GET", "a.test", "/", "", "508")
	r.expect("POST", "a.test", "/", "body", "508")
}

func TestTheBackendAlwaysGetsAHost(t *testing.T) {
	r := newRig(t)
	r.set(ingress("web", toWeb), service("web", r.backend(func(w http.ResponseWriter, request *http.Request) { fmt.Fprint(w, "host=", request.Host) })))
	conn := must.Get(net.Dial("tcp", r.plain))
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	if got := string(must.Get(io.ReadAll(conn))); !strings.HasSuffix(got, "host="+r.plain) {
		t.Errorf("got %q", got)
	}
}

func TestBodyLimit(t *testing.T) {
	r := newRig(t)
	r.set(ingress("web", toWeb+`options {max_body_bytes: 4}`), service("web", r.named("web")))
	r.expect("POST", "", "/", "1234", "web / 1234")
	r.expect("POST", "", "/", "12345", "413")
	chunked := r.request("POST", "", "/", "12345")
	chunked.ContentLength = -1
	if got, _ := send(chunked); got != "413" {
		t.Errorf("a chunked body got %q", got)
	}
}

func TestCertificates(t *testing.T) {
	r := newRig(t)
	serials := map[string]string{}
	secret := func(name, hosts string) string {
		pair := must.Get(selfSigned())
		serials[must.Get(x509.ParseCertificate(pair.Certificate[0])).SerialNumber.String()] = name
		return fmt.Sprintf("certificates {hosts: [%s] chain: %q key: %q}", hosts, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))}))
	}
	r.set(ingress("1", `certificates {hosts: ["a.test", "bad"] chain: "rubbish"}`), ingress("2", secret("own", `"a.test"`)),
		ingress("3", secret("wild", `"*.test", "a.test"`)))
	for host, want := range map[string]string{"a.test": "own", "B.test": "wild", "c.b.test": "", "bad": ""} {
		conn := must.Get(tls.Dial("tcp", r.secure, &tls.Config{ServerName: host, InsecureSkipVerify: true, NextProtos: []string{"h2"}}))
		state := conn.ConnectionState()
		conn.Close()
		if got := serials[state.PeerCertificates[0].SerialNumber.String()]; got != want || state.NegotiatedProtocol != "h2" {
			t.Errorf("%s got the certificate %q and protocol %q, want %q", host, got, state.NegotiatedProtocol, want)
		}
	}
}

func TestWebSocketOutlastsItsEndpoint(t *testing.T) {
	r := newRig(t)
	r.set(ingress("web", toWeb))
	for _, url := range []string{"ws://" + r.plain, "wss://" + r.secure} {
		r.set(service("web", r.backend(websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }).ServeHTTP)))
		config := must.Get(websocket.NewConfig(url+"/", "http://a.test"))
		config.TlsConfig = &tls.Config{InsecureSkipVerify: true}
		conn := must.Get(websocket.DialConfig(config))
		<-r.set(service("web"))[0].Drained()
		var echo string
		if must.Get(0, websocket.Message.Send(conn, "hello")); websocket.Message.Receive(conn, &echo) != nil || echo != "hello" {
			t.Errorf("%s echoed %q", url, echo)
		}
		conn.Close()
	}
}

func TestStreamsAndTrailers(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		r, heard := newRig(t), make(chan struct{})
		r.set(ingress("web", fmt.Sprintf(`routes {match: MATCH_DEFAULT service: "web" http2: %v}`, http2)),
			service("web", r.backend(func(w http.ResponseWriter, request *http.Request) {
				w.WriteHeader(http.StatusEarlyHints)
				w.Header().Set("Trailer", "Outcome")
				fmt.Fprint(w, request.ProtoMajor)
				w.(http.Flusher).Flush()
				<-heard
				w.Header().Set("Outcome", "good")
			})))
		answer, first := must.Get(http.DefaultClient.Do(r.request("GET", "", "/", ""))), make([]byte, 1)
		must.Get(io.ReadFull(answer.Body, first))
		close(heard)
		must.Get(io.ReadAll(answer.Body))
		if (first[0] == '2') != http2 || answer.Trailer.Get("Outcome") != "good" {
			t.Errorf("http2 %v: the backend spoke HTTP/%s, with the trailer %v", http2, first, answer.Trailer)
		}
	}
}
