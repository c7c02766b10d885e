package volumes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/binding"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
	"coracle/internal/localvolume"
)

type (
	claimType  = *corev1.PersistentVolumeClaim
	volumeType = *corev1.PersistentVolume
)

const retain = `spec: {persistentVolumeReclaimPolicy: Retain}`

var atOnce = *metav1.NewDeleteOptions(0)

func newCluster(t *testing.T) *plantest.Cluster {
	c := plantest.New(t, append(Controllers(), binding.Controller())...)
	c.Node("n1")
	c.Node("n2")
	plantest.Put[*storagev1.StorageClass](c, "standard", `{provisioner: coracle/local, volumeBindingMode: WaitForFirstConsumer}`)
	plantest.Put[*storagev1.StorageClass](c, "disks", `{provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`)
	return c
}

func addClaim(c *plantest.Cluster, name, class string, layers ...string) {
	plantest.Put[claimType](c, name, append([]string{`{metadata: {finalizers: [kubernetes.io/pvc-protection]}, status: {phase: Pending}}`,
		fmt.Sprintf(`spec: {storageClassName: %q, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}`, class)}, layers...)...)
}

func addVolume(c *plantest.Cluster, name, class, size string, layers ...string) {
	plantest.Put[volumeType](c, name, append([]string{`metadata: {finalizers: [kubernetes.io/pv-protection]}`,
		fmt.Sprintf(`spec: {storageClassName: %q, accessModes: [ReadWriteOnce], capacity: {storage: %s}, hostPath: {path: /data}}`, class, size)}, layers...)...)
}

func mounts(claim string) string {
	return `spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: ` + claim + `}}]}`
}

func only(node string) string {
	return `spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [` + node + `]}]}]}}}`
}

func state(c *plantest.Cluster, name string) string {
	c.Settle()
	claim := plantest.Get[claimType](c, name)
	return strings.TrimSpace(string(claim.Status.Phase) + " " + claim.Spec.VolumeName)
}

func nodeOf(c *plantest.Cluster, pod string) string {
	c.Settle()
	return plantest.Get[*corev1.Pod](c, pod).Spec.NodeName
}

// provisioned returns a cluster whose pod "app" has the claim "data" on n2.
func provisioned(t *testing.T) *plantest.Cluster {
	c := newCluster(t)
	addClaim(c, "data", "standard")
	plantest.Expect(t, "claim with no pod", state(c, "data"), "Pending")
	c.Pod("app", "", mounts("data"), `spec: {nodeSelector: {kubernetes.io/hostname: n2}}`)
	plantest.Expect(t, "claim", state(c, "data"), "Bound pvc-data")
	plantest.Expect(t, "node", nodeOf(c, "app"), "n2")
	// Admission would have added the protection.
	plantest.Put[volumeType](c, "pvc-data", `metadata: {finalizers: [coracle/local-volume, kubernetes.io/pv-protection]}`)
	return c
}

func release(c *plantest.Cluster) {
	plantest.Delete[claimType](c, "data", atOnce)
	plantest.Delete[*corev1.Pod](c, "app", atOnce)
}

func TestPodsFollowTheirFolder(t *testing.T) {
	c := provisioned(t)
	plantest.Expect(t, "folder", plantest.Get[volumeType](c, "pvc-data").Spec.Local.Path, "/volumes/pvc-data")
	c.Pod("second", "", mounts("data"))
	plantest.Expect(t, "node", nodeOf(c, "second"), "n2")

	plantest.Delete[*corev1.Node](c, "n2", atOnce)
	c.Pod("third", "", mounts("data"))
	plantest.Expect(t, "node once the folder's is gone", nodeOf(c, "third"), "")
	plantest.Expect(t, "claim", state(c, "data"), "Bound pvc-data")
}

