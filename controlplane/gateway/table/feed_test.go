package table_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/gateway/table"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

func podUsing(uid, node, secret string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: named(uid), Spec: corev1.PodSpec{NodeName: node, ImagePullSecrets: []corev1.LocalObjectReference{{Name: secret}}}}
	pod.UID = types.UID(uid)
	return pod
}

func share(v *view.View) *table.Shared {
	return table.Share(v, func(uint64, []types.UID, []types.UID) {})
}

func expect(t *testing.T, feed *table.Feed, want string) {
	t.Helper()
	var lines []string
	for _, entry := range feed.Changes().Entries {
		line := "+" + entry.GetKey()
		if entry.GetValue() == nil {
			line = "-" + entry.GetKey()
		}
		for _, endpoint := range entry.GetService().GetEndpoints() {
			line += " " + endpoint.GetIp()
		}
		lines = append(lines, line)
	}
	if slices.Sort(lines); strings.Join(lines, "; ") != want {
		t.Fatalf("got %q, want %q", strings.Join(lines, "; "), want)
	}
}

func TestANodeIsSentOnlyItsOwnPodsAndTheirSecrets(t *testing.T) {
	mine := podUsing("p", "n1", "used")
	v := view.New(mine, podUsing("q", "n2", "foreign"), &corev1.Secret{ObjectMeta: named("foreign")})
	feed := share(v).Follow("n1")
	defer feed.Close()
	expect(t, feed, "+Pod p")

	v.Put(&corev1.Secret{ObjectMeta: named("used")})
	expect(t, feed, "+Secret ns/used")

	mine = mine.DeepCopy()
	mine.Status.Phase = corev1.PodRunning
	v.Put(mine)
	expect(t, feed, "")

	mine = mine.DeepCopy()
	mine.DeletionTimestamp = new(metav1.Now())
	v.Put(mine)
	expect(t, feed, "+Pod p")

	v.Remove(view.KeyOf(mine))
	expect(t, feed, "-Pod p; -Secret ns/used")
}

func TestEachNodeGetsTheSharedRowsThatItLacksAndNoOthers(t *testing.T) {
	a, b := &corev1.Service{ObjectMeta: named("a")}, &corev1.Service{ObjectMeta: named("b")}
	v := view.New(a)
	shared := share(v)
	quick, slow := shared.Follow("n1"), shared.Follow("n2")
	expect(t, quick, "+Service ns/a")
	expect(t, slow, "+Service ns/a")
	v.Put(b, podUsing("p", "n1", ""))
	expect(t, quick, "+Pod p; +Service ns/b")
	v.Remove(view.KeyOf(a))
	if behind := shared.Publish(); behind != 2 {
		t.Errorf("%d feeds were woken", behind)
	}
	expect(t, quick, "-Service ns/a")
	expect(t, slow, "+Service ns/b; -Service ns/a")
	expect(t, shared.Follow("n3"), "+Service ns/b")
}

func TestASilentNodesEndpointsLeaveUnlessTheyAreTheLast(t *testing.T) {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: named("web-1"), AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{
		{Addresses: []string{"10.0.1.1"}, NodeName: new("n1")},
		{Addresses: []string{"10.0.2.1"}, NodeName: new("n2")},
		{Addresses: []string{"10.0.3.1"}, NodeName: new("n3"), Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
	}}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: "web"}
	v := view.New(&corev1.Service{ObjectMeta: named("web")}, slice)
	feed := share(v).Follow("n3")
	defer feed.Close()
	expect(t, feed, "+Service ns/web 10.0.1.1 10.0.2.1")
	v.Put(&reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: "n1"}})
	expect(t, feed, "+Service ns/web 10.0.2.1")
	v.Put(&reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: "n2"}})
	expect(t, feed, "+Service ns/web 10.0.1.1 10.0.2.1")
}

func TestANodeHearsOfADeletionOnceThePodIsUnroutedOrAfterTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		routed := func(uid string) *reports.Routed { return &reports.Routed{ObjectMeta: metav1.ObjectMeta{Name: uid}} }
		v := view.New(podUsing("p", "n1", ""), podUsing("q", "n1", ""), routed("p"), routed("q"))
		feed := share(v).Follow("n1")
		defer feed.Close()
		expect(t, feed, "+Pod p; +Pod q")
		for _, uid := range []string{"p", "q"} {
			deleted := podUsing(uid, "n1", "")
			deleted.DeletionTimestamp = new(metav1.Now())
			v.Put(deleted)
		}
		began := time.Now()
		<-feed.Ready()
		expect(t, feed, "")
		v.Remove(view.KeyOf(routed("p")))
		<-feed.Ready()
		expect(t, feed, "+Pod p")
		<-feed.Ready()
		expect(t, feed, "+Pod q")
		if waited := time.Since(began); waited != 2*time.Second {
			t.Errorf("waited %s", waited)
		}
	})
}
