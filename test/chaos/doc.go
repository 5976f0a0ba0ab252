// Package chaos is the fault test: real gateways, StateServers and Redis carry clients' traffic while they and the
// links between them are broken, and package check then judges what the clients sent and saw. docs/chaos.md explains
// it.
//
// One goroutine, the test's, injects and repairs every fault, so a seed fixes their order and lengths. Clients and
// proxies run beside it.
package chaos
