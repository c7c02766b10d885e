package validation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ResourceQuota checks a quota's amounts, and that its scopes can apply to them.
func ResourceQuota(quota, old *corev1.ResourceQuota) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &quota.Spec
	for _, name := range slices.Sorted(maps.Keys(spec.Hard)) {
		p, amount := p.at("hard").key(string(name)), spec.Hard[name]
		p.is(string(name), labelKey)
		p.invalidIf(!strings.Contains(string(name), "/") && !isCount(name) && !isCompute(name) && !isStorage(name), name, "must be a standard resource for quota")
		nonNegative(p, &amount)
		p.invalidIf(isCount(name) && amount.MilliValue()%1000 != 0, amount.String(), "must be an integer")
	}
	scopes := sets.Set[corev1.ResourceQuotaScope]{}
	for _, scope := range spec.Scopes {
		quotaScope(p.at("scopes"), scope, spec.Hard, scopes)
	}
	if spec.ScopeSelector != nil {
		clear(scopes)
		each(p.at("scopeSelector", "matchExpressions"), spec.ScopeSelector.MatchExpressions, func(p place, term *corev1.ScopedResourceSelectorRequirement) {
			quotaScope(p.at("scopeName"), term.ScopeName, spec.Hard, scopes)
			scopeTerm(p, term)
		})
	}
	if old != nil && !sets.New(spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
		p.at("scopes").immutable(spec.Scopes, old.Spec.Scopes)
	}
	return errs
}

func isCount(name corev1.ResourceName) bool {
	return slices.Contains(strings.Fields(`configmaps persistentvolumeclaims pods replicationcontrollers resourcequotas secrets
		services services.loadbalancers services.nodeports`), string(name))
}

func isCompute(name corev1.ResourceName) bool {
	return slices.Contains(strings.Fields("cpu memory requests.cpu requests.memory limits.cpu limits.memory"), string(name))
}

func isStorage(name corev1.ResourceName) bool {
	return slices.Contains(strings.Fields("ephemeral-storage requests.ephemeral-storage limits.ephemeral-storage requests.storage"), string(name)) ||
		strings.HasPrefix(strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix), corev1.ResourceHugePagesPrefix)
}

func quotaScope(p place, scope corev1.ResourceQuotaScope, hard corev1.ResourceList, seen sets.Set[corev1.ResourceQuotaScope]) {
	oneOf(p, scope, corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort, corev1.ResourceQuotaScopeTerminating,
		corev1.ResourceQuotaScopeNotTerminating, corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeCrossNamespacePodAffinity,
		corev1.ResourceQuotaScopeVolumeAttributesClass)
	for _, name := range slices.Sorted(maps.Keys(hard)) {
		applies := name == corev1.ResourcePods || isCompute(name) && scope != corev1.ResourceQuotaScopeBestEffort
		if scope == corev1.ResourceQuotaScopeVolumeAttributesClass {
			applies = name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage
		}
		p.invalidIf(!applies && !strings.Contains(string(name), "/"), scope, "unsupported scope applied to resource "+string(name))
	}
	p.invalidIf(seen.Has("Not"+scope) || strings.HasPrefix(string(scope), "Not") && seen.Has(scope[len("Not"):]), scope, "conflicting scopes")
	seen.Insert(scope)
}

func scopeTerm(p place, term *corev1.ScopedResourceSelectorRequirement) {
	if term.ScopeName == corev1.ResourceQuotaScopePriorityClass || term.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass {
		oneOf(p.at("operator"), term.Operator, corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn, corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist)
	} else {
		oneOf(p.at("operator"), term.Operator, corev1.ScopeSelectorOpExists)
	}
	listing := term.Operator == corev1.ScopeSelectorOpIn || term.Operator == corev1.ScopeSelectorOpNotIn
	p.at("values").requiredIf(listing && len(term.Values) == 0, "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
	p.at("values").invalidIf(!listing && len(term.Values) > 0, term.Values, "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
}

// LimitRange checks that each of a range's items can be met.
func LimitRange(limits, _ *corev1.LimitRange) (errs field.ErrorList) {
	types := sets.Set[corev1.LimitType]{}
	each(root(&errs).at("spec", "limits"), limits.Spec.Limits, func(p place, item *corev1.LimitRangeItem) {
		oneOf(p.at("type"), item.Type, corev1.LimitTypeContainer, corev1.LimitTypePersistentVolumeClaim, corev1.LimitTypePod)
		unique(p.at("type"), types, item.Type)
		p.at("default").forbiddenIf(item.Type == corev1.LimitTypePod && len(item.Default) > 0, "may not be specified when `type` is 'Pod'")
		p.at("defaultRequest").forbiddenIf(item.Type == corev1.LimitTypePod && len(item.DefaultRequest) > 0, "may not be specified when `type` is 'Pod'")
		if item.Type == corev1.LimitTypePersistentVolumeClaim {
			p.at("limits").requiredIf(!hasAmount(item.Min, corev1.ResourceStorage) && !hasAmount(item.Max, corev1.ResourceStorage),
				"either minimum or maximum storage value is required, but neither was provided")
		}
		limitOrder(p, item)
		limitRatios(p.at("maxLimitRequestRatio"), item)
	})
	return errs
}

func hasAmount(list corev1.ResourceList, name corev1.ResourceName) bool {
	_, has := list[name]
	return has
}

// limitOrder checks that min <= defaultRequest <= default <= max.
func limitOrder(p place, item *corev1.LimitRangeItem) {
	names := []string{"min", "defaultRequest", "default", "max"}
	lists := []corev1.ResourceList{item.Min, item.DefaultRequest, item.Default, item.Max}
	for i, list := range lists {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			p, amount := p.at(names[i]).key(string(name)), list[name]
			if item.Type != corev1.LimitTypePersistentVolumeClaim && !overcommittable(name) {
				p.is(string(name), labelKey)
				p.invalidIf(!strings.Contains(string(name), "/") && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix),
					name, "must be a standard resource for containers")
			}
			for j := i + 1; j < len(lists); j++ {
				if above, has := lists[j][name]; has && amount.Cmp(above) > 0 {
					p.invalid(amount.String(), fmt.Sprintf("%s value %s is greater than %s value %s", names[i], &amount, names[j], &above))
				}
			}
		}
	}
}

func limitRatios(p place, item *corev1.LimitRangeItem) {
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		p, ratio, least, most := p.key(string(name)), item.MaxLimitRequestRatio[name], item.Min[name], item.Max[name]
		p.invalidIf(ratio.Cmp(resource.MustParse("1")) < 0, ratio.String(), fmt.Sprintf("ratio %s is less than 1", &ratio))
		if least.Sign() > 0 && hasAmount(item.Max, name) {
			widest := most.AsApproximateFloat64() / least.AsApproximateFloat64()
			p.invalidIf(ratio.AsApproximateFloat64() > widest*(1+1e-9), ratio.String(), fmt.Sprintf("ratio %s is greater than max/min = %f", &ratio, widest))
		}
	}
}
