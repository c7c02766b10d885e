package revision

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// Name returns the name and the hash for a workload's revision with this
// template. Another count of collisions gives others.
func Name(workload string, template *corev1.PodTemplateSpec, collisions *int32) (name, hash string) {
	digest := fnv.New32a()
	fmt.Fprintf(digest, "%s%d", encode(template), ptr.Deref(collisions, 0))
	hash = rand.SafeEncodeString(strconv.FormatUint(uint64(digest.Sum32()), 10))
	room := validation.DNS1123SubdomainMaxLength - len(hash) - 1
	return strings.TrimRight(workload[:min(len(workload), room)], ".") + "-" + hash, hash
}

// WithoutHash returns a ReplicaSet's template as its Deployment has it.
func WithoutHash(template corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return &template
}

func encode(value any) []byte {
	encoded, _ := json.Marshal(value) // API types always encode
	return encoded
}
