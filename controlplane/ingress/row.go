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
	row.Certificates = certificatesOf(r, ingress)
	return row
}

// certificatesOf lists each Secret once, however many entries name it.
func certificatesOf(r *view.Reader, ingress *networkingv1.Ingress) (certificates []*proto.IngressCertificate) {
	bySecret := map[string]*proto.IngressCertificate{}
	for _, tls := range ingress.Spec.TLS {
		certificate := bySecret[tls.SecretName]
		if certificate == nil {
			certificate = &proto.IngressCertificate{}
			if secret := view.Get[*corev1.Secret](r, ingress.Namespace, tls.SecretName); secret != nil {
				certificate.Chain, certificate.Key = KeyPair(secret)
			}
			bySecret[tls.SecretName], certificates = certificate, append(certificates, certificate)
		}
		if certificate.Hosts = append(certificate.Hosts, tls.Hosts...); len(tls.Hosts) == 0 {
			certificate.Hosts = append(certificate.Hosts, "")
			for _, rule := range ingress.Spec.Rules {
				certificate.Hosts = append(certificate.Hosts, rule.Host)
			}
		}
	}
	return certificates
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
