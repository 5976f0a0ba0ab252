package command

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
)

// maxSessionBytes bounds what a gateway holds for a connection, and sends with each of its requests.
const maxSessionBytes = 64 << 10

// sessionState is what a gateway keeps for a connection and sends back with each request. It outlives StateServer
// releases, so it is encoded as a protobuf message, whose field numbers never change.
type sessionState struct {
	device  string
	loginAt int64 // Unix ms
	auth.Rights
}

const (
	fieldLoginAt protowire.Number = iota + 1
	fieldDevice
	fieldSubscribe
	fieldPublish
	fieldSendLimited
	fieldSend
	fieldWatch
	fieldProbe
)

// encode returns the blob. That is never empty, since an empty one tells the gateway that nothing has changed.
func (s sessionState) encode() []byte {
	blob := protowire.AppendVarint(protowire.AppendTag(nil, fieldLoginAt, protowire.VarintType), uint64(s.loginAt))
	add := func(field protowire.Number, values ...string) {
		for _, value := range values {
			if value != "" {
				blob = protowire.AppendString(protowire.AppendTag(blob, field, protowire.BytesType), value)
			}
		}
	}
	add(fieldDevice, s.device)
	add(fieldSubscribe, s.Subscribe...)
	add(fieldPublish, s.Publish...)
	if s.SendLimited {
		add(fieldSendLimited, "1")
	}
	add(fieldSend, s.Send...)
	add(fieldWatch, s.Watch...)
	if s.Probe {
		add(fieldProbe, "1")
	}
	return blob
}

// decodeSession skips fields that it does not know. A damaged blob gives no rights.
func decodeSession(blob []byte) sessionState {
	var s sessionState
	for len(blob) > 0 {
		field, wireType, size := protowire.ConsumeField(blob)
		if size < 0 {
			return sessionState{Rights: auth.Rights{SendLimited: true}}
		}
		value := blob[protowire.SizeTag(field):size]
		blob = blob[size:]

		if wireType == protowire.VarintType && field == fieldLoginAt {
			ms, _ := protowire.ConsumeVarint(value)
			s.loginAt = int64(ms)
		} else if wireType == protowire.BytesType {
			switch text, _ := protowire.ConsumeString(value); field {
			case fieldDevice:
				s.device = text
			case fieldSubscribe:
				s.Subscribe = append(s.Subscribe, text)
			case fieldPublish:
				s.Publish = append(s.Publish, text)
			case fieldSendLimited:
				s.SendLimited = true
			case fieldSend:
				s.Send = append(s.Send, text)
			case fieldWatch:
				s.Watch = append(s.Watch, text)
			case fieldProbe:
				s.Probe = true
			}
		}
	}
	return s
}
