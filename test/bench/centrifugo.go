//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/netip"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/internal/load/pb"
)

type object = map[string]any

// centrifugoConfig asks for the service that Holdfast gives, which is history and recovery on every stream, and turns
// on the two settings that save it memory.
func centrifugoConfig(listen netip.AddrPort, redisAddr, jwtSecret string) object {
	namespace := func(name string, rights ...string) object {
		n := object{"name": name, "history_size": historySize, "history_ttl": historyTTL, "force_recovery": true}
		for _, right := range rights {
			n[right] = true
		}
		return n
	}
	return object{
		"http_server": object{"address": listen.Addr(), "port": listen.Port()},
		"http_api":    object{"disabled": true},
		"usage_stats": object{"disabled": true},
		"prometheus":  object{"enabled": true}, // Holdfast's metrics are always on.
		"engine":      object{"type": "redis", "redis": object{"address": redisAddr}},
		"websocket":   object{"use_write_buffer_pool": true, "read_buffer_size": 512},
		"client": object{
			"token":                              object{"hmac_secret_key": jwtSecret},
			"subscribe_to_user_personal_channel": object{"enabled": true, "personal_channel_namespace": "dm"},
		},
		"channel": object{"namespaces": []object{
			namespace("dm", "allow_publish_for_client", "allow_user_limited_channels", "allow_history_for_subscriber"),
			namespace("room", "allow_publish_for_client", "allow_subscribe_for_client"),
		}},
	}
}

// addCentrifugoTLS turns TLS on for clients, and moves the metrics to a port without it.
func addCentrifugoTLS(config object, admin netip.AddrPort, chainFile, keyFile string) {
	server, _ := config["http_server"].(object)
	server["tls"] = object{"enabled": true, "cert_pem": chainFile, "key_pem": keyFile}
	server["tls_external"], server["internal_address"], server["internal_port"] = true, admin.Addr(), fmt.Sprint(admin.Port())
}

// Field numbers of Centrifugo's protobuf protocol. A command and its reply are matched by ID, and a WebSocket message
// holds several, each after its length.
const (
	commandID, commandConnect, commandSubscribe, commandPublish = 1, 4, 5, 7

	connectToken, connectSubs                                          = 1, 3
	subscribeChannel, subscribeRecover, subscribeEpoch, subscribeSince = 1, 3, 6, 7
	publishChannel, publishData                                        = 1, 2

	replyID, replyError, replyPush, replyConnect, replySubscribe = 1, 2, 4, 5, 6

	errorCode, errorMessage                                   = 1, 2
	pushChannel, pushPublication                              = 2, 4
	publicationData, publicationOffset                        = 4, 6
	connectedSubs                                             = 6
	subscribedEpoch, subscribedPublications, subscribedOffset = 6, 7, 9

	entryKey, entryValue = 1, 2 // of any map
)

// The IDs of our commands say what they were.
const (
	idConnect = iota + 1
	idSubscribe
	idFirstCopy // of a direct message, which is acknowledged with its second
	idPublish
)

// centrifugoProtocol speaks to Centrifugo as its SDKs do, batching where they can.
type centrifugoProtocol struct{}

func (centrifugoProtocol) Subprotocols() []string          { return []string{"centrifuge-protobuf"} }
func (centrifugoProtocol) Inbox(user string) string        { return "dm:#" + user }
func (centrifugoProtocol) Topic(id string) string          { return "room:" + id }
func (centrifugoProtocol) AppendHeartbeat(b []byte) []byte { return b }

func (centrifugoProtocol) AppendLogin(b []byte, token string, streams []load.Position) []byte {
	connect := pb.AppendBytes(nil, connectToken, token)
	if inbox := streams[0]; inbox.Epoch != "" {
		since := pb.AppendUint(nil, subscribeRecover, 1)
		since = pb.AppendBytes(since, subscribeEpoch, inbox.Epoch)
		since = pb.AppendUint(since, subscribeSince, inbox.Seq)
		connect = pb.AppendBytes(connect, connectSubs, pb.AppendBytes(pb.AppendBytes(nil, entryKey, inbox.Stream), entryValue, since))
	}
	return appendCommand(b, idConnect, commandConnect, connect)
}

