// Package monitoring tests config/monitoring and docs/operations.md: that the PodMonitor finds every pod once, that
// alerts fire when they should, and that every query and table names only what real processes export. The tests that
// run promtool or kubectl have the build tag kube.
package monitoring
