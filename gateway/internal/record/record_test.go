package record

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/holdfast-im/holdfast/test/testenv"
)

var check = testenv.Check

// The values of RFC 8448, 3: "Simple 1-RTT Handshake". Each side sends the bytes 0 to 49, and then close_notify.
const (
	rfcClientSecret = "9e40646ce79a7f9dc05af8889bce6552875afa0b06df0087f792ebb7c17504a5"
	rfcServerSecret = "a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643"
	rfcTicket       = "17030300de3a6b8f90414a97d6959c3487680de5134a2b240e6cffac116e95d41d6af8f6b580dcf3d11d63c758db289a015940252f5571" +
		"3e061dc13e078891a38efbcf5753ad8ef170ad3c7353d16d9da773b9ca7f2b9fa1b6c0d4a3d03f75e09c30ba1e62972ac46f75f7b981be63439b2999ce" +
		"13064615139891d5e4c5b406f16e3fc181a77ca475840025db2f0a77f81b5ab05b94c01346755f69232c86519d86cbeeac87aac347d143f9605d64f650" +
		"db4d023e70e952ca49fe5137121c74bc2697687e248746d6df353005f3bce18696129c8153556b3b6c6779b37bf15985684f"
	rfcClientFinished = "170303003575ec4dc238cce60b298044a71e219c56cc77b0517fe9b93c7a4bfc44d87f38f80338ac98fc46deb384bd1caeacab6867d726c40546"
	rfcClientData     = "1703030043a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5b46b395bd54a9a20441e2b62974e1f5a6292a2" +
		"977014bd1e3deae63aeebb21694915e4"
	rfcServerData = "17030300432e937e11ef4ac740e538ad36005fc4a46932fc3225d05f82aa1b36e30efaf97d90e6dffc602dcb501a59a8fcc49c4bf2e5f0a2" +
		"1c0047c2abf332540dd032e167c2955d"
	rfcClientAlert = "1703030013c9872760655666b74d7ff1153efd6db6d0b0e3"
	rfcServerAlert = "1703030013b58fd67166ebf599d24720cfbe7efa7a8864a9"
)

func unhex(text string) []byte {
	b, _ := hex.DecodeString(text)
	return b
}

func restored(s *State) *Conn {
	c := new(Conn)
	c.Restore(s)
	return c
}

func TestRFC8448(t *testing.T) {
	data := make([]byte, 50)
	for i := range data {
		data[i] = byte(i)
	}
	// The Finished stands for the records under a handshake key, which must not be counted.
	c := restored(AfterHandshake(tls.TLS_AES_128_GCM_SHA256, unhex(rfcClientSecret), unhex(rfcServerSecret), unhex(rfcClientFinished+rfcTicket)))

	if got, err := c.Open(unhex(rfcClientData)); err != nil || !bytes.Equal(got, data) {
		t.Errorf("the client's data is %x, %v", got, err)
	}
	if got, err := c.Seal(nil, data); err != nil || hex.EncodeToString(got) != rfcServerData {
		t.Errorf("the server's data is %x, %v", got, err)
	}
	if _, err := c.Open(unhex(rfcClientAlert)); !errors.Is(err, io.EOF) || !c.Notified() {
		t.Errorf("the client's alert gave %v", err)
	}
	if got, err := c.SealAlert(nil, CloseNotify); err != nil || hex.EncodeToString(got) != rfcServerAlert {
		t.Errorf("the server's alert is %x, %v", got, err)
	}
	if _, err := c.Seal(nil, data); !errors.Is(err, ErrClosed) {
		t.Errorf("sealing after close_notify gave %v", err)
	}
}

// pair returns the two ends of a connection, which have sealed seq records each.
func pair(s suite, seq uint64) (server, client *Conn) {
	up, down := bytes.Repeat([]byte{1}, s.secretBytes), bytes.Repeat([]byte{2}, s.secretBytes)
	return restored(&State{Suite: s.id, ReadSecret: up, WriteSecret: down, ReadSeq: seq, WriteSeq: seq}),
		restored(&State{Suite: s.id, ReadSecret: down, WriteSecret: up, ReadSeq: seq, WriteSeq: seq})
}

// sealInner seals any plaintext, whose last byte other than 0 is its type.
func (c *Conn) sealInner(inner string) []byte {
	sealed, _ := c.out.seal(nil, inner[len(inner)-1], []byte(inner[:len(inner)-1]))
	return sealed
}