func (centrifugoProtocol) AppendSubscribe(b []byte, stream string) []byte {
	return appendCommand(b, idSubscribe, commandSubscribe, pb.AppendBytes(nil, subscribeChannel, stream))
}

func (p centrifugoProtocol) AppendSend(b []byte, m load.Message) []byte {
	if m.Conversation == protocol.ConversationTopic {
		return appendPublish(b, idPublish, p.Topic(m.Receiver), m.Content)
	}
	b = appendPublish(b, idFirstCopy, p.Inbox(m.Receiver), m.Content)
	return appendPublish(b, idPublish, p.Inbox(m.Sender), m.Content)
}

func appendPublish(b []byte, id uint64, channel string, data []byte) []byte {
	publish := pb.AppendBytes(make([]byte, 0, 512), publishChannel, channel)
	return appendCommand(b, id, commandPublish, pb.AppendBytes(publish, publishData, data))
}

func appendCommand(b []byte, id uint64, kind protowire.Number, request []byte) []byte {
	command := pb.AppendUint(make([]byte, 0, 512), commandID, id)
	return protowire.AppendBytes(b, pb.AppendBytes(command, kind, request))
}

// pong is an empty command, as a ping is an empty reply.
var pong = []byte{0}

func (centrifugoProtocol) Decode(payload []byte, to load.Handler) error {
	var r pb.Reader
	if len(payload) == 0 {
		to.Answer(pong)
	}
	for len(payload) > 0 && r.Err == nil {
		raw, n := protowire.ConsumeBytes(payload)
		if n < 0 {
			return fmt.Errorf("read Centrifugo's reply: %w", protowire.ParseError(n))
		}
		payload = payload[n:]

		switch reply := r.Fields(raw); {
		case len(raw) == 0:
			to.Answer(pong)
		case reply[replyError].Bytes != nil:
			failure := r.Fields(reply[replyError].Bytes)
			return fmt.Errorf("the server answered with error %d: %q", failure[errorCode].Uint, failure[errorMessage].Bytes)
		case reply[replyPush].Bytes != nil:
			push := r.Fields(reply[replyPush].Bytes)
			if push[pushPublication].Bytes == nil {
				return errors.New("the server pushed something other than a publication")
			}
			deliver(&r, to, push[pushChannel].Bytes, push[pushPublication].Bytes)
		case reply[replyID].Uint == idPublish:
			to.Acknowledge()
		case reply[replyID].Uint == idSubscribe:
			begin(&r, to, to.Topic(), reply[replySubscribe].Bytes) // The reply does not name it.
		case reply[replyID].Uint == idConnect:
			for sub := range r.Repeated(reply[replyConnect].Bytes, connectedSubs) {
				entry := r.Fields(sub)
				begin(&r, to, entry[entryKey].Bytes, entry[entryValue].Bytes)
			}
		}
	}
	return r.Err
}

// begin reads the result of a subscription. If it has recovered, its offset is the one that was asked for, and it holds
// the publications since.
func begin(r *pb.Reader, to load.Handler, channel, result []byte) {
	subscribed := r.Fields(result)
	to.Begin(channel, subscribed[subscribedEpoch].Bytes, subscribed[subscribedOffset].Uint, 0)
	for publication := range r.Repeated(result, subscribedPublications) {
		deliver(r, to, channel, publication)
	}
	to.Live(channel)
}

func deliver(r *pb.Reader, to load.Handler, channel, publication []byte) {
	fields := r.Fields(publication)
	to.Deliver(channel, fields[publicationOffset].Uint, 0, fields[publicationData].Bytes)
}
