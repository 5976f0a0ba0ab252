// Package compat tests today's servers together with those of the last release, which is built from Git's history: side
// by side, on each other's data, and in the names that scripts and dashboards depend on.
package compat
