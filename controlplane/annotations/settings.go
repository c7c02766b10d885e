// Package annotations reads and checks the annotations by which a workload asks
// for what Kubernetes lacks, and those in which controllers keep their place.
// The readers take an object that has passed Check; without the annotation they say no.
package annotations

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The settings, which users put on a workload.
const (
	SettingPrefix      = "coracle/"
	FailoverKey        = SettingPrefix + "failover"
	CanaryKey          = SettingPrefix + "canary"
	RollbackKey        = SettingPrefix + "rollback"
	RestartOnChangeKey = SettingPrefix + "restart-on-change"
	PinImagesKey       = SettingPrefix + "pin-images"
)

const (
	fence, fenceNewVolume = "fence", "fence,new-volume"
	maxSteps              = 20
	longestWait           = 7 * 24 * time.Hour
)

// Failover reports whether a workload asks for the fence, and whether a pod of
// it may then leave its local volume behind for an empty one.
func Failover(workload metav1.Object) (fenced, newVolume bool) {
	value := workload.GetAnnotations()[FailoverKey]
	return value == fence || value == fenceNewVolume, value == fenceNewVolume
}

// RollsBack reports whether a failing rollout is undone.
func RollsBack(workload metav1.Object) bool { return workload.GetAnnotations()[RollbackKey] == "auto" }

// RestartsOnChange reports whether a change to a ConfigMap or Secret starts a rollout.
func RestartsOnChange(workload metav1.Object) bool {
	return workload.GetAnnotations()[RestartOnChangeKey] == "true"
}

// PinsImages reports whether each revision keeps to the digests that it first ran.
func PinsImages(workload metav1.Object) bool {
	return workload.GetAnnotations()[PinImagesKey] == "true"
}

// Step is one step of a canary. Exactly one of its fields is set.
type Step struct {
	Percent int
	Wait    time.Duration
	Pause   bool
}

// Canary returns a workload's steps, of which the first is a share.
func Canary(workload metav1.Object) []Step {
	text, set := workload.GetAnnotations()[CanaryKey]
	if !set {
		return nil
	}
	steps, _ := parseSteps(text)
	return steps
}

func parseSteps(text string) ([]Step, error) {
	if strings.Count(text, ",") >= maxSteps {
		return nil, fmt.Errorf("there are more than %d steps", maxSteps)
	}
	var steps []Step
	share := 0
	for word := range strings.SplitSeq(text, ",") {
		step, err := parseStep(strings.TrimSpace(word))
		switch {
		case err != nil:
			return nil, err
		case share == 100:
			return nil, errors.New("no step can follow 100%")
		case share == 0 && step.Percent == 0:
			return nil, errors.New("the first step is not a share")
		case step.Pause && steps[len(steps)-1].Pause:
			return nil, errors.New("one pause follows another")
		case step.Percent != 0 && step.Percent <= share:
			return nil, fmt.Errorf("%d%% is no more than the share before it", step.Percent)
		}
		steps, share = append(steps, step), max(share, step.Percent)
	}
	return steps, nil
}

func parseStep(word string) (Step, error) {
	if word == "pause" {
		return Step{Pause: true}, nil
	}
	if digits, isShare := strings.CutSuffix(word, "%"); isShare {
		if percent, err := strconv.Atoi(digits); err == nil && percent >= 1 && percent <= 100 {
			return Step{Percent: percent}, nil
		}
	} else if wait, err := time.ParseDuration(word); err == nil && wait > 0 && wait <= longestWait {
		return Step{Wait: wait}, nil
	}
	return Step{}, fmt.Errorf("%q is not a share from 1%% to 100%%, a wait of up to 168h, or pause", word)
}
