package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/cobra"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/secretfile"
)

func tokenCommand() *cobra.Command {
	var (
		secretFile string
		ttl        time.Duration
		claims     struct {
			jwt.RegisteredClaims
			Subscribe []string `json:"subscribe,omitempty"`
			Publish   []string `json:"publish,omitempty"`
			Send      []string `json:"send,omitzero"` // An empty list allows nobody, and an absent one anyone.
			Watch     []string `json:"watch,omitempty"`
		}
	)
	cmd := &cobra.Command{
		Use:     "token USER",
		Short:   "Mint a token for testing",
		Long:    "Mint an HS256 token for testing. In production, your application signs its own.",
		Example: "  holdfast token alice --jwt-secret-file jwt-secret --subscribe 'prices.*'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := protocol.CheckID("user ID", args[0]); err != nil {
				return err
			}
			if secretFile == "" {
				return errors.New("--jwt-secret-file is required; for a `holdfast dev` without that flag, the token is just the user ID")
			}
			secrets, err := secretfile.ReadKeys(secretFile)
			if err != nil {
				return fmt.Errorf("read JWT secret: %w", err)
			}
			claims.Send = slices.DeleteFunc(claims.Send, func(pattern string) bool { return pattern == "" })
			claims.Subject, claims.ExpiresAt = args[0], jwt.NewNumericDate(time.Now().Add(ttl))
			token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(plaintext.Lines(secrets)[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&secretFile, "jwt-secret-file", "", "`file` with the StateServers' JWT secret")
	flags.DurationVar(&ttl, "ttl", time.Hour, "how long the token lasts")
	flags.StringArrayVar(&claims.Subscribe, "subscribe", nil, "`topic` that the user may follow; a final * matches any ending (repeatable)")
	flags.StringArrayVar(&claims.Publish, "publish", nil, "`topic` that the user may send to (repeatable)")
	flags.StringArrayVar(&claims.Send, "send", nil,
		"`user` that this one may write to (repeatable); without the flag anyone, and with --send '' nobody")
	flags.StringArrayVar(&claims.Watch, "watch", nil, "`user` whose presence this one may watch (repeatable)")
	flags.StringVar(&claims.Issuer, "jwt-issuer", "", "the iss claim")
	flags.StringArrayVar((*[]string)(&claims.Audience), "jwt-audience", nil, "the aud claim")
	return cmd
}
