package proto

// Port returns the endpoint's target for a port of its Service, or zero.
func (e *Endpoint) Port(name string) int32 {
	for _, target := range e.GetPorts() {
		if target.GetName() == name {
			return target.GetPort()
		}
	}
	return 0
}
