// Holdfast is every tier of a Holdfast cluster, and the tools to try one.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast-im/holdfast/internal/cli"
	"github.com/holdfast-im/holdfast/internal/version"
	"github.com/holdfast-im/holdfast/stateserver"
)

func main() {
	root := &cobra.Command{
		Use:   "holdfast",
		Short: "Chat and live data over WebSockets",
		Long: `Chat and live data over WebSockets. Start with "holdfast dev".

Every flag can also be set in the environment: --idle-timeout as HOLDFAST_IDLE_TIMEOUT.`,
		Version: version.String(),
	}
	root.AddCommand(devCommand(), gatewayCommand(), stateserver.Command(), tokenCommand(), chatCommand(), benchCommand(), versionCommand())
	os.Exit(cli.Run(root))
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "holdfast", version.String())
			return err
		},
	}
}
