// Package controllers lists the controllers that the elected server runs.
package controllers

import "coracle/controlplane/plan"

// Config is what controllers need that the view does not hold.
type Config struct {
	// CACertificate is the cluster's root certificate, in PEM.
	CACertificate []byte
}

// All returns every controller.
func All(config Config) []plan.Controller {
	return nil
}
