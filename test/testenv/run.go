package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
)

// Run lets a program that is not a test, such as the benchmark, use this package and package rig. It calls body with a
// stand-in for a test, runs the clean-ups, and returns the failures. The stand-in has only the methods that those
// packages call, and is not for concurrent use.
func Run(ctx context.Context, body func(testing.TB)) error {
	t := &standIn{ctx: ctx}
	call := func(f func()) { // in a goroutine of its own, which Fatal ends
		done := make(chan struct{})
		go func() {
			defer close(done)
			f()
		}()
		<-done
	}
	call(func() { body(t) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		call(cleanup)
	}
	return t.err
}

type standIn struct {
	testing.TB // nil; the interface cannot be implemented without embedding it
	ctx        context.Context
	cleanups   []func()
	err        error
}

func (*standIn) Helper()                    {}
func (t *standIn) Context() context.Context { return t.ctx }
func (t *standIn) Cleanup(f func())         { t.cleanups = append(t.cleanups, f) }
func (t *standIn) Failed() bool             { return t.err != nil }
func (t *standIn) Fatal(args ...any)        { t.Fatalf("%s", fmt.Sprint(args...)) }

func (*standIn) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (t *standIn) Errorf(format string, args ...any) {
	t.err = errors.Join(t.err, fmt.Errorf(format, args...))
}

func (t *standIn) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *standIn) TempDir() string {
	dir, err := os.MkdirTemp("", "holdfast-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
