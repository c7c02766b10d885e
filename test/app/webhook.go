package main

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"

	"k8s.io/client-go/util/cert"
)

var webhookName = flag.String("webhook", "", "serve admission webhooks on port 8443, with a new certificate for this name")

type review struct {
	Request struct {
		UID, Operation, SubResource, Name string
		Resource                          struct{ Resource string }
		UserInfo                          struct{ Username string }
		DryRun                            bool
	}
}

func serveWebhooks() {
	certificate, key, err := cert.GenerateSelfSignedCertKey(*webhookName, nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	listener := must(tls.Listen("tcp", ":8443", &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(certificate, key))}}))
	log.Printf("caBundle %s", base64.StdEncoding.EncodeToString(certificate))
	log.Fatal(http.Serve(listener, http.HandlerFunc(answerReview)))
}

func answerReview(w http.ResponseWriter, r *http.Request) {
	var asked review
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := asked.Request
	summary := fmt.Sprintf("%s %s/%s %s dryRun=%t", request.Operation, request.Resource.Resource, request.SubResource, request.Name, request.DryRun)
	log.Print(r.URL.Path, " ", summary)
	response := map[string]any{"uid": request.UID, "allowed": r.URL.Path != "/deny"}
	switch r.URL.Path {
	case "/deny":
		response["status"] = map[string]string{"message": summary}
	case "/warn":
		response["warnings"] = []string{summary}
	case "/mutate":
		response["patchType"], response["patch"] = "JSONPatch", must(json.Marshal([]map[string]any{
			{"op": "add", "path": "/metadata/annotations", "value": map[string]string{"sender": request.UserInfo.Username}},
		}))
	case "/hang":
		<-r.Context().Done()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
