package validation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

func (k containerChecker) probesAndHooks(p place, c *corev1.Container) {
	ifSet(p.at("livenessProbe"), c.LivenessProbe, killingProbe)
	ifSet(p.at("startupProbe"), c.StartupProbe, killingProbe)
	ifSet(p.at("readinessProbe"), c.ReadinessProbe, func(p place, readiness *corev1.Probe) {
		probe(p, readiness)
		if grace := readiness.TerminationGracePeriodSeconds; grace != nil {
			p.at("terminationGracePeriodSeconds").invalid(*grace, "must not be set for readinessProbes")
		}
	})
	if c.Lifecycle != nil {
		ifSet(p.at("lifecycle", "postStart"), c.Lifecycle.PostStart, k.hook)
		ifSet(p.at("lifecycle", "preStop"), c.Lifecycle.PreStop, k.hook)
	}
}

func noProbesOrHooks(p place, c *corev1.Container, why string) {
	p.at("lifecycle").forbiddenIf(c.Lifecycle != nil, why)
	p.at("livenessProbe").forbiddenIf(c.LivenessProbe != nil, why)
	p.at("readinessProbe").forbiddenIf(c.ReadinessProbe != nil, why)
	p.at("startupProbe").forbiddenIf(c.StartupProbe != nil, why)
}

func killingProbe(p place, killing *corev1.Probe) {
	probe(p, killing)
	p.at("successThreshold").invalidIf(killing.SuccessThreshold != 1, killing.SuccessThreshold, "must be 1")
	between(p.at("terminationGracePeriodSeconds"), killing.TerminationGracePeriodSeconds, 1, MaxSeconds)
}

func probe(p place, probe *corev1.Probe) {
	p.exactlyOne("handler type", probe.Exec != nil, probe.HTTPGet != nil, probe.TCPSocket != nil, probe.GRPC != nil)
	actions(p, probe.Exec, probe.HTTPGet, probe.TCPSocket)
	if probe.GRPC != nil {
		p.at("grpc", "port").port(probe.GRPC.Port)
	}
	atLeast(p.at("initialDelaySeconds"), &probe.InitialDelaySeconds, 0)
	atLeast(p.at("timeoutSeconds"), &probe.TimeoutSeconds, 0)
	atLeast(p.at("periodSeconds"), &probe.PeriodSeconds, 0)
	atLeast(p.at("successThreshold"), &probe.SuccessThreshold, 0)
	atLeast(p.at("failureThreshold"), &probe.FailureThreshold, 0)
}

func (k containerChecker) hook(p place, hook *corev1.LifecycleHandler) {
	p.exactlyOne("handler type", hook.Exec != nil, hook.HTTPGet != nil, hook.TCPSocket != nil, hook.Sleep != nil)
	actions(p, hook.Exec, hook.HTTPGet, hook.TCPSocket)
	if grace := ptr.Deref(k.spec.TerminationGracePeriodSeconds, 0); hook.Sleep != nil && (hook.Sleep.Seconds < 0 || hook.Sleep.Seconds > grace) {
		p.at("sleep").invalid(hook.Sleep.Seconds, fmt.Sprintf("must be non-negative and less than terminationGracePeriodSeconds (%d)", grace))
	}
}

func actions(p place, exec *corev1.ExecAction, get *corev1.HTTPGetAction, socket *corev1.TCPSocketAction) {
	if exec != nil {
		p.at("exec", "command").requiredIf(len(exec.Command) == 0, "")
	}
	if get != nil {
		portOrName(p.at("httpGet", "port"), get.Port)
		oneOf(p.at("httpGet", "scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range get.HTTPHeaders {
			p.at("httpGet", "httpHeaders").is(header.Name, forms.IsHTTPHeaderName)
		}
	}
	if socket != nil {
		portOrName(p.at("tcpSocket", "port"), socket.Port)
	}
}

func portOrName(p place, port intstr.IntOrString) {
	if port.Type == intstr.String {
		p.is(port.StrVal, forms.IsValidPortName)
	} else {
		p.port(port.IntVal)
	}
}