func TestDeletionWaitsForThePodAndThenTheNode(t *testing.T) {
	c := provisioned(t)
	plantest.Delete[claimType](c, "data", atOnce)
	plantest.Expect(t, "claim in use", state(c, "data"), "Bound pvc-data")
	release(c)
	c.Settle()
	volume := plantest.Get[volumeType](c, "pvc-data")
	plantest.Expect(t, "deleted", volume.DeletionTimestamp != nil, true)
	plantest.Expect(t, "finalizers", volume.Finalizers, []string{localvolume.Finalizer})
	plantest.Delete[*corev1.Node](c, "n2", atOnce)
	c.Settle()
	plantest.Expect(t, "volumes", len(plantest.All[volumeType](c)), 0)
}

func TestARetainedFolderIsNeverDiscarded(t *testing.T) {
	for seed := range uint64(50) {
		c := provisioned(t)
		c.Random = rand.New(rand.NewPCG(seed, 0))
		plantest.Put[volumeType](c, "pvc-data", retain)
		c.Observe = func(_, _ view.Object) {
			if v := plantest.Get[volumeType](c, "pvc-data"); v != nil && v.DeletionTimestamp != nil && slices.Equal(v.Finalizers, []string{localvolume.Finalizer}) {
				t.Fatalf("seed %d: the node would remove the folder", seed)
			}
		}
		release(c)
		for range c.Random.IntN(12) {
			c.Step()
		}
		plantest.Delete[volumeType](c, "pvc-data", atOnce)
		c.Settle()
		plantest.Expect(t, "volumes", len(plantest.All[volumeType](c)), 0)
	}
}

func TestARetainedVolumeCanBeClaimedAgain(t *testing.T) {
	c := provisioned(t)
	plantest.Put[volumeType](c, "pvc-data", retain)
	release(c)
	c.Settle()
	addClaim(c, "data", "standard", `{metadata: {uid: again}, spec: {volumeName: pvc-data}}`)
	plantest.Expect(t, "a namesake", state(c, "data"), "Pending pvc-data")
	plantest.Expect(t, "phase", plantest.Get[volumeType](c, "pvc-data").Status.Phase, corev1.VolumeReleased)
	plantest.Put[volumeType](c, "pvc-data", `spec: {claimRef: null}`)
	plantest.Expect(t, "once freed", state(c, "data"), "Bound pvc-data")
}

func TestALostVolumeIsNotReplaced(t *testing.T) {
	c := provisioned(t)
	plantest.Delete[volumeType](c, "pvc-data", atOnce)
	plantest.Expect(t, "while protected", state(c, "data"), "Bound pvc-data")
	plantest.Put[volumeType](c, "pvc-data", `metadata: {finalizers: null}`)
	plantest.Expect(t, "claim", state(c, "data"), "Lost pvc-data")
	plantest.Expect(t, "volumes", len(plantest.All[volumeType](c)), 0)
}

func TestAVolumeIsUsedOnceAPodHasRunWithIt(t *testing.T) {
	c := provisioned(t)
	used := func() string {
		c.Settle()
		return plantest.Get[volumeType](c, "pvc-data").Annotations[localvolume.UsedAnnotation]
	}
	const mount = `spec: {containers: [{name: main, image: app, volumeMounts: [{name: data, mountPath: /data}]}]}`
	c.Pod("unmounted", "n2", mounts("data"), plantest.Running)
	c.Pod("rejected", "n2", mounts("data"), mount, `status: {phase: Failed}`)
	plantest.Expect(t, "before", used(), "")
	c.Pod("writer", "n2", mounts("data"), mount, plantest.Running)
	plantest.Expect(t, "after", used(), "true")
}

func TestAClaimGrows(t *testing.T) {
	c := provisioned(t)
	plantest.Put[claimType](c, "data", `spec: {resources: {requests: {storage: 5Gi}}}`)
	c.Settle()
	plantest.Expect(t, "capacity", plantest.Get[claimType](c, "data").Status.Capacity.Storage().String(), "5Gi")
}

