package scheme

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/kinds"
)

// EventsHub is the name of the stored core Event within events.k8s.io. The
// libraries convert only within a group, so the type must belong to both.
var EventsHub = schema.GroupVersion{Group: eventsv1.GroupName, Version: runtime.APIVersionInternal}

func addEvents(s *runtime.Scheme, stored *kinds.Kind) {
	add(s, eventsv1.SchemeGroupVersion, &eventsv1.Event{}, &eventsv1.EventList{})
	s.AddKnownTypes(EventsHub, stored.New(), stored.NewList())
	addConversion(s, toCoreEvent)
	addConversion(s, fromCoreEvent)
	addConversion(s, func(list *corev1.EventList) eventsv1.EventList {
		return eventsv1.EventList{ListMeta: list.ListMeta, Items: convertEach(list.Items, fromCoreEvent)}
	})
	rename := strings.NewReplacer("regarding.", "involvedObject.", "reportingController", "reportingComponent")
	selectBy(s, eventsv1.SchemeGroupVersion.WithKind(stored.Name), stored, rename.Replace)
}

func toCoreEvent(e *eventsv1.Event) corev1.Event {
	return corev1.Event{
		ObjectMeta:          e.ObjectMeta,
		InvolvedObject:      e.Regarding,
		Related:             e.Related,
		Type:                e.Type,
		Reason:              e.Reason,
		Action:              e.Action,
		Message:             e.Note,
		EventTime:           e.EventTime,
		Series:              (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController,
		ReportingInstance:   e.ReportingInstance,
		Source:              e.DeprecatedSource,
		FirstTimestamp:      e.DeprecatedFirstTimestamp,
		LastTimestamp:       e.DeprecatedLastTimestamp,
		Count:               e.DeprecatedCount,
	}
}

func fromCoreEvent(e *corev1.Event) eventsv1.Event {
	return eventsv1.Event{
		ObjectMeta:               e.ObjectMeta,
		Regarding:                e.InvolvedObject,
		Related:                  e.Related,
		Type:                     e.Type,
		Reason:                   e.Reason,
		Action:                   e.Action,
		Note:                     e.Message,
		EventTime:                e.EventTime,
		Series:                   (*eventsv1.EventSeries)(e.Series),
		ReportingController:      e.ReportingController,
		ReportingInstance:        e.ReportingInstance,
		DeprecatedSource:         e.Source,
		DeprecatedFirstTimestamp: e.FirstTimestamp,
		DeprecatedLastTimestamp:  e.LastTimestamp,
		DeprecatedCount:          e.Count,
	}
}
