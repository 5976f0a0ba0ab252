package v1alpha1

import (
	"encoding/json"
	"testing"
)

func TestRolloutJSON(t *testing.T) {
	for text, want := range map[string]RolloutSpec{
		`{}`:                               {},
		`{"paused":true,"maxNodes":3}`:     {MaxNodes: 3, Paused: true},
		`{"drainRate":7,"maxNodes":"25%"}`: {MaxNodesPercent: 25, DrainRate: 7},
	} {
		var got RolloutSpec
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("%s reads as %+v, %v", text, got, err)
		}
		if written, err := json.Marshal(want); err != nil || string(written) != text {
			t.Errorf("%+v is written as %s, %v", want, written, err)
		}
	}
	if written, _ := json.Marshal(RolloutSpec{MaxNodes: 2, MaxNodesPercent: 25}); string(written) != `{"maxNodes":2}` {
		t.Errorf("a program that sets MaxNodes writes %s", written)
	}
}
