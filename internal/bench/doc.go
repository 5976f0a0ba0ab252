// Package bench generates load, times it and checks every message.
//
// A [Fleet] is a set of clients and the flows of messages between them. It is
// driven in phases: connect, hold, send, leave. A phase returns only when all
// that it caused has arrived, so what a server spends between a phase's start
// and its end is that phase's cost. [Run] strings phases into the scenarios of
// `holdfast bench`.
//
// Each message carries its flow, its number in that flow and the time at which
// it was due to be sent. Receivers check the first two, without trusting the
// server's own numbering, and time the message from the third, so a server that
// holds up the sender is charged for the wait.
//
// One goroutine runs the phases and does the sending, and each connection has
// one that reads. Only [Fleet.Progress] may be called from others.
package bench
