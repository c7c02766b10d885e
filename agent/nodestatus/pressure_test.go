package nodestatus

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEachShortageHasItsOwnCondition(t *testing.T) {
	for want, left := range map[corev1.NodeConditionType]headroom{
		"":                        {1 << 30, 1 << 30, 1000},
		corev1.NodeMemoryPressure: {1 << 20, 1 << 30, 1000},
		corev1.NodeDiskPressure:   {1 << 30, 1 << 20, 1000},
		corev1.NodePIDPressure:    {1 << 30, 1 << 30, 10},
	} {
		for _, condition := range left.conditions() {
			if (condition.Status == corev1.ConditionTrue) != (condition.Type == want) {
				t.Errorf("%+v gives %s=%s", left, condition.Type, condition.Status)
			}
		}
	}
}

func TestAnUnchangedMachineIsReportedOnce(t *testing.T) {
	reports := 0
	reporter := NewReporter(&corev1.Node{}, func(*corev1.Node) { reports++ })
	for range 2 {
		if err := reporter.Pressure(t.TempDir()); err != nil {
			t.Fatal(err)
		}
	}
	if reports != 4 {
		t.Errorf("%d reports, want the node and its three conditions", reports)
	}
}
