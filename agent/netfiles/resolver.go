package netfiles

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// What C libraries read of a resolv.conf.
const (
	maxNameservers = 3
	maxSearches    = 32
)

// Resolver is the content of a resolv.conf.
type Resolver struct{ Nameservers, Searches, Options []string }

// ResolverFor applies the pod's dnsPolicy and dnsConfig. The warnings say what did not fit.
func ResolverFor(pod *corev1.Pod, cluster, host Resolver) (r Resolver, warnings []string) {
	switch policy := pod.Spec.DNSPolicy; {
	case policy == corev1.DNSNone:
	case policy == corev1.DNSDefault, pod.Spec.HostNetwork && policy != corev1.DNSClusterFirstWithHostNet:
		r = host
	default:
		r = Resolver{cluster.Nameservers, union(cluster.Searches, host.Searches), []string{"ndots:5"}}
		// The cluster's spare nameserver gives way to the pod's own.
		if config := pod.Spec.DNSConfig; config != nil && len(r.Nameservers) > 1 && len(union(r.Nameservers, config.Nameservers)) > maxNameservers {
			r.Nameservers = r.Nameservers[:1]
		}
	}
	if config := pod.Spec.DNSConfig; config != nil {
		r = Resolver{union(r.Nameservers, config.Nameservers), union(r.Searches, config.Searches), override(r.Options, config.Options)}
	}
	if len(r.Nameservers) > maxNameservers {
		r.Nameservers = r.Nameservers[:maxNameservers]
		warnings = append(warnings, "Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver line is: "+strings.Join(r.Nameservers, " "))
	}
	if len(r.Searches) > maxSearches {
		r.Searches = r.Searches[:maxSearches]
		warnings = append(warnings, "Search Line limits were exceeded, some search paths have been omitted, the applied search line is: "+strings.Join(r.Searches, " "))
	}
	return r, warnings
}

func union(first, second []string) (all []string) {
	for _, word := range slices.Concat(first, second) {
		if !slices.Contains(all, word) {
			all = append(all, word)
		}
	}
	return all
}

func override(options []string, given []corev1.PodDNSConfigOption) []string {
	options = slices.Clone(options)
	for _, option := range given {
		options = slices.DeleteFunc(options, func(old string) bool { return strings.HasPrefix(old+":", option.Name+":") })
		if option.Value != nil && *option.Value != "" {
			option.Name += ":" + *option.Value
		}
		options = append(options, option.Name)
	}
	return options
}

// String returns the file's text.
func (r Resolver) String() string {
	var text strings.Builder
	if len(r.Searches) > 0 {
		text.WriteString(line(" ", "search", r.Searches...))
	}
	for _, server := range r.Nameservers {
		text.WriteString(line(" ", "nameserver", server))
	}
	if len(r.Options) > 0 {
		text.WriteString(line(" ", "options", r.Options...))
	}
	return text.String()
}
