package json

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/internal/envelope"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var check = testenv.Check

func command(kind protocol.CommandType, requestID uint32, data proto.Message) *protocol.Command {
	encoded, _ := proto.Marshal(data)
	return &protocol.Command{Type: kind, RequestId: requestID, Data: encoded}
}

func encoded(c *protocol.Command) string {
	start, rest := encode(envelope.Marshal(c), nil)
	return string(start) + string(rest)
}

func TestEveryTypeIsKnown(t *testing.T) {
	for number, name := range protocol.CommandType_name {
		if _, ok := dataTypes[protocol.CommandType(number)]; !ok && number != 0 {
			t.Errorf("dataTypes lacks %s", name)
		}
	}
}

func TestDecode(t *testing.T) {
	login := command(protocol.CommandType_LOGIN, 1, &protocol.LoginCommand{Token: "a", DeviceId: "d"})
	mark := command(protocol.CommandType_MARK, 0, &protocol.MarkCommand{ReadSeq: 1<<63 + 1})
	for message, want := range map[string]*protocol.Command{
		`{"type": "LOGIN", "request_id": 1, "data": {"token": "a", "device_id": "d"}}`:                                    login,
		`{"data": {"deviceId": "d", "token": "a", "resume": null}, "requestId": "1", "type": 1}`:                          login,
		"\ufeff {\"type\":\"LOGIN\",\"request_id\":1.0,\"d\\u0061ta\"\t: {\"token\":\"\\u0061\",\"deviceId\":\"d\"}}\r\n": login,
		`{"type": "MARK", "data": {"read_seq": 9223372036854775809}}`:                                                     mark,
		`{"type": "MARK", "data": {"read_seq": "9223372036854775809"}}`:                                                   mark,
		`{"type": "HEARTBEAT"}`:               {Type: protocol.CommandType_HEARTBEAT},
		`{"type": "HEARTBEAT", "data": null}`: {Type: protocol.CommandType_HEARTBEAT},
		`{"type": 1000, "data": "+/8="}`:      {Type: 1000, Data: []byte{0xfb, 0xff}},
		`{"type": 99, "data": "-_8"}`:         {Type: 99, Data: []byte{0xfb, 0xff}},
	} {
		got, err := decode([]byte(message))
		if diff := cmp.Diff(want, envelope.Read(got), protocmp.Transform()); err != nil || diff != "" {
			t.Errorf("%s gave %v, and (-want +got):\n%s", message, err, diff)
		}
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	const login = `{"type": "LOGIN", "request_id": 7, `
	for message, want := range map[string]string{
		``:                                                                      "UNKNOWN 0 malformed JSON at byte 0",
		`[{"type": "LOGIN"}]`:                                                   "UNKNOWN 0 a message must be one JSON object",
		`{"type": "LOGIN"} {}`:                                                  "LOGIN 0 malformed JSON at byte 19",
		login + `"data": {"token": alice}}`:                                     "LOGIN 7 malformed JSON at byte 54, after `\": \"LOGIN\", \"request_id\": 7, \"data\": {\"token\": a`",
		`{"requestId": 7}`:                                                      "UNKNOWN 7 type is missing",
		`{"type": "login", "request_id": 7}`:                                    "UNKNOWN 7 type: ",
		`{"type": 1, "request_id": -1}`:                                         "LOGIN 0 request_id: ",
		login + `"token": "a"}`:                                                 "LOGIN 7 token: ",
		login + `"data": "YQ=="}`:                                               "LOGIN 7 data must be an object",
		login + `"data": {"tokn": "a"}}`:                                        "LOGIN 7 data.tokn: ",
		login + `"data": {"token": 5}}`:                                         "LOGIN 7 data.token: ",
		login + `"data": {"token": "\ud83d"}}`:                                  "LOGIN 7 data.token is not valid Unicode",
		login + `"data": {"features": "a"}}`:                                    "LOGIN 7 data.features: ",
		login + `"data": {"extra": "no base64!"}}`:                              "LOGIN 7 data.extra: ",
		login + `"data": {"resume": [{}, {}, {"seq": 1.5}, {}, 4]}}`:            "LOGIN 7 data.resume[2].seq: ",
		login + `"data": {"from_head": true, "fromHead": true}}`:                "LOGIN 7 data: ",
		login + `"data": {}, "data": "YQ=="}`:                                   "LOGIN 7 proto",
		login + `"data": {"` + strings.Repeat("é", 1000) + `": 1}}`:             "LOGIN 7 data.ééé",
		login + `"data": {"resume": ` + nested(6) + `}}`:                        "LOGIN 7 data.resume[0]: ",
		login + `"data": {"resume": ` + nested(100000) + `}}`:                   "LOGIN 7 JSON is nested more than 8 deep at byte 61",
		login + `"data": {"resume": [` + strings.Repeat("{},", 80000) + `{}]}}`: "LOGIN 7 a list or an object has more than 2000 elements",
		`{"type": 1000, "data": {"a": 1}}`:                                      "1000 0 data must be a string of base64",
		`{"type": 1000, "data": "!"}`:                                           "1000 0 data: ",
		`{"type": "AMEND", "data": {"recall": true, "edit": {}}}`:               "AMEND 0 data: ",
		`{"type": "MESSAGE", "data": {"conversation_type": "direct"}}`:          "MESSAGE 0 data.conversation_type: ",
	} {
		_, err := decode([]byte(message))
		refusal, ok := errors.AsType[*codec.RefusalError](err)
		if !ok {
			t.Errorf("%.100s gave %v", message, err)
			continue
		}
		reply := envelope.Read(refusal.Reply)
		if got := fmt.Sprint(reply.GetType(), " ", reply.GetRequestId(), " ", reply.GetMsg()); !strings.HasPrefix(got, want) ||
			reply.GetCode() != 3 || len(reply.GetMsg()) > maxMsgBytes {
			t.Errorf("%.100s gave code %d and %q, want %q", message, reply.GetCode(), got, want)
		}
	}
	if _, err := decode([]byte(`{"type": "` + "\xff" + `"}`)); !errors.Is(err, errNotUTF8) {
		t.Errorf("bytes that are not UTF-8 gave %v", err)
	}
}

func TestCostFollowsTheValuesAndTheBytes(t *testing.T) {
	cursors := strings.Repeat(`{"stream": "topic:a", "epoch": "e", "seq": "1", "tag": 1},`, protocol.MaxCursors)
	for message, want := range map[string]int{
		`{"type": "MESSAGE", "data": {"uuid": "1", "receiver_id": "bob", "content": "hello"}}`: 0,
		`{"type": "MESSAGE", "data": {"content": "` + strings.Repeat(`[{,\"\\,`, 5000) + `"}}`: 2,
		`{"type": "LOGIN", "data": {"resume": [` + cursors + `{}]}}`:                           154,
	} {
		if _, err := decode([]byte(message)); err != nil || extraCost([]byte(message)) != want {
			t.Errorf("%.60s costs %d further commands and gives %v, want %d", message, extraCost([]byte(message)), err, want)
		}
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestEncode(t *testing.T) {
	entry := command(protocol.CommandType_MESSAGE, 0, &protocol.MessageCommand{Content: "\"é\n", SentAt: 5})
	entry.Cursor = &protocol.Cursor{Stream: "user:a", Seq: 1, Tag: 1 << 31}
	const entryJSON = `{"type":"MESSAGE","cursor":{"stream":"user:a","seq":"1","tag":2147483648},"data":{"content":"\"é\n","sent_at":"5"}}`
	for want, c := range map[string]*protocol.Command{
		entryJSON:                           entry,
		`{"type":"MESSAGE","request_id":1}`: command(protocol.CommandType_MESSAGE, 1, nil),
		`{"type":"HISTORY","data":{}}`:      command(protocol.CommandType_HISTORY, 0, nil),
		`{"type":"HISTORY","data":{"entries":[` + entryJSON + `],"more":true}}`: command(protocol.CommandType_HISTORY, 0,
			&protocol.HistoryReply{Entries: []*protocol.Command{entry}, More: true}),
		`{"type":"CONVERSATIONS","data":{"conversations":[{"last":` + entryJSON + `}]}}`: command(protocol.CommandType_CONVERSATIONS, 0,
			&protocol.ConversationsReply{Conversations: []*protocol.Conversation{{Last: entry}}}),
		`{"type":"LOGIN","data":{"max_receive_bytes":600}}`: command(protocol.CommandType_LOGIN, 0, &protocol.LoginReply{MaxReceiveBytes: 100}),
		`{"type":"LOGIN","code":16,"msg":"no"}`:             {Type: protocol.CommandType_LOGIN, Code: 16, Msg: "no"},
		`{"type":"UNKNOWN","code":3}`:                       {Code: 3},
		`{"type":1000,"data":"+/8="}`:                       {Type: 1000, Data: []byte{0xfb, 0xff}},
		`{"type":"EVENT","data":"+/8="}`:                    {Type: protocol.CommandType_EVENT, Data: []byte{0xfb, 0xff}},
	} {
		if got := encoded(c); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestASnapshotIsEncodedOnceForAllWhoOpenItTogether(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	open := func(seq uint64, snapshot string) []byte {
		tail := command(0, 0, &protocol.Begin{Snapshot: []byte(snapshot)}).GetData()
		head := envelope.Marshal(&protocol.Command{Type: protocol.CommandType_BEGIN, Cursor: &protocol.Cursor{Seq: seq}})
		start, rest := encode(protowire.AppendVarint(protowire.AppendTag(head, 2, protowire.BytesType), uint64(len(tail))), tail)
		want := fmt.Sprintf(`{"type":"BEGIN","cursor":{"seq":"%d"},"data":{"snapshot":%q}}`, seq, base64.StdEncoding.EncodeToString([]byte(snapshot)))
		if got := string(start) + string(rest); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		return rest
	}
	if first, second := open(1, "state"), open(2, "state"); &first[0] != &second[0] {
		t.Error("it was encoded twice")
	}
	open(2, "other")
}

// fill sets some fields of a message at random. It leaves out those that differ from protobuf's JSON on purpose.
func fill(rng *rand.Rand, m protoreflect.Message) proto.Message {
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		f := fields.Get(i)
		if rng.IntN(4) == 0 || f.Name() == "max_receive_bytes" || f.Message() != nil && f.Message().Name() == "Command" {
			continue
		}
		if !f.IsList() {
			m.Set(f, randomValue(rng, f, m.NewField(f)))
			continue
		}
		for list := m.Mutable(f).List(); rng.IntN(3) > 0; {
			list.Append(randomValue(rng, f, list.NewElement()))
		}
	}
	return m.Interface()
}

func randomValue(rng *rand.Rand, f protoreflect.FieldDescriptor, zero protoreflect.Value) protoreflect.Value {
	n, text := rng.Uint64()*rng.Uint64N(2), string([]rune("a\x00\"\\<\u2028é😀\x7f\t")[rng.IntN(11):])
	if f.Message() != nil {
		return protoreflect.ValueOfMessage(fill(rng, zero.Message()).ProtoReflect())
	}
	return protoreflect.ValueOf(map[protoreflect.Kind]any{
		protoreflect.BoolKind: n > 0, protoreflect.EnumKind: protoreflect.EnumNumber(n % 10),
		protoreflect.StringKind: text, protoreflect.BytesKind: []byte(text),
		protoreflect.Int32Kind: int32(n), protoreflect.Uint32Kind: uint32(n), protoreflect.Fixed32Kind: uint32(n),
		protoreflect.Int64Kind: int64(n), protoreflect.Uint64Kind: n,
	}[f.Kind()])
}

func TestEveryMessageIsAsProtojsonHasIt(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for number := range protocol.CommandType(30) {
		for range 50 {
			if dataType := dataTypes[number].fromServer; dataType != nil {
				m := fill(rng, dataType.ProtoReflect().New())
				theirs, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
				check(t, err)
				var got, want any
				check(t, errors.Join(json.Unmarshal(appendMessage(nil, m.ProtoReflect()), &got), json.Unmarshal(theirs, &want)))
				if diff := cmp.Diff(want, got); diff != "" {
					t.Fatalf("%v (-protojson +ours):\n%s", number, diff)
				}
			}
			if dataType := dataTypes[number].fromClient; dataType != nil {
				want, got := fill(rng, dataType.ProtoReflect().New()), dataType.ProtoReflect().New().Interface()
				decoded, err := decode(fmt.Appendf(nil, `{"type": "%v", "data": %s}`, number, protojson.Format(want)))
				if check(t, errors.Join(err, proto.Unmarshal(envelope.Read(decoded).GetData(), got))); !proto.Equal(got, want) {
					t.Fatalf("%v: got %v, want %v", number, got, want)
				}
			}
		}
	}
}

// FuzzCodec checks that any text is a Command or gets a reply, and that any bytes from a server become JSON.
func FuzzCodec(f *testing.F) {
	f.Add([]byte(`{"type": "LOGIN", "request_id": 1, "data": {"token": "a", "resume": [{"seq": 1}]}}`))
	f.Add([]byte(`{"type": 1000, "data": "YQ=="`))
	f.Add(envelope.Marshal(command(protocol.CommandType_BEGIN, 0, &protocol.Begin{Snapshot: []byte("x")})))
	f.Fuzz(func(t *testing.T, message []byte) {
		decoded, err := decode(message)
		if refusal, ok := errors.AsType[*codec.RefusalError](err); ok {
			decoded = refusal.Reply
		}
		if envelope.Read(decoded) == nil {
			t.Errorf("it became %q, which is no Command", decoded)
		}
		for _, cut := range []int{len(message), len(message) / 2} {
			if start, rest := encode(message[:cut], message[cut:]); !json.Valid(append(start, rest...)) {
				t.Errorf("it became %s%s", start, rest)
			}
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	c := command(protocol.CommandType_MESSAGE, 1, &protocol.MessageCommand{Uuid: "1", ReceiverId: "bob", Content: strings.Repeat("x", 128)})
	text, binary := []byte(encoded(c)), envelope.Marshal(c)
	worst := []byte(`{"type": 1, "data": {"features": [` + strings.Repeat(`"",`, maxElements-1) + `""], "resume": [` +
		strings.Repeat(`{"stream":"","epoch":"","seq":1,"tag":1},`, maxElements-1) + `1]}}`)
	for name, run := range map[string]func(){
		"decode": func() { _, _ = decode(text) }, "encode": func() { encode(binary, nil) }, "worst refusal": func() { _, _ = decode(worst) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				run()
			}
		})
	}
}
