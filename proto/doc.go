// Package proto is the contract between the server and its agents. The .pb.go
// files are generated from the .proto files by `make generate`.
package proto

// GatewayPort is where a server listens for agents.
const GatewayPort = 6444

// ServerName is in every server's certificate, so that agents can verify a
// server whatever address they reach it by.
const ServerName = "gateway.coracle"

// NodeUserPrefix, followed by a node's name, is the common name of its certificate.
const NodeUserPrefix = "system:node:"

// The numbers of the fields that carry bulk data: Output's stdout, and Chunk's data.
const StdoutField, ChunkField = 2, 1
