// Package rollout decides how clients move between gateway revisions.
//
// [Next] is a pure function from what the operator observes to the next step. Nothing is carried from one call to the
// next but the labels that a plan puts on pods, so the operator may stop anywhere, even halfway through a plan.
//
// Every plan keeps these rules:
//   - A gateway is drained only while another can take its clients.
//   - Of the pods that share a node's port, at most one is told to serve, and at
//     most one is in the Service: to kube-proxy they are the same endpoint, and
//     an unready one would mask a ready one.
//   - An address stays in the Service while it has clients, since some network
//     plugins reset the flows of one that leaves. A draining pod is unready instead.
//   - A pod is removed only if it has no client. One that does not answer is
//     taken to have some, unless its node is not Ready.
//   - A revision that has crashed is given no further node.
//   - Pods on a node that is not Ready are neither touched nor waited for.
package rollout

import "time"

// Role is what a gateway does with its client port.
type Role string

// The roles, as they appear in a pod's label.
const (
	Serving  Role = "serving"
	Standby  Role = "standby"
	Draining Role = "draining"
)

// State is what the operator observes of one IMCluster's gateways.
type State struct {
	// Revision is the one that the spec asks for, and Port its client port.
	Revision string
	Port     int32
	// Superseded are the other revisions that still have a DaemonSet.
	Superseded []string
	// Nodes come in a stable order, which is the order of the rollout.
	Nodes    []Node
	MaxNodes int
	Paused   bool
	// Only, if it is not empty, is the one node that may move its clients to the revision.
	Only string
	// Keep is a superseded revision that is not to be deleted, as it may be needed again.
	Keep string
	Now  time.Time
}

// Node is a node and the cluster's gateway pods on it.
type Node struct {
	Name  string
	Ready bool
	// Cordoned means that it is about to be shut down: it is cordoned, or an autoscaler has marked it.
	Cordoned bool
	// Targeted means that State.Revision belongs on this node.
	Targeted bool
	// Pods come oldest first.
	Pods []Pod
}

// Pod is one gateway pod.
type Pod struct {
	Name     string
	Revision string
	Host     bool // on the host's network
	Port     int32

	// Running, Ready and Terminating are Kubernetes' view.
	Running, Ready, Terminating bool
	// Gated means that it will be Ready once the Service leads to it.
	Gated bool
	// Unschedulable means that its node has no room for it.
	Unschedulable bool
	// Exits is how often its process has ended.
	Exits int
	// Labels are what earlier plans recorded.
	Labels Labels
	// Report is the gateway's own view, or nil if it gave none.
	Report *Report
}

// Labels are what is recorded on a pod, in labels and annotations.
type Labels struct {
	// Role is what it was last told to be, if anything.
	Role Role
	// Endpoint means that the Service selects it.
	Endpoint bool
	// Exits is the count of Pod.Exits that has been accounted for. It is not updated while the pod's revision is
	// rolling out, so that any exit beyond it shows as a crash of that revision.
	Exits int
	// Retries counts its repeated takeovers, and RetryAt is the earliest time for the next, in Unix seconds.
	Retries int
	RetryAt int64
}

// Report is what a gateway says of itself.
type Report struct {
	Role        Role
	Ready       bool
	Connections int
	HandingOver bool
	// Incompatible means that it cannot take over from the holder of its port.
	Incompatible bool
	// TakeoverFailed means that its last attempt to do so failed.
	TakeoverFailed bool
}

// Plan is the next step. Carry it out in the order of its fields.
type Plan struct {
	// Port is the client port that the Service should lead to.
	Port int32
	// Nodes holds the changes for each node that has some. Within a node, stop at the first that fails.
	Nodes []NodePlan
	// Evict lists superseded pods that should give their room to a new one, and Delete the superseded revisions that
	// are no longer needed. Do either only if all else succeeded.
	Evict, Delete []string

	Progress Progress
}

// NodePlan is the changes on one node.
type NodePlan struct {
	Node string
	// Labels are written first, so that a restarted operator knows which roles were requested. Pods join the Service
	// before others leave it.
	Labels []Relabel
	// Requests are sent next, those to serve last.
	Requests []RoleRequest
}

// Relabel gives a pod new labels.
type Relabel struct {
	Pod    string
	Labels Labels
}

// RoleRequest is a call of SetRole on a gateway.
type RoleRequest struct {
	Pod  string
	Role Role
}

// Progress says how far the rollout has come, over Ready nodes.
type Progress struct {
	// Nodes counts those that have a gateway or should have one, and NodesDone those of them that are in their final
	// state.
	Nodes, NodesDone int
	// Moving names the nodes whose clients are on the move, and Waiting those on which the revision is not ready.
	Moving, Waiting []string
	// Crashed names the pods whose crash has halted the rollout.
	Crashed []string
	// Serving counts the gateways that take new connections.
	Serving int
	// Targeted counts the nodes that the revision belongs on and that are not cordoned.
	Targeted int
	// ConnectionsLeft counts the clients of superseded revisions, and ConnectionsDraining those of any gateway that is
	// to drain.
	ConnectionsLeft, ConnectionsDraining int
	// Done means that the revision serves, and no superseded one is left to wait for.
	Done bool
}
