package table

import (
	networkingv1 "k8s.io/api/networking/v1"

	"coracle/controlplane/ingress"
	"coracle/controlplane/view"
	"coracle/proto"
)

func ingressRows(r *view.Reader, subject view.Key) rows {
	object := view.Get[*networkingv1.Ingress](r, subject.Namespace, subject.Name)
	if object == nil || !ingress.Ours(r, object) {
		return nil
	}
	return rows{subject.String(): &proto.Entry{Value: &proto.Entry_Ingress{Ingress: ingress.Row(r, object)}}}
}
