//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func gatewayCommand() *cobra.Command { return linuxOnly("gateway") }
func devCommand() *cobra.Command     { return linuxOnly("dev") }

func linuxOnly(name string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Short:              "(Linux only)",
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("the gateway is built on epoll and needs Linux; run it in a container, a virtual machine or WSL 2")
		},
	}
}
