// Package gateway holds WebSocket connections for the StateServers. It forwards
// commands unread, writes what it is told to, and keeps a cursor for each
// subscription. It knows nothing of tokens, groups or Redis, so business logic
// can be deployed without touching it. It runs on Linux.
//
// # Concurrency
//
// There is one loop for each processor. A loop is a goroutine with an epoll
// instance; it alone touches its connections, their subscriptions and its timing
// wheel, and it never blocks. Other goroutines reach it by posting functions to
// its mailbox. An idle connection holds no goroutine, buffer or runtime timer.
//
// One further goroutine, the steward, owns the client port and the gateway's
// role: it binds, drains and hands over.
package gateway
