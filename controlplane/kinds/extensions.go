package kinds

import (
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	"coracle/controlplane/kinds/tables"
	"coracle/controlplane/kinds/validation"
)

type definition = apiextensionsv1.CustomResourceDefinition

// extensionKinds returns the kinds that add to the API.
func extensionKinds() []*Kind {
	definitions := declaration[*definition]{
		resource: "customresourcedefinitions", list: &apiextensionsv1.CustomResourceDefinitionList{}, clusterWide: true,
		generation: specChanged[*definition], defaults: apiextensionsv1.SetObjectDefaults_CustomResourceDefinition,
		prepare: noteStoredVersion, validate: validation.Definition, status: validation.DefinitionStatus,
		gracePeriod: holdForCleanup, table: tables.Definitions(),
	}.kind(apiextensionsv1.SchemeGroupVersion)
	definitions.ShortNames = []string{"crd", "crds"}
	definitions.Rules.Warnings = func(object, old runtime.Object) []string {
		return validation.DefinitionWarnings(typed[*definition](object, old))
	}
	services := declaration[*apiregistrationv1.APIService]{
		resource: "apiservices", list: &apiregistrationv1.APIServiceList{}, clusterWide: true, names: validation.PathSegmentName,
		defaults: apiregistrationv1.SetObjectDefaults_APIService, prepare: prepareAPIService,
		validate: validation.APIService, status: validation.APIServiceStatus, table: tables.APIServices(),
	}.kind(apiregistrationv1.SchemeGroupVersion)
	definitions.Categories, services.Categories = []string{"api-extensions"}, []string{"api-extensions"}
	return []*Kind{definitions, services}
}

// noteStoredVersion keeps a version that objects may be stored in from being dropped unawares.
func noteStoredVersion(crd, _ *definition) {
	if version, err := apihelpers.GetCRDStorageVersion(crd); err == nil && !apihelpers.IsStoredVersion(crd, version) {
		stored := crd.Status.StoredVersions
		crd.Status.StoredVersions = append(stored[:len(stored):len(stored)], version)
	}
}

// holdForCleanup runs inside the write that marks a definition deleted, so the
// finalizer is there from the same revision on, however the deletion was asked for.
func holdForCleanup(crd *definition, _ *int64) int64 {
	if !apihelpers.CRDHasFinalizer(crd, apiextensionsv1.CustomResourceCleanupFinalizer) {
		crd.Finalizers = append(crd.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer)
	}
	apihelpers.SetCRDCondition(crd, apiextensionsv1.CustomResourceDefinitionCondition{
		Type: apiextensionsv1.Terminating, Status: apiextensionsv1.ConditionTrue,
		Reason: "InstanceDeletionInProgress", Message: "CustomResource deletion is in progress",
	})
	return 0
}

func prepareAPIService(service, old *apiregistrationv1.APIService) {
	if old == nil && service.Spec.Service == nil {
		helper.SetAPIServiceCondition(service, helper.NewLocalAvailableAPIServiceCondition())
	}
}
