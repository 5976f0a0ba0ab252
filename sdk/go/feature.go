package holdfast

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// olderServerRetries is how often a command is repeated after Unimplemented, if the login offered the feature.
const olderServerRetries = 8

// errOlderServer marks an Unimplemented that is worth a retry: during an upgrade, old and new servers take commands
// side by side.
var errOlderServer = errors.New("an older server answered")

func lacksConversations() error {
	return &Error{
		Code:    Unimplemented,
		Message: fmt.Sprintf("the server lacks the feature %q and must be upgraded", protocol.FeatureConversations),
	}
}

func (c *Client) offersConversations(s *session) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return s.conversations
}

// requireConversations returns an error unless the server offers the feature, for a field that it would otherwise drop
// silently. If the login did not offer it, a REFRESH asks again, as servers are upgraded under live connections.
func (c *Client) requireConversations(ctx context.Context, s *session) error {
	if c.offersConversations(s) {
		return nil
	}
	token, err := c.token(ctx)
	if err == nil {
		err = c.refresh(ctx, s, token)
	}
	if err == nil && !c.offersConversations(s) {
		return lacksConversations()
	}
	return err
}

// featureCommand runs a command of the feature "conversations" until it has a final answer; all are safe to repeat. It
// is sent even if the login did not offer the feature. reply is nil for a command that changes something, whose error
// then has ErrOutcomeUnknown if any attempt may have taken effect.
func (c *Client) featureCommand(ctx context.Context, kind protocol.CommandType, command, reply proto.Message) error {
	data, err := proto.Marshal(command)
	if err != nil {
		return invalid("%v has text that is not valid UTF-8", kind)
	}
	return c.featureCommandFrom(ctx, kind, func() []byte { return data }, reply)
}

// featureCommandFrom is featureCommand for a command that is encoded anew for each attempt.
func (c *Client) featureCommandFrom(ctx context.Context, kind protocol.CommandType, encode func() []byte, reply proto.Message) error {
	var (
		answer  *protocol.Command
		inDoubt bool
		retries int
	)
	err := c.retry(ctx, func(s *session) (err error) {
		answer, err = c.call(ctx, s, kind, encode())
		inDoubt = inDoubt || mayHaveStored(err)
		if !errors.Is(err, Unimplemented) {
			return err
		}
		if retries++; retries <= olderServerRetries && c.offersConversations(s) {
			return fmt.Errorf("%w: %w", errOlderServer, lacksConversations())
		}
		return lacksConversations()
	})
	switch {
	case err != nil && reply == nil && inDoubt && !errors.Is(err, ErrOutcomeUnknown):
		return unknownOutcome(err)
	case err != nil || reply == nil:
		return err
	}
	if err := proto.Unmarshal(answer.GetData(), reply); err != nil {
		return fmt.Errorf("read the reply to %v: %w", kind, err)
	}
	return nil
}

func checkConversation(conversation Stream) error {
	if _, _, err := protocol.ParseConversation(string(conversation)); err != nil {
		return invalid("%v", err)
	}
	return nil
}
