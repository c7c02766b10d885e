// Package allocation gives Services their cluster IPs and node ports. It keeps no
// record: what is taken is what the stored Services hold, so nothing can leak, and
// a dry run or a failed write reserves nothing. Callers must store one Service at a time.
package allocation

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"coracle/controlplane/view"
)

// The range of node ports.
const (
	FirstNodePort = 30000
	LastNodePort  = 32767
)

// The places in the Service range of the two addresses that are never handed out.
const (
	apiOffset = 1
	dnsOffset = 10
)

// byClaim finds the Services that hold an address or a node port.
var byClaim = view.NewIndex(claimsOf)

func claimsOf(service *corev1.Service) []string {
	claims := []string{service.Spec.ClusterIP, portClaim(service.Spec.HealthCheckNodePort)}
	for _, port := range service.Spec.Ports {
		claims = append(claims, portClaim(port.NodePort))
	}
	return claims
}

func portClaim(port int32) string { return strconv.Itoa(int(port)) }

// Range is the cluster's range of Service addresses.
type Range struct{ prefix netip.Prefix }

// NewRange accepts an IPv4 network of a workable size.
func NewRange(prefix netip.Prefix) (Range, error) {
	if !prefix.Addr().Is4() || prefix.Bits() < 12 || prefix.Bits() > 28 || prefix != prefix.Masked() {
		return Range{}, fmt.Errorf("the Service range %s must be an IPv4 network from /12 to /28, such as 10.96.0.0/16", prefix)
	}
	return Range{prefix}, nil
}

// API returns the address of the `kubernetes` Service.
func (r Range) API() netip.Addr { return r.at(apiOffset) }

func (r Range) at(offset int) netip.Addr {
	bytes := r.prefix.Addr().As4()
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])+uint32(offset))
	return netip.AddrFrom4(bytes)
}

// lastOffset is that of the address before the broadcast address.
func (r Range) lastOffset() int { return 1<<(32-r.prefix.Bits()) - 2 }

// Assign completes a Service in place. It keeps what old, nil on creation, holds and
// the sender left out, checks what the sender asked for, and picks the rest from what
// other Services leave free. Values that are malformed are left to validation.
func (r Range) Assign(service, old *corev1.Service, stored *view.Reader, unstored ...*corev1.Service) field.ErrorList {
	if old != nil {
		keepClusterIP(service, old)
		keepNodePorts(service, old)
	}
	taken := func(claim string) bool {
		return slices.ContainsFunc(append(byClaim.Find(stored, claim), unstored...), func(other *corev1.Service) bool {
			return view.KeyOf(other) != view.KeyOf(service) && slices.Contains(claimsOf(other), claim)
		})
	}
	if err := r.assignClusterIP(service, old, taken); err != nil {
		return field.ErrorList{err}
	}
	return assignNodePorts(&service.Spec, func(port int32) bool { return taken(portClaim(port)) })
}

func keepClusterIP(service, old *corev1.Service) {
	spec := &service.Spec
	if spec.Type == corev1.ServiceTypeExternalName {
		return
	}
	if spec.ClusterIP == "" {
		spec.ClusterIP = old.Spec.ClusterIP
	}
	if len(spec.ClusterIPs) == 0 && spec.ClusterIP == old.Spec.ClusterIP {
		spec.ClusterIPs = append(spec.ClusterIPs, old.Spec.ClusterIPs...)
	}
}

func (r Range) assignClusterIP(service, old *corev1.Service, taken func(string) bool) *field.Error {
	spec, path := &service.Spec, field.NewPath("spec", "clusterIPs")
	if spec.Type == corev1.ServiceTypeExternalName || old != nil && old.Spec.ClusterIP != "" {
		return nil
	}
	if spec.ClusterIP == "" && len(spec.ClusterIPs) == 0 {
		offset, found := pickFree(1, r.lastOffset(), func(offset int) bool {
			return offset != apiOffset && offset != dnsOffset && !taken(r.at(offset).String())
		})
		if !found {
			return field.Forbidden(path, fmt.Sprintf("every address of %s is in use; delete a Service first", r.prefix))
		}
		spec.ClusterIP = r.at(offset).String()
		spec.ClusterIPs = []string{spec.ClusterIP}
		return nil
	}
	asked, err := netip.ParseAddr(spec.ClusterIP)
	if err != nil {
		return nil
	}
	if reason := r.refusal(service, asked, taken); reason != "" {
		return field.Invalid(path, []string{spec.ClusterIP}, fmt.Sprintf("failed to allocate IP %s: %s", asked, reason))
	}
	return nil
}

func (r Range) refusal(service *corev1.Service, asked netip.Addr, taken func(string) bool) string {
	isAPI := service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes"
	switch {
	case asked.Less(r.at(1)) || r.at(r.lastOffset()).Less(asked):
		return fmt.Sprintf("the provided IP (%s) is not in the valid range. The range of valid IPs is %s", asked, r.prefix)
	case asked == r.at(dnsOffset):
		return "provided IP is already allocated to the cluster's DNS"
	case taken(asked.String()) || asked == r.API() && !isAPI:
		return "provided IP is already allocated"
	}
	return ""
}

// pickFree returns a random free number from first to last. The lowest, which people
// pick by hand, go last: a 32nd of the range, but from 16 to 256 numbers.
func pickFree(first, last int, free func(int) bool) (int, bool) {
	split := min(first+min(max((last-first+1)/32, 16), 256), last)
	for _, band := range [][2]int{{split, last + 1}, {first, split}} {
		size := band[1] - band[0]
		start := rand.IntN(size)
		for i := range size {
			if candidate := band[0] + (start+i)%size; free(candidate) {
				return candidate, true
			}
		}
	}
	return 0, false
}
