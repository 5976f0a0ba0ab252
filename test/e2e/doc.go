// Package e2e tests Holdfast on a Kubernetes cluster with at least two real nodes. Its tests have the build tag e2e;
// `make e2e` builds the images that they need and runs them.
//
// The top-level tests run one after another, since a cluster has one CRD. Each installs the operator, works in
// namespaces of its own, and removes all that again. They refuse a cluster where Holdfast is already installed.
package e2e
