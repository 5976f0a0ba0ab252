// Package sdk tests the Go, JavaScript and Java clients from outside, against
// real Holdfast processes. Its tests have the build tag sdk; `make test-sdk`
// builds the clients and runs them.
//
// Each client has a driver, a program that is started with
//
//	URL TOKEN PEER GROUP TOPIC SENDS
//
// It makes one client, with device ID "driver", a backoff of 1 to 20 ms and a
// store of its own. It follows TOPIC by replay, and sends SENDS messages, "0",
// "1" and so on, to each of PEER, GROUP and TOPIC. Of every thousand commits its
// store fails the 300th before saving, and the 700th after. When its input ends
// it closes the client and exits. It checks nothing, and prints:
//
//	message STREAM SEQ FROM CONTENT   the store saved a message
//	membership STREAM SEQ             the store saved a membership change
//	begin STREAM SEQ                  the store saved a BEGIN
//	sent TO SEQ CONTENT               a send succeeded, with this seq
//	connected                         the client logged in
package sdk
