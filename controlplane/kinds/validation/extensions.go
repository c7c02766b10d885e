package validation

import (
	"context"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	servicevalidation "k8s.io/kube-aggregator/pkg/apis/apiregistration/validation"
)

// Definition checks a CustomResourceDefinition: its names, schemas, defaults and CEL rules.
func Definition(crd, old *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	return checkDefinition(crd, old, func(crd, old *apiextensions.CustomResourceDefinition) field.ErrorList {
		rules := customresourcedefinition.NewStrategy(nil)
		if old == nil {
			return rules.Validate(context.Background(), crd)
		}
		return rules.ValidateUpdate(context.Background(), crd, old)
	})
}

// DefinitionStatus checks the accepted names and the stored versions.
func DefinitionStatus(crd, old *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	return checkDefinition(crd, old, func(crd, old *apiextensions.CustomResourceDefinition) field.ErrorList {
		return customresourcedefinition.NewStatusStrategy(nil).ValidateUpdate(context.Background(), crd, old)
	})
}

// DefinitionWarnings names what is new in a schema and will have no effect.
func DefinitionWarnings(crd, old *apiextensionsv1.CustomResourceDefinition) (lines []string) {
	checkDefinition(crd, old, func(crd, old *apiextensions.CustomResourceDefinition) field.ErrorList {
		if rules := customresourcedefinition.NewStrategy(nil); old == nil {
			lines = rules.WarningsOnCreate(context.Background(), crd)
		} else {
			lines = rules.WarningsOnUpdate(context.Background(), crd, old)
		}
		return nil
	})
	return lines
}

// checkDefinition gives check the definitions in the form that the library works on.
func checkDefinition(crd, old *apiextensionsv1.CustomResourceDefinition, check func(crd, old *apiextensions.CustomResourceDefinition) field.ErrorList) field.ErrorList {
	var converted [2]*apiextensions.CustomResourceDefinition
	for i, from := range []*apiextensionsv1.CustomResourceDefinition{crd, old} {
		if from == nil {
			continue
		}
		converted[i] = &apiextensions.CustomResourceDefinition{}
		if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(from, converted[i], nil); err != nil {
			return field.ErrorList{field.Invalid(field.NewPath("spec", "versions"), field.OmitValueType{}, err.Error())}
		}
	}
	errs := check(converted[0], converted[1])
	return errs[:min(len(errs), MaxErrors)]
}

// APIService checks an APIService, which may not take away a part of Kubernetes' own API.
func APIService(service, _ *apiregistrationv1.APIService) field.ErrorList {
	var converted apiregistration.APIService
	if err := apiregistrationv1.Convert_v1_APIService_To_apiregistration_APIService(service, &converted, nil); err != nil {
		return field.ErrorList{field.InternalError(field.NewPath("spec"), err)}
	}
	errs := servicevalidation.ValidateAPIService(context.Background(), &converted)
	version := schema.GroupVersion{Group: service.Spec.Group, Version: service.Spec.Version}
	builtIn := clientscheme.Scheme.IsVersionRegistered(version) ||
		version == apiextensionsv1.SchemeGroupVersion || version == apiregistrationv1.SchemeGroupVersion
	if builtIn && service.Spec.Service != nil {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "service"), version.String()+" is built in, and no Service can take it over; use a group of your own"))
	}
	return errs
}

// APIServiceStatus checks the conditions of an APIService.
func APIServiceStatus(service, _ *apiregistrationv1.APIService) field.ErrorList {
	var converted apiregistration.APIServiceStatus
	if err := apiregistrationv1.Convert_v1_APIServiceStatus_To_apiregistration_APIServiceStatus(&service.Status, &converted, nil); err != nil {
		return field.ErrorList{field.InternalError(field.NewPath("status"), err)}
	}
	return servicevalidation.ValidateAPIServiceStatus(&converted, field.NewPath("status"))
}
