package tables

import (
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
)

// Definitions is the table of CustomResourceDefinitions.
func Definitions() Table[*apiextensionsv1.CustomResourceDefinition] {
	return Table[*apiextensionsv1.CustomResourceDefinition]{
		name[*apiextensionsv1.CustomResourceDefinition](),
		column("Created At", "date", func(crd *apiextensionsv1.CustomResourceDefinition) string {
			return crd.CreationTimestamp.UTC().Format(time.RFC3339)
		}),
	}
}

// APIServices is the table of APIServices.
func APIServices() Table[*apiregistrationv1.APIService] {
	return aged(
		text("Service", func(s *apiregistrationv1.APIService) string {
			if s.Spec.Service == nil {
				return "Local"
			}
			return s.Spec.Service.Namespace + "/" + s.Spec.Service.Name
		}),
		text("Available", func(s *apiregistrationv1.APIService) string {
			switch available := helper.GetAPIServiceConditionByType(s, apiregistrationv1.Available); {
			case available == nil:
				return string(apiregistrationv1.ConditionUnknown)
			case available.Status == apiregistrationv1.ConditionTrue || available.Reason == "":
				return string(available.Status)
			default:
				return fmt.Sprintf("%s (%s)", available.Status, available.Reason)
			}
		}),
	)
}
