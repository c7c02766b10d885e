package proto

// GatedLabel is on each pod that is behind a gate from its first packet. The
// server sets it when the pod is created, and it never changes.
const GatedLabel = "fence.coracle/gated"
