package dev

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// memoryStore is an imitation of Redis on loopback. It runs the real scripts.
type memoryStore struct {
	url  string
	stop func()
}

func startMemoryStore() (*memoryStore, error) {
	redis, password := miniredis.NewMiniRedis(), rand.Text()
	redis.RequireAuth(password)
	if err := redis.Start(); err != nil {
		return nil, fmt.Errorf("start in-memory store: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { // Its keys expire only as it is told that time has passed.
		for tick := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				redis.FastForward(time.Second)
			}
		}
	}()
	return &memoryStore{
		url:  "redis://:" + password + "@" + redis.Addr(),
		stop: func() { cancel(); redis.Close() },
	}, nil
}
