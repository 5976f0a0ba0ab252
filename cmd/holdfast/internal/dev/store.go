package dev

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// startMemoryStore starts miniredis, an imitation of Redis that runs the real scripts, on loopback.
func startMemoryStore() (url string, stop func(), err error) {
	redis, password := miniredis.NewMiniRedis(), rand.Text()
	redis.RequireAuth(password)
	if err := redis.Start(); err != nil {
		return "", nil, fmt.Errorf("start in-memory store: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { // miniredis expires keys only when it is told that time has passed.
		for tick := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				redis.FastForward(time.Second)
			}
		}
	}()
	return "redis://:" + password + "@" + redis.Addr(), func() { cancel(); redis.Close() }, nil
}
