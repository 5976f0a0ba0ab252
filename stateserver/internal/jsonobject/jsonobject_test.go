package jsonobject

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFieldsKeepsOrderRepeatsAndValuesAsWritten(t *testing.T) {
	got, err := Fields([]byte(` { "b" : 1.50 , "\u0061": {"x": "}\""}, "b": null, "` + "\xff" + `": [ ] } `))
	want := []Field{
		{"b", json.RawMessage(`1.50`)},
		{"a", json.RawMessage(`{"x": "}\""}`)},
		{"b", json.RawMessage(`null`)},
		{"\uFFFD", json.RawMessage(`[ ]`)}, // A name may be quoted in an error, which must be valid UTF-8.
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("Fields: %v (-want +got):\n%s", err, diff)
	}
}

func TestFieldsRefusesAnythingButOneObject(t *testing.T) {
	for _, data := range []string{``, `null`, `[{}]`, `"{}"`, `{`, `{"a":1,}`, `{a:1}`, `{} {}`} {
		if fields, err := Fields([]byte(data)); err == nil {
			t.Errorf("Fields(%q) = %q, want an error", data, fields)
		}
	}
}

func TestIDIsExactOrRefused(t *testing.T) {
	for value, want := range map[string]string{
		`"zoë"`: "zoë", `"zo\u00eb"`: "zoë", `12345678901234567890`: "12345678901234567890", `42.0`: "42",
		`1e3`: "", `true`: "", `"\ud83d"`: "", "\"a\xff\"": "",
	} {
		object, err := Parse([]byte(`{"id":` + value + `}`))
		if err != nil {
			t.Fatalf("Parse with the ID %q: %v", value, err)
		}
		if got := object.ID("id"); got != want || (object.Err() != nil) != (want == "") {
			t.Errorf("the ID %q reads as %q, %v; want %q", value, got, object.Err(), want)
		}
	}
}
