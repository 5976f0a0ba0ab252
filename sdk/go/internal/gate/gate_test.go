package gate_test

import (
	"math/rand/v2"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
)

const inbox = "user:alice"

// world is an application behind a gate, and a server that says anything at any time.
type world struct {
	gate.Gate
	t          *testing.T
	generation uint64
	stored     gate.Cursor  // what the application has committed
	running    *gate.Cursor // what it is committing
	begin      bool         // that is a BEGIN
}

func (w *world) store() []gate.Cursor {
	if w.stored == (gate.Cursor{}) {
		return nil
	}
	return []gate.Cursor{w.stored}
}

// step takes an action from one byte and its details from another.
func (w *world) step(action, detail byte) {
	generation := w.generation - uint64(detail>>7)
	at := gate.Cursor{Stream: inbox, Epoch: w.stored.Epoch, Seq: max(w.stored.Seq+uint64(detail&3), 1) - 1}
	if detail&12 == 12 || at.Epoch == "" {
		at.Epoch = string(rune('a' + detail>>4&1))
	}

	switch action %= 16; {
	case action == 0:
		w.generation = w.Connect()
	case action == 1:
		if w.Load(generation, w.store()) {
			w.Login(1)
		}
	case action == 2:
		w.Answered(generation, inbox)
	case action >= 13 && w.running != nil:
		w.extend(generation, at, detail)
	case w.running != nil: // A client judges no frame until the commit is over.
		succeeded, inDoubt := detail&3 > 0, detail&4 > 0
		if succeeded || inDoubt {
			w.stored = *w.running
		}
		w.running = nil
		if applied := w.Committed(succeeded) == gate.Applied; applied != succeeded {
			w.t.Fatalf("applied is %t for a commit whose success was %t", applied, succeeded)
		}
	case action == 3:
		w.resubscribe()
	case action == 4:
		w.judged(generation, w.Live(generation, at), at)
	case action == 5:
		w.judged(generation, w.End(generation, inbox, 7<<(detail&1)), at)
	case action <= 8:
		reason := protocol.BeginReason(1 + detail>>4%6)
		verdict := w.Begin(generation, at, reason)
		if verdict == gate.Resumed && at != w.stored {
			w.t.Fatalf("resumed at %v, and the application is at %v", at, w.stored)
		}
		w.judged(generation, verdict, at)
		w.begin = true
	default:
		verdict := w.Deliver(generation, at)
		if verdict == gate.Commit && (at.Epoch != w.stored.Epoch || at.Seq != w.stored.Seq+1) {
			w.t.Fatalf("%v is to be committed after %v", at, w.stored)
		}
		w.judged(generation, verdict, at)
	}
}

func (w *world) judged(generation uint64, verdict gate.Verdict, at gate.Cursor) {
	if stale := generation != w.generation; stale != (verdict == gate.Stale) {
		w.t.Fatalf("%s for generation %d in generation %d", verdict, generation, w.generation)
	}
	if verdict == gate.Commit {
		w.running, w.begin = &at, false
	}
}

// extend offers the running commit an entry near its last one.
func (w *world) extend(generation uint64, at gate.Cursor, detail byte) {
	at.Seq = w.running.Seq + uint64(detail&3)
	if !w.Extend(generation, at) {
		return
	}
	if w.begin || generation != w.generation || at.Epoch != w.running.Epoch || at.Seq != w.running.Seq+1 {
		w.t.Fatalf("%v of generation %d has joined the commit of %v in generation %d", at, generation, *w.running, w.generation)
	}
	w.running = &at
}

func (w *world) resubscribe() {
	if w.InDoubt(inbox) {
		w.Reload(inbox, w.store())
	}
	if w.IsHeld(inbox) {
		w.Subscribe(inbox)
	}
}

// play runs a script, and then checks that an honest server gets the next entry through.
func play(t *testing.T, script []byte) {
	w := &world{t: t, stored: gate.Cursor{Stream: inbox, Epoch: "a", Seq: 120}}
	w.generation = w.Connect()
	for ; len(script) >= 2; script = script[2:] {
		w.step(script[0], script[1])
	}
	if w.running != nil {
		w.step(3, 1)
	}

	w.generation = w.Connect()
	w.Load(w.generation, w.store())
	w.Login(1)
	verdict := w.Begin(w.generation, w.stored, protocol.BeginReason_RESUMED)
	if verdict == gate.Gap { // A stream that had ended is left out of the login.
		w.resubscribe()
		w.Answered(w.generation, inbox)
		verdict = w.Begin(w.generation, w.stored, protocol.BeginReason_RESUMED)
	}
	next := w.stored
	next.Seq++
	if delivery := w.Deliver(w.generation, next); verdict != gate.Resumed || delivery != gate.Commit {
		t.Fatalf("at %v, BEGIN is %s and the next entry is %s", w.stored, verdict, delivery)
	}
}

func TestOnlyTheNextEntryIsEverCommitted(t *testing.T) {
	random, script := rand.NewChaCha8([32]byte{1}), make([]byte, 400)
	for range 1000 {
		_, _ = random.Read(script)
		play(t, script)
	}
}

func FuzzGate(f *testing.F) {
	f.Add([]byte{1, 0, 6, 1, 9, 2, 9, 1, 9, 1, 9, 3, 3, 0, 2, 0, 6, 1, 9, 2, 0, 0, 9, 4})
	f.Add([]byte{1, 0, 6, 1, 9, 2, 13, 1, 13, 2, 13, 1, 9, 1, 9, 2, 13, 1, 9, 4}) // Two batches; the second is in doubt.
	f.Fuzz(play)
}
