package version

// Kubernetes is the release whose behaviour Coracle matches, as clients are told it.
const Kubernetes = "v1.34.0+coracle"
