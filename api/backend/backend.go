// Package backend is the contract between an application's backend and Holdfast: the generated messages and gRPC client
// of holdfast/backend/v1/backend.proto.
package backend

// MaxBatch is the most messages or user IDs in one request.
const MaxBatch = 1000
