package cli

import (
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/pflag"
)

// LogFlags adds --log-level and --log-format. Once the flags are parsed, the returned function gives a logger that
// writes to standard error.
func LogFlags(flags *pflag.FlagSet) func() *slog.Logger {
	var level slog.Level
	flags.TextVar(&level, "log-level", slog.LevelInfo, "least severe `level` to log: debug, info, warn or error")
	format := logFormat("text")
	flags.Var(&format, "log-format", "text or json")

	return func() *slog.Logger {
		options := &slog.HandlerOptions{Level: max(level, slog.LevelDebug)} // Below that, client-go would log the Secrets that it reads.
		if format == "json" {
			return slog.New(slog.NewJSONHandler(os.Stderr, options))
		}
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
}

type logFormat string

func (f *logFormat) String() string { return string(*f) }
func (f *logFormat) Type() string   { return "format" }

func (f *logFormat) Set(s string) error {
	if s != "text" && s != "json" {
		return errors.New("want text or json")
	}
	*f = logFormat(s)
	return nil
}
