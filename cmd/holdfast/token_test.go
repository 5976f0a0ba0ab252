package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestTokenClaims(t *testing.T) {
	const secret = "a secret that signs the tokens of this test"
	file := filepath.Join(t.TempDir(), "secret")
	testenv.Check(t, os.WriteFile(file, []byte(secret), 0o600))

	for name, tc := range map[string]struct {
		flags []string
		want  string
	}{
		"write to anyone": {nil, `{"sub":"ann"}`},
		"write to nobody": {[]string{"--send", ""}, `{"send":[],"sub":"ann"}`},
		"write to some":   {[]string{"--send", "bob", "--send", "a,b*"}, `{"send":["bob","a,b*"],"sub":"ann"}`},
		"watch":           {[]string{"--watch", "team-*"}, `{"sub":"ann","watch":["team-*"]}`},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			cmd := tokenCommand()
			cmd.SetOut(&out)
			cmd.SetArgs(append([]string{"ann", "--jwt-secret-file", file}, tc.flags...))
			testenv.Check(t, cmd.Execute())

			claims := jwt.MapClaims{}
			key := func(*jwt.Token) (any, error) { return []byte(secret), nil }
			_, err := jwt.ParseWithClaims(strings.TrimSpace(out.String()), claims, key)
			testenv.Check(t, err)
			delete(claims, "exp")
			got, err := json.Marshal(claims)
			testenv.Check(t, err)
			if string(got) != tc.want {
				t.Errorf("got the claims %s, want %s", got, tc.want)
			}
		})
	}
}
