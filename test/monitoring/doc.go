// Package monitoring tests config/monitoring and docs/operations.md: that the
// PodMonitor finds every pod once, that alerts fire when they should, and that
// every query and table names only what real processes export.
package monitoring
