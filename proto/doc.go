// Package proto is the contract between the server and its agents. All but
// this file is generated from gateway.proto by `make generate`.
package proto
