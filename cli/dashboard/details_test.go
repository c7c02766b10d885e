package dashboard

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEachRevisionOfASetHasItsOwnCauseAndTime(t *testing.T) {
	stored := func(kind string, number int64, cause string) appsv1.ControllerRevision {
		return appsv1.ControllerRevision{Revision: number, ObjectMeta: metav1.ObjectMeta{
			CreationTimestamp: metav1.NewTime(time.Unix(number, 0)), Annotations: map[string]string{"kubernetes.io/change-cause": cause},
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: "db", Controller: new(true)}},
		}}
	}
	got, err := revisionsOf(subject{"StatefulSet", "default", "db"}, &appsv1.ControllerRevisionList{Items: []appsv1.ControllerRevision{
		stored("StatefulSet", 1, "first"), stored("DaemonSet", 3, "another's"), stored("StatefulSet", 2, "second"),
	}})
	if want := []revision{{2, 2000, "second"}, {1, 1000, "first"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
