package ingress

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
	"coracle/proto"
)

// Row is what nodes are sent of an Ingress. Of its Secrets, that is the certificate and the key.
func Row(r *view.Reader, ingress *networkingv1.Ingress) *proto.Ingress {
	reading := Read(ingress)
	row := &proto.Ingress{Name: nameOf(ingress), CreatedUnix: ingress.CreationTimestamp.Unix(), Options: reading.IngressOptions}
	for _, route := range reading.Routes {
		if service := view.Get[*corev1.Service](r, ingress.Namespace, route.ServiceName); service != nil && reading.protocol == "" {
			route.takeProtocol(route.PortIn(service))
		}
		row.Routes = append(row.Routes, route.IngressRoute)
	}
	for _, tls := range ingress.Spec.TLS {
		certificate := &proto.IngressCertificate{Hosts: tls.Hosts}
		if len(tls.Hosts) == 0 {
			certificate.Hosts = []string{""}
			for _, rule := range ingress.Spec.Rules {
				certificate.Hosts = append(certificate.Hosts, rule.Host)
			}
		}
		if secret := view.Get[*corev1.Secret](r, ingress.Namespace, tls.SecretName); secret != nil {
			certificate.Chain, certificate.Key = KeyPair(secret)
		}
		row.Certificates = append(row.Certificates, certificate)
	}
	return row
}

func (route Route) takeProtocol(port *corev1.ServicePort) {
	if port == nil {
		return
	}
	switch ptr.Deref(port.AppProtocol, "") {
	case "https", "kubernetes.io/wss":
		route.Tls = true
	case "grpc", "kubernetes.io/h2c":
		route.Http2 = true
	}
}

// KeyPair returns a TLS Secret's PEM, without the byte order mark that would hide a file's first block.
func KeyPair(secret *corev1.Secret) (chain, key []byte) {
	mark := []byte("\ufeff")
	return bytes.TrimPrefix(secret.Data[corev1.TLSCertKey], mark), bytes.TrimPrefix(secret.Data[corev1.TLSPrivateKeyKey], mark)
}
