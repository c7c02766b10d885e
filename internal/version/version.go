// Package version names this release of Coracle.
package version

// Coracle is the release that all three programs report.
const Coracle = "v0.2.0"
