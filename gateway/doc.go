// Package gateway holds WebSocket connections for the StateServers. It forwards commands unread, writes what it
// is told to, and keeps a cursor for each subscription. It knows nothing of tokens, groups or Redis, so business
// logic can be deployed without touching it. It runs on Linux.
//
// A connection is made of parts, each a package under internal with its own state, and none knows another.
// This package wires them together. docs/architecture.md follows a message through them.
//
// # Concurrency
//
// There is one loop for each processor. A loop is a goroutine with an epoll instance. It alone touches its
// connections and their parts, and it never blocks. Other goroutines reach it by posting functions to its
// mailbox. An idle connection holds no goroutine, buffer or runtime timer.
//
// One further goroutine, that of role.Manager, owns the client port: it binds, drains and hands over.
package gateway
