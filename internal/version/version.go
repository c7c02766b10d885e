// Package version names this release of Coracle.
package version

// Coracle is the release that all three programs report. `make VERSION=...` stamps another over it.
var Coracle = "v0.2.0"