// openAll returns the data of some records, and the first error.
func (c *Conn) openAll(sealed []byte) (string, error) {
	var all []byte
	for n := Next(sealed); n > 0; n = Next(sealed) {
		data, err := c.Open(sealed[:n])
		if all, sealed = append(all, data...), sealed[n:]; err != nil {
			return string(all), err
		}
	}
	return string(all), nil
}

func TestOpenJudgesWhatARecordHolds(t *testing.T) {
	full := string(bytes.Repeat([]byte("x"), MaxData))
	for name, tt := range map[string]struct {
		inner []string
		data  string
		err   error
	}{
		"padding":                     {[]string{"a\x00\x17\x00\x00\x00"}, "a\x00", nil},
		"no data":                     {[]string{"\x17", "a\x17"}, "a", nil},
		"the most data":               {[]string{full + "\x17"}, full, nil},
		"too much data":               {[]string{full + "x\x17"}, "", ErrRecordOverflow},
		"too much padding":            {[]string{full + "\x17\x00"}, "", ErrRecordOverflow},
		"only padding":                {[]string{"\x00\x00"}, "", ErrUnexpectedMessage},
		"change_cipher_spec":          {[]string{"\x01\x14"}, "", ErrUnexpectedMessage},
		"user_canceled, close_notify": {[]string{"a\x17", "\x01\x5a\x15", "\x01\x00\x15", "b\x17"}, "a", io.EOF},
		"a fatal alert":               {[]string{"\x02\x50\x15"}, "", ErrClosed},
		"half an alert":               {[]string{"\x01\x15"}, "", ErrDecode},
		"an empty alert":              {[]string{"\x15"}, "", ErrUnexpectedMessage},
		"an empty handshake record":   {[]string{"\x16"}, "", ErrUnexpectedMessage},
		"a ClientHello":               {[]string{"\x01\x00\x00\x01\x00\x16"}, "", ErrUnexpectedMessage},
		"a KeyUpdate of a third kind": {[]string{keyUpdateHeader + "\x02\x16"}, "", ErrIllegalParameter},
		"bytes after a KeyUpdate":     {[]string{keyUpdateHeader + "\x00\x18\x16"}, "", ErrUnexpectedMessage},
		"data inside a KeyUpdate":     {[]string{"\x18\x16", "a\x17"}, "", ErrUnexpectedMessage},
		"the old key after an update": {[]string{keyUpdateHeader + "\x00\x16", "a\x17"}, "", ErrBadRecordMAC},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := pair(suites[0], 0)
			var sealed []byte
			for _, inner := range tt.inner {
				sealed = append(sealed, client.sealInner(inner)...)
			}
			if data, err := server.openAll(sealed); data != tt.data || !errors.Is(err, tt.err) {
				t.Errorf("got %.20q and %v, want %.20q and %v", data, err, tt.data, tt.err)
			}
			if _, err := server.Open(client.sealInner("more\x17")); (err == nil) != (tt.err == nil) {
				t.Errorf("the next record gave %v", err)
			}
		})
	}
}

func TestOpenRefusesChangedRepeatedAndSkippedRecords(t *testing.T) {
	for _, s := range suites {
		_, client := pair(s, 0)
		first, second := client.sealInner("first\x17"), client.sealInner("second\x17")
		inputs := [][]byte{slices.Concat(first, first), second, {23, 3, 3, 0xff, 0xff}, {23, 3, 3, 0, 0}}
		for bit := range 8 * len(first) {
			changed := slices.Concat(first, make([]byte, MaxBytes)) // so that a longer record is whole
			changed[bit/8] ^= 1 << (bit % 8)
			inputs = append(inputs, changed)
		}
		for i, input := range inputs {
			server, _ := pair(s, 0)
			if data, err := server.openAll(input); !errors.As(err, new(AlertError)) || i > 0 && data != "" {
				t.Fatalf("suite %x, input %d: got %q and %v", s.id, i, data, err)
			}
		}
	}
}

func TestKeyUpdateMayBeSplitAndMovedAnywhere(t *testing.T) {
	for _, s := range suites {
		server, client := pair(s, 7)
		for _, b := range []byte(keyUpdateHeader + "\x01") {
			_, err := server.Open(client.sealInner(string([]byte{b, typeHandshake})))
			check(t, err)
			server = restored(server.State())
		}
		check(t, client.out.update())
		sealed, err := server.Seal(nil, []byte("answer"))
		check(t, err)
		if data, err := client.openAll(sealed); data != "answer" || err != nil || client.in.seq != 1 || client.updateOwed {
			t.Errorf("got %q and %v at record %d, want the answer under a new key, and no request", data, err, client.in.seq)
		}
		if data, err := server.openAll(client.sealInner("new\x17")); data != "new" || err != nil {
			t.Errorf("the client's new key gave %q and %v", data, err)
		}
	}
}

