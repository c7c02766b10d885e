package aggregation

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"math/big"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	proxyName = "front-proxy-client"
	// Extension servers read whom to trust from this ConfigMap, and charts bind them to this Role.
	trustName, readerName = "extension-apiserver-authentication", "extension-apiserver-authentication-reader"
)

// deriveIdentity returns the certificate by which extension servers know the proxy. It is its own
// authority, so it opens nothing else, and no other certificate passes for it. Ed25519 signs without
// randomness, so every server, also after a restore, makes the same one and none has to store it.
func deriveIdentity(secret *ecdsa.PrivateKey) (tls.Certificate, error) {
	material, err := secret.Bytes()
	if err != nil {
		return tls.Certificate{}, err
	}
	seed, err := hkdf.Key(sha256.New, material, nil, "coracle "+proxyName, ed25519.SeedSize)
	if err != nil {
		return tls.Certificate{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: proxyName},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Controller publishes how extension servers recognise the proxy and the cluster's users.
func (s *Services) Controller() plan.Controller {
	return plan.Controller{Name: "cluster-authentication-trust", Plan: func(pass plan.Pass) (p plan.Plan) {
		identity, err := s.identity()
		if err != nil { // each APIService's condition tells of it
			return p
		}
		trust := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: trustName}, Data: map[string]string{
			"client-ca-file":                     string(s.CACertificate),
			"requestheader-client-ca-file":       string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: identity.Certificate[0]})),
			"requestheader-allowed-names":        `["` + proxyName + `"]`,
			"requestheader-username-headers":     `["X-Remote-User"]`,
			"requestheader-uid-headers":          `["X-Remote-Uid"]`,
			"requestheader-group-headers":        `["X-Remote-Group"]`,
			"requestheader-extra-headers-prefix": `["X-Remote-Extra-"]`,
		}}
		if stored := view.Get[*corev1.ConfigMap](pass.View, trust.Namespace, trustName); stored == nil {
			p.Do(plan.Create, trust)
		} else if !maps.Equal(stored.Data, trust.Data) {
			stored.DeepCopy().ObjectMeta.DeepCopyInto(&trust.ObjectMeta)
			p.Do(plan.Update, trust)
		}
		if view.Get[*rbacv1.Role](pass.View, trust.Namespace, readerName) == nil {
			p.Do(plan.Create, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: trust.Namespace, Name: readerName}, Rules: []rbacv1.PolicyRule{
				{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{trustName}},
			}})
		}
		return p
	}}
}
