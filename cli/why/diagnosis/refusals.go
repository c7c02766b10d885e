package diagnosis

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	overQuota      = regexp.MustCompile(`exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: \S+`)
	unspecified    = regexp.MustCompile(`(requests|limits)\.(cpu|memory)|(?:specify |; )(cpu|memory) for`)
	absentAccount  = regexp.MustCompile(`serviceaccount "([^"]+)" not found`)
	refusalPreface = regexp.MustCompile(`^.*? is forbidden: |^Error creating: `)
)

// refused reads why the API will not let a controller create the pods that it lacks.
func (e *exam) refused(controller Object, message string, lacking int) []Finding {
	workload := e.workload(controller)
	f := Finding{Reason: "PodsRefused", Problem: "cannot create its pods", Cause: refusalPreface.ReplaceAllString(message, ""), Fix: e.edit(workload)}
	if match := overQuota.FindStringSubmatch(message); match != nil {
		hard, used := tree{}, quantities(match[3])
		for name, request := range quantities(match[2]) {
			request.Mul(int64(lacking))
			request.Add(used[name])
			hard[name] = request.String()
		}
		f.Reason, f.root = "Quota", workload.GetNamespace()+" quota "+match[1]
		f.Fix = e.kubectl(workload.GetNamespace(), "patch", "resourcequota/"+match[1], "-p", encode(nest(hard, "spec", "hard")))
	} else if strings.Contains(message, "must specify") {
		f.Reason, f.Fix = "Quota", e.change(workload, "set resources", modestResources(message)...)
	} else if match := absentAccount.FindStringSubmatch(message); match != nil {
		f.Cause, f.Fix = fmt.Sprintf("ServiceAccount %s does not exist", match[1]), e.kubectl(workload.GetNamespace(), "create", "serviceaccount", match[1])
	} else if strings.Contains(message, "violates PodSecurity") {
		f.Details = []string{"or lift the namespace's rule: " + e.kubectl("", "label", "namespace", workload.GetNamespace(), "pod-security.kubernetes.io/enforce-")}
	} else if strings.Contains(message, "failed calling webhook") {
		f.Details = []string{"start the webhook's server, or delete its configuration"}
		f.Fix = e.kubectl("", "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations")
	}
	return about(workload, f)
}

// quantities reads "cpu=1,pods=2".
func quantities(list string) map[string]resource.Quantity {
	parsed := map[string]resource.Quantity{}
	for item := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(item, "=")
		if quantity, err := resource.ParseQuantity(value); err == nil {
			parsed[name] = quantity
		}
	}
	return parsed
}

var modest = map[string]string{"cpu": "cpu=100m", "memory": "memory=128Mi"}

// modestResources returns the flags that set what a quota says must be specified.
func modestResources(message string) (flags []string) {
	values := map[string][]string{}
	for _, match := range unspecified.FindAllStringSubmatch(message, -1) {
		flag := cmp.Or(match[1], "requests")
		values[flag] = append(values[flag], modest[match[2]+match[3]])
	}
	for flag, list := range values {
		flags = append(flags, "--"+flag+"="+strings.Join(distinct(list), ","))
	}
	return distinct(flags)
}