func TestBothKeysChangeBeforeOneWearsOut(t *testing.T) {
	server, client := pair(suites[0], recordsPerKey-1)
	for range 2 {
		sealed, err := server.Seal(nil, []byte("x"))
		check(t, err)
		_, err = client.openAll(sealed)
		check(t, err)
	}
	if server.out.seq != 1 || client.in.seq != 1 || !client.updateOwed {
		t.Errorf("the records are at %d and %d, and the client's update is owed: %t", server.out.seq, client.in.seq, client.updateOwed)
	}
}

func TestAnInvalidStateIsClosed(t *testing.T) {
	secret := make([]byte, 32)
	for name, s := range map[string]*State{
		"none":           {},
		"a 1.2 suite":    {Suite: tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, ReadSecret: secret, WriteSecret: secret},
		"no secret":      {Suite: tls.TLS_AES_128_GCM_SHA256, ReadSecret: secret},
		"a short secret": {Suite: tls.TLS_AES_256_GCM_SHA384, ReadSecret: secret, WriteSecret: secret},
		"a long update":  {Suite: tls.TLS_AES_128_GCM_SHA256, ReadSecret: secret, WriteSecret: secret, UpdateRead: 5},
		"the last nonce": {Suite: tls.TLS_AES_128_GCM_SHA256, ReadSecret: secret, WriteSecret: secret, ReadSeq: math.MaxUint64, WriteSeq: math.MaxUint64},
	} {
		_, sealErr := restored(s).Seal(nil, []byte("x"))
		if _, openErr := restored(s).Open(unhex(rfcClientData)); !errors.Is(sealErr, ErrClosed) || !errors.Is(openErr, ErrClosed) {
			t.Errorf("%s: sealing gave %v, and opening %v", name, sealErr, openErr)
		}
	}
}

// FuzzConn gives a server raw bytes, and then records that hold any plaintext, between which it seals and is moved. It
// must not panic, take forged data, lose real data, or seal twice under one secret and number.
func FuzzConn(f *testing.F) {
	f.Add(uint8(0), unhex(rfcClientData), []byte("a\x17"))
	f.Add(uint8(1), []byte{}, []byte("\x18\x00\x16|\x00\x01\x01\x16|a\x17\x00|"+keyUpdateHeader+"\x01\x16|\x01\x00\x15"))
	f.Add(uint8(2), []byte{23, 3, 3, 0xff, 0xff}, []byte("\x01\x5a\x15|\x17|\x02\x28\x15"))
	f.Fuzz(func(t *testing.T, choice uint8, raw, script []byte) {
		s := suites[int(choice)%len(suites)]
		server, _ := pair(s, 0)
		if data, _ := server.openAll(bytes.Clone(raw)); data != "" {
			t.Fatalf("forged data %q was taken", data)
		}

		type nonce struct {
			secret string
			seq    uint64
		}
		used := map[nonce]bool{}
		server, client := pair(s, recordsPerKey-uint64(choice)/8)
		for inner := range bytes.FieldsFuncSeq(script[:min(len(script), MaxData)], func(r rune) bool { return r == '|' }) {
			data, err := server.Open(client.sealInner(string(inner)))
			if err != nil {
				return
			}
			if want, isData := bytes.CutSuffix(bytes.TrimRight(inner, "\x00"), []byte{typeData}); isData != (data != nil) || isData && !bytes.Equal(data, want) {
				t.Fatalf("%q gave %q", inner, data)
			}
			if server.in.seq == 0 {
				check(t, client.out.update())
			}

			server = restored(server.State())
			sealed, err := server.Seal(nil, data)
			check(t, err)
			for n := Next(sealed); n > 0; n = Next(sealed) {
				at := nonce{string(client.in.secret[:]), client.in.seq}
				if _, err := client.Open(sealed[:n]); err != nil || used[at] {
					t.Fatalf("record %d gave %v; its nonce had been used: %t", at.seq, err, used[at])
				}
				used[at], sealed = true, sealed[n:]
			}
		}
	})
}

func BenchmarkSeal(b *testing.B) {
	for name, idle := range map[string]bool{"active": false, "idle": true} {
		b.Run(name, func(b *testing.B) {
			server, _ := pair(suites[0], 0)
			buf, data := make([]byte, 0, MaxBytes), make([]byte, 200)
			for b.ReportAllocs(); b.Loop(); {
				if _, _ = server.Seal(buf, data); idle {
					server.DropCiphers()
				}
			}
		})
	}
}
