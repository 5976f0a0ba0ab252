package rig

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// adminClient keeps no connection, which would count among a process's descriptors. It has time for a CPU profile.
var adminClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// Node is a process with an admin port.
type Node struct {
	*testenv.Process
	AdminAddr string
	t         testing.TB
}

// StartNode starts a program that will serve HTTP on adminAddr, and does not wait.
func StartNode(t testing.TB, adminAddr, program string, args ...string) Node {
	t.Helper()
	return Node{testenv.Start(t, program, args...), adminAddr, t}
}

// Get returns a page of the admin port, or an error unless its status is 200. Any goroutine may call it.
func (n Node) Get(path string) (string, error) {
	response, err := adminClient.Get("http://" + n.AdminAddr + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// AwaitReady waits for /readyz.
func (n Node) AwaitReady() {
	n.t.Helper()
	n.AwaitPage("/readyz")
}

// AwaitPage waits until Get succeeds.
func (n Node) AwaitPage(path string) {
	n.t.Helper()
	testenv.Eventually(n.t, path, func() error {
		if n.Exited() {
			n.t.Fatal("the process has exited")
		}
		_, err := n.Get(path)
		return err
	})
}

// Terminate sends SIGTERM, and waits until the process has exited with status 0.
func (n Node) Terminate() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	if code := n.Wait(); code != 0 {
		n.t.Fatalf("exit status %d after SIGTERM", code)
	}
}

// Metric returns the sum of a metric's series that have all of the given labels, such as `reason="lost"`.
func (n Node) Metric(name string, labels ...string) (sum float64) {
	n.t.Helper()
	page, err := n.Get("/metrics")
	testenv.Check(n.t, err)
	for line := range strings.Lines(page) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			testenv.Check(n.t, err)
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits until Metric gives want.
func (n Node) AwaitMetric(want float64, name string, labels ...string) {
	n.t.Helper()
	testenv.Eventually(n.t, fmt.Sprint(name, labels, " to be ", want), func() error {
		if got := n.Metric(name, labels...); got != want {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}
