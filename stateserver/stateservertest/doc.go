// Package stateservertest tests an application's handlers, wrappers and hooks, as net/http/httptest tests its HTTP
// handlers. It needs no program besides Go, and works on any operating system.
//
// A [Recorder] makes up requests for calling one handler or wrapper directly, and records what that sends.
//
// A [Server] is a real StateServer in the test's process, with an in-memory store of its own. A test logs users in, runs
// their commands, calls the backend API and reads what was stored. The server calls the application's hooks with the
// signed requests, and reads their answers by the rules, that it uses in production.
//
// There is no gateway, so nothing is delivered to a [Client], and no limit or timer of the gateway applies. To test a
// client program, run "holdfast dev".
//
// Servers share nothing, so tests may run in parallel. All methods are safe for concurrent use.
package stateservertest
