// Package system tests gateways, StateServers and Redis together, as separate processes and from the outside.
package system
