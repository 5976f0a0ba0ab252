// Package load is the load generator behind `holdfast bench`, `make bench` and the tests that need many clients.
//
// A [Generator] has users, and flows of messages between them. It is driven in phases: connect, hold and send. A phase
// returns only when all that it caused has arrived, so what a server spends between a phase's start and its end is
// that phase's cost.
//
// Each user talks to the server through a [Client]. The default is a bare WebSocket that speaks a [Protocol] and never
// reconnects. Tests put other kinds in its place, such as an SDK.
//
// Each message carries its flow, its number in that flow and the time at which it was due to be sent. Receivers check
// the first two, without trusting the server's own numbering. They time the message from the third, so a server that
// holds up the sender is charged for the wait.
//
// One goroutine at a time runs the phases and does the sending. Others may call only [Generator.Progress] and
// [Generator.Faults], and a client the methods of its [User].
package load
