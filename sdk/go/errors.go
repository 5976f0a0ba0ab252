package holdfast

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Errors to match with [errors.Is].
var (
	// ErrClosed is in every error of a client that has stopped.
	ErrClosed = errors.New("client is closed")
	// ErrOutcomeUnknown means that a command may or may not have taken effect. Without it, a failed Send has stored
	// nothing, unless a wrapper in the application's StateServer refused it after the built-in handler had run.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrNotConnected means that an ephemeral message had no connection to go on.
	ErrNotConnected = errors.New("not connected")

	ErrTokenRefused = errors.New("token refused")             // close code 4001; the client stops
	ErrTokenExpired = errors.New("token expired")             // 4002; the client asks for another
	ErrKicked       = errors.New("kicked or banned")          // 4003; the client stops
	ErrReplaced     = errors.New("replaced by another login") // 4004; the client stops
)

// Code is a gRPC status number. It matches an [Error] that has it:
//
//	errors.Is(err, holdfast.PermissionDenied)
type Code int32 //nolint:errname // Like syscall.Errno, it is a number first.

// The codes that Holdfast gives. An application's commands may give others.
//
//nolint:errname // They keep gRPC's names.
const (
	InvalidArgument    Code = 3
	NotFound           Code = 5
	PermissionDenied   Code = 7
	ResourceExhausted  Code = 8 // worth a retry
	FailedPrecondition Code = 9
	OutOfRange         Code = 11
	Unimplemented      Code = 12
	Internal           Code = 13
	Unavailable        Code = 14 // worth a retry; the outcome is unknown
	Unauthenticated    Code = 16
)

var codeNames = map[Code]string{
	InvalidArgument:    "invalid argument",
	NotFound:           "not found",
	PermissionDenied:   "permission denied",
	ResourceExhausted:  "resource exhausted",
	FailedPrecondition: "failed precondition",
	OutOfRange:         "out of range",
	Unimplemented:      "unimplemented",
	Internal:           "internal error",
	Unavailable:        "unavailable",
	Unauthenticated:    "unauthenticated",
}

func (c Code) Error() string { return cmp.Or(codeNames[c], fmt.Sprintf("code %d", int32(c))) }

// Error is the refusal of a command or a stream: by the server, or by the client where it knows that the server would
// refuse.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Code.Error() + ": " + e.Message }

// Unwrap returns the Code.
func (e *Error) Unwrap() error { return e.Code }

func invalid(format string, args ...any) error {
	return &Error{Code: InvalidArgument, Message: fmt.Sprintf(format, args...)}
}

// refusal returns the error in a reply, if there is one.
func refusal(reply *protocol.Command) error {
	if reply.GetCode() == 0 {
		return nil
	}
	return errorIn(reply)
}

func errorIn(frame *protocol.Command) error {
	return &Error{Code: Code(frame.GetCode()), Message: frame.GetMsg()}
}

func retryable(err error) bool {
	return errors.Is(err, Unavailable) || errors.Is(err, ResourceExhausted) || errors.Is(err, errOlderServer)
}

// mayHaveStored reports whether a command that failed may have stored something. An internal error can come between the
// writes to two streams, such as a direct message's two inboxes.
func mayHaveStored(err error) bool {
	return errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, Internal)
}

func unknownOutcome(cause error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause) }

// CloseError is the server's closing of the connection.
type CloseError struct {
	// Code is the WebSocket close code.
	Code   int
	Reason string
}

func (e *CloseError) Error() string {
	what := "closed by the server"
	if known := e.Unwrap(); known != nil {
		what = known.Error()
	}
	if e.Reason == "" || e.Reason == what {
		return fmt.Sprintf("%s (%d)", what, e.Code)
	}
	return fmt.Sprintf("%s (%d): %s", what, e.Code, e.Reason)
}

// Unwrap returns the error of this package that stands for the code, or nil.
func (e *CloseError) Unwrap() error { return closeErrors[e.Code] }

var closeErrors = map[int]error{
	protocol.CloseTokenRefused: ErrTokenRefused,
	protocol.CloseTokenExpired: ErrTokenExpired,
	protocol.CloseKicked:       ErrKicked,
	protocol.CloseReplaced:     ErrReplaced,
}

// Permanent marks an error as one that no retry will cure. Returned by a [TokenFunc], a [Store] or OnUpdate, it stops
// the client, whose Err then wraps it.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}
