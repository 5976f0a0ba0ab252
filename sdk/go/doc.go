// Package holdfast is the Go client for Holdfast: chat and live data over a WebSocket that may drop at any time.
//
// A [Client] reconnects by itself. It hands the application each entry of each stream once and in order, as an
// [Update], and says so with a [Begin] when the server can no longer continue from where the application stands.
// [Client.Send] stores a message once, however often it has to be sent. An [Outbox] also carries it across the
// application's restarts.
//
// Cursors are kept in memory unless the application supplies a [Store], which commits each update and its cursor
// together. Each entry is then applied once even across the application's restarts.
//
// A messenger's screens need no Store: [Client.OpenList] and [Client.OpenTimeline] keep the user's conversations and
// one conversation's messages equal to the server's.
//
// # Concurrency
//
// All methods of a Client are safe for concurrent use, also from its callbacks. The Store's methods and the On...
// callbacks of one Client run one at a time, in the order of events. While one runs, the client reads ahead by
// [Config.BufferSize] and then stops reading.
package holdfast
