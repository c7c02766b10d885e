package agent

import (
	"path/filepath"

	"coracle/agent/link"
	"coracle/agent/volumes"
)

// handover is off while the fence concerns the node, since only a server can give its orders.
func (a *agent) handover() *link.Handover {
	return &link.Handover{File: filepath.Join(volumes.MemoryDir(a.RunDir), "table"), Safe: a.fence.Idle, Taken: func() {
		a.inherited.Store(new(a.link.Assignments()))
		a.fence.ResumeIdle()
	}}
}

// assignInherited starts the pods of a predecessor's table. Those of a server's wait for its fence orders.
func (a *agent) assignInherited() {
	if all := a.inherited.Swap(nil); all != nil {
		// One of them may have no link yet, and must not get it before its rules.
		_ = a.applyPolicies() // it logs its failure, after which no pod is attached
		a.ingress.Assign(*all)
		a.pods.Assign(*all)
	}
}
