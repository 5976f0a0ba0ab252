// Package sdk tests the Go, JavaScript and Java clients from outside, against real Holdfast processes. Its tests have
// the build tag sdk; `make test-sdk` builds the clients and runs them.
//
// Each client has a driver, a program that checks nothing and prints what its client does. It makes one client, with
// device ID "driver", a backoff of 1 to 20 ms and a store of its own. Of every thousand commits the store fails the
// 300th before saving, and the 700th after. When its input ends the driver closes the client and exits. It prints
// "connected" for each login.
//
// # A fixed conversation
//
// Started with
//
//	URL TOKEN PEER GROUP TOPIC SENDS
//
// it follows TOPIC by replay, and sends SENDS messages, "0", "1" and so on, to each of PEER, GROUP and TOPIC. It
// prints:
//
//	message STREAM SEQ FROM CONTENT   the store saved a message
//	membership STREAM SEQ             the store saved a membership change
//	begin STREAM SEQ                  the store saved a BEGIN
//	sent TO SEQ CONTENT               a send succeeded, with this seq
//
// # Under orders
//
// Started with URL and TOKEN alone, it obeys the lines of its input:
//
//	subscribe TOPIC      follow it by replay, and wait until it has begun
//	send TO ID CONTENT   send, in order for each TO, and do not wait
//	reliable             the store fails no more commits
//	delay MILLISECONDS   each commit of a topic's message takes so long
//	answer TO            each such commit also sends a message, and waits for that
//
// No field has a space. A CURSOR is STREAM EPOCH SEQ TAG, and USERS are joined by commas. It prints:
//
//	message CURSOR FROM TO ID CONTENT
//	membership CURSOR GROUP +USERS -USERS
//	begin CURSOR REASON   as in protocol.proto
//	sent CURSOR ID
//	failed ID CODE        the status code among the causes, or else 2
package sdk
