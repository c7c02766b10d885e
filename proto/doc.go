// Package proto is the contract between the server and its agents. The .pb.go
// files are generated from gateway.proto by `make generate`.
package proto

// GatewayPort is where a server listens for agents.
const GatewayPort = 6444

// ServerName is in every server's certificate, so that agents can verify a
// server whatever address they reach it by.
const ServerName = "gateway.coracle"

// MaxMessageBytes bounds one message. A full update is a single message.
const MaxMessageBytes = 1 << 30
