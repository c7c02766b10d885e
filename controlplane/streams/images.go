package streams

import (
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"coracle/controlplane/clustercheck"
	"coracle/internal/preflight"
)

const maxArchiveGiB = 64

// Extensions serves the paths under /coracle/.
func (h *Handlers) Extensions() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /coracle/v1/images", h.importImages)
	mux.HandleFunc("POST "+preflight.ClusterPath, func(w http.ResponseWriter, r *http.Request) { clustercheck.Serve(h.Gateway, w, r) })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, apierrors.NewGenericServerResponse(http.StatusNotFound, r.Method, corev1.Resource(""), "", "", 0, false))
	})
	return mux
}

func (h *Handlers) importImages(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > maxArchiveGiB<<30 {
		refuse(w, r, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("an image archive may hold %d GiB; save fewer images in each", maxArchiveGiB)))
		return
	}
	imported, err := h.Gateway.Import(r.Context(), http.MaxBytesReader(w, r.Body, maxArchiveGiB<<30))
	if err != nil {
		refuse(w, r, apierrors.NewBadRequest(err.Error()))
		return
	}
	responsewriters.WriteRawJSON(http.StatusOK, imported, w)
}