func TestTheSmallestSuitableVolumeIsTaken(t *testing.T) {
	c := newCluster(t)
	addVolume(c, "tiny", "", "1Gi")
	addVolume(c, "read-only", "", "2Gi", `spec: {accessModes: [ReadOnlyMany]}`)
	addVolume(c, "promised", "", "2Gi", `spec: {claimRef: {namespace: default, name: other}}`)
	addVolume(c, "fair", "", "3Gi")
	addVolume(c, "huge", "", "9Gi")
	c.Settle()
	addClaim(c, "data", "")
	plantest.Expect(t, "claim", state(c, "data"), "Bound fair")
	addClaim(c, "other", "")
	plantest.Expect(t, "the claim with a promise", state(c, "other"), "Bound promised")
}

func TestClaimsThatRaceNeverShareAVolume(t *testing.T) {
	for seed := range uint64(50) {
		c := newCluster(t)
		c.Random = rand.New(rand.NewPCG(seed, 0))
		class := []string{"", "disks"}[seed%2]
		for i := range 5 {
			if i < 4 {
				addVolume(c, fmt.Sprint("on-n", 1+i%2, "-", i), class, "2Gi", only(fmt.Sprint("n", 1+i%2)))
			}
			addClaim(c, fmt.Sprint("c", i), class)
			c.Pod(fmt.Sprint("c", i), "", mounts(fmt.Sprint("c", i)))
		}
		c.Settle()
		taken := map[string]bool{}
		for _, claim := range plantest.All[claimType](c) {
			if volume, node := claim.Spec.VolumeName, nodeOf(c, claim.Name); volume != "" {
				if taken[volume] || !strings.HasPrefix(volume, "on-"+node+"-") {
					t.Fatalf("seed %d: %s has %s and runs on %q", seed, claim.Name, volume, node)
				}
				taken[volume] = true
			}
		}
		plantest.Expect(t, "volumes taken", len(taken), 4)
	}
}

func TestOtherWaysToAVolume(t *testing.T) {
	c := newCluster(t)
	addClaim(c, "direct", "standard")
	c.Pod("placed", "n2", mounts("direct"))
	plantest.Expect(t, "a pod that names its node", state(c, "direct"), "Bound pvc-direct")
	plantest.Expect(t, "its folder", plantest.Get[volumeType](c, "pvc-direct").Annotations[localvolume.NodeAnnotation], "n2")

	plantest.Put[*storagev1.StorageClass](c, "eager", `{provisioner: coracle/local, reclaimPolicy: Retain}`)
	addClaim(c, "eager", "eager")
	plantest.Expect(t, "a class that binds at once", state(c, "eager"), "Bound pvc-eager")
	plantest.Expect(t, "its finalizers", plantest.Get[volumeType](c, "pvc-eager").Finalizers, nil)

	c.Pod("job", "", `spec: {volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: `+
		`{storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}`)
	plantest.Expect(t, "a pod with an ephemeral volume", nodeOf(c, "job"), "n1")
	plantest.Expect(t, "its claim's owner", plantest.Get[claimType](c, "job-scratch").OwnerReferences[0].Name, "job")
}

func TestPodsSayWhichClaimHoldsThemUp(t *testing.T) {
	c := newCluster(t)
	addClaim(c, "classless", "")
	addClaim(c, "diskless", "disks")
	addClaim(c, "exclusive", "standard", `spec: {accessModes: [ReadWriteOncePod]}`)
	c.Pod("holder", "", mounts("exclusive"))
	c.Settle()
	for claim, want := range map[string]string{
		"missing":   `persistentvolumeclaim "missing" not found`,
		"classless": "pod has unbound immediate PersistentVolumeClaims",
		"diskless":  "2 node(s) didn't find available persistent volumes to bind",
		"exclusive": "ReadWriteOncePod access mode already in-use",
	} {
		c.Pod(claim, "", mounts(claim))
		c.Settle()
		if got := podstate.Condition(plantest.Get[*corev1.Pod](c, claim), corev1.PodScheduled).Message; !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", claim, got, want)
		}
	}
}
