package main

import (
	"github.com/spf13/cobra"

	"github.com/holdfast-im/holdfast/cmd/holdfast/internal/chat"
)

const caFileUsage = "PEM `file` with the authorities to trust for wss:// (default: the system's)"

func chatCommand() *cobra.Command {
	var opts chat.Options
	cmd := &cobra.Command{
		Use:   "chat",
		Short: "Chat from a terminal or a pipe",
		Long: `Chat from a terminal or a pipe.

It prints the user's inbox and groups from the oldest message kept, and sends
each line of input. At the end of input it waits for the acknowledgements, and
fails if any line did. Messages go to standard output, the rest to standard error.

` + chat.Help(),
		Example: `  holdfast chat --token alice --to bob
  echo /list | holdfast chat --token bob --from-head
  echo "deploy done" | holdfast chat --url wss://chat.example.com --token-file token --to group:ops`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return chat.Run(cmd.Context(), opts, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.URL, "url", chat.DevURL, "the gateway's address")
	flags.StringVar(&opts.CAFile, "ca-file", "", caFileUsage)
	flags.StringVar(&opts.Token, "token", "", "the login token; under 'holdfast dev', the user ID")
	flags.StringVar(&opts.TokenFile, "token-file", "", "a file with the login token, read again before the token expires")
	flags.StringVar(&opts.Device, "device", "", "the device ID; a login replaces the same device's earlier one")
	flags.StringVar(&opts.To, "to", "", "where plain lines go: USER, group:ID or topic:ID")
	flags.BoolVar(&opts.FromHead, "from-head", false, "print only what arrives from now on")
	flags.DurationVar(&opts.Timeout, "timeout", chat.DefaultTimeout, "how long to keep trying to send a line or run a command")
	return cmd
}
