package dev

import (
	"fmt"
	"io"
	"os"
	"strings"
)

func welcome(out io.Writer, clients, api string, config Config) error {
	store := "in memory: nothing is kept unless --redis is given"
	switch {
	case config.RedisURL != "" && config.ArchiveURL != "":
		store = "the Redis given by --redis, and the archive"
	case config.RedisURL != "":
		store = "the Redis given by --redis"
	case config.ArchiveURL != "":
		store = "in memory, and the archive"
	}
	program := os.Args[0]
	if strings.Contains(program, "go-build") {
		program = "go run ./cmd/holdfast"
	}
	chat, url := program+" chat", "ws://"+clients
	if config.TLSCertFile != "" {
		url = "wss://" + clients
	}
	if url != "ws://127.0.0.1:8002" {
		chat += " --url " + url
	}
	text := withoutAuthentication
	if config.App.Authenticates() {
		text = withAuthentication
	}
	_, err := fmt.Fprintf(out, text+sendAsBackend, url, api, apiKey, store, chat)
	return err
}

const withoutAuthentication = `Holdfast is running, without authentication.

  Demo page    http://%[2]s/
  Clients      %[1]s   (a token is the user's ID)
  Backend API  http://%[2]s (the key is %[3]q)
  Store        %[4]s

Open the demo page, or try it in two more terminals:

  %[5]s --token alice --to bob
  %[5]s --token bob --to alice

`

const withAuthentication = `Holdfast is running, and checks tokens.

  Clients      %[1]s   (tokens come from your application)
  Backend API  http://%[2]s (the key is %[3]q)
  Store        %[4]s

Try one of your tokens in another terminal:

  %[5]s --token "$TOKEN" --to bob

`

const sendAsBackend = `Or send as your backend would:

  curl http://%[2]s/holdfast.backend.v1.Backend/Send \
    -H 'Authorization: Bearer %[3]s' -H 'Content-Type: application/json' \
    -d '{"message": {"uuid": "1", "sender_id": "shop", "receiver_id": "bob", "content": "Hello"}}'

`
