// Package controllers lists the controllers that the elected server runs.
package controllers

import (
	"slices"

	"coracle/controlplane/controllers/autoscaler"
	"coracle/controlplane/controllers/binding"
	"coracle/controlplane/controllers/budget"
	"coracle/controlplane/controllers/configwatch"
	"coracle/controlplane/controllers/cronjob"
	"coracle/controlplane/controllers/daemonset"
	"coracle/controlplane/controllers/definition"
	"coracle/controlplane/controllers/deployment"
	"coracle/controlplane/controllers/endpoints"
	"coracle/controlplane/controllers/eviction"
	"coracle/controlplane/controllers/failover"
	"coracle/controlplane/controllers/garbage"
	"coracle/controlplane/controllers/ingressstatus"
	"coracle/controlplane/controllers/job"
	"coracle/controlplane/controllers/loadbalancer"
	"coracle/controlplane/controllers/namespace"
	"coracle/controlplane/controllers/nodehealth"
	"coracle/controlplane/controllers/pinning"
	"coracle/controlplane/controllers/podgc"
	"coracle/controlplane/controllers/podstatus"
	"coracle/controlplane/controllers/quota"
	"coracle/controlplane/controllers/replicaset"
	"coracle/controlplane/controllers/shutdown"
	"coracle/controlplane/controllers/signer"
	"coracle/controlplane/controllers/statefulset"
	"coracle/controlplane/controllers/volumes"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
)

// Config is what controllers need that the view does not hold.
type Config struct {
	// CACertificate is the cluster's root certificate, in PEM.
	CACertificate []byte
	Fence         ledger.Term
	IssueUser     signer.Issue
}

// All returns every controller.
func All(config Config) []plan.Controller {
	workloads := []plan.Controller{
		replicaset.Controller(),
		replicaset.ReplicationController(),
		replicaset.StrandedController(),
		deployment.Controller(),
		statefulset.Controller(),
		daemonset.Controller(),
		configwatch.Controller(),
		pinning.Controller(),
		job.Controller(),
		job.ReleaseController(),
		cronjob.Controller(),
	}
	cluster := []plan.Controller{
		nodehealth.Controller(),
		nodehealth.LeaseController(),
		podstatus.Controller(),
		shutdown.Controller(),
		binding.Controller(),
		binding.MisplacedController(),
		autoscaler.Controller(),
		budget.Controller(),
		quota.Controller(),
		signer.Controller(config.IssueUser),
		loadbalancer.Controller(),
		garbage.Controller(kinds.All()),
		namespace.Controller(config.CACertificate, kinds.All()),
	}
	return slices.Concat(workloads, cluster, endpoints.Controllers(), volumes.Controllers(), eviction.Controllers(), podgc.Controllers(),
		failover.Controllers(config.Fence), definition.Controllers(), ingressstatus.Controllers())
}
