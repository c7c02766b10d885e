package containerspec

import (
	"fmt"
	"strings"
	"testing"

	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestCommandLine(t *testing.T) {
	image := &imagespec.ImageConfig{Entrypoint: []string{"entry"}, Cmd: []string{"cmd"}}
	for want, in := range map[string]Input{
		"entry cmd":    {Image: image},
		"entry args":   {Image: image, Args: []string{"args"}},
		"command":      {Image: image, Command: []string{"command"}},
		"command args": {Image: image, Command: []string{"command"}, Args: []string{"args"}},
		"cmd":          {Image: &imagespec.ImageConfig{Entrypoint: []string{""}, Cmd: []string{"cmd"}}},
	} {
		if got := strings.Join(commandLine(in), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCapabilities(t *testing.T) {
	type list = []corev1.Capability
	for want, changes := range map[string]corev1.Capabilities{
		"[CAP_A CAP_B] <nil>":        {},
		"[CAP_B CAP_C] <nil>":        {Add: list{"c"}, Drop: list{"CAP_A"}},
		"[CAP_C] <nil>":              {Add: list{"C"}, Drop: list{"all"}},
		"[CAP_A CAP_C] <nil>":        {Add: list{"ALL"}, Drop: list{"B"}},
		"[] <nil>":                   {Add: list{"ALL"}, Drop: list{"ALL"}},
		"[] capability D is unknown": {Add: list{"D"}},
	} {
		granted, err := capabilities([]string{"CAP_A", "CAP_B"}, []string{"CAP_A", "CAP_B", "CAP_C"}, &changes)
		if got := fmt.Sprint(granted, err); !strings.HasPrefix(got, want) {
			t.Errorf("%+v: got %s, want %s", changes, got, want)
		}
	}
}

func TestPodIsLimitedOnlyWhenEveryContainerIs(t *testing.T) {
	both := corev1.ResourceList{"cpu": resource.MustParse("250m"), "memory": resource.MustParse("1Mi")}
	cpu := corev1.ResourceList{"cpu": resource.MustParse("500m")}
	got := PodResources(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Resources: corev1.ResourceRequirements{Requests: both, Limits: both}},
		{Resources: corev1.ResourceRequirements{Requests: cpu, Limits: cpu}},
	}}})
	if *got.CPU.Shares != 768 || *got.CPU.Quota != 75_000 || got.Memory != nil {
		t.Errorf("shares %d, quota %d, memory %v", *got.CPU.Shares, *got.CPU.Quota, got.Memory)
	}
}
