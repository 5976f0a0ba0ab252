package main

import "time"

// hack/e2e.sh adds this file to cmd/holdfast, which makes a bad release for the tests: it crashes 20 s after it starts.
func init() {
	time.AfterFunc(20*time.Second, func() { panic("this build crashes") })
}
