package podlink

// InScratchNamespace runs work in a new network namespace, which ends when work has closed its sockets.
func InScratchNamespace(work func() error) error { return inNamespace(creating, work) }

// Enter runs work in the pod's network namespace. Sockets that it makes on its own goroutine stay there.
func (a Attachment) Enter(work func() error) error { return inNamespace(joining(a.NetNS), work) }
