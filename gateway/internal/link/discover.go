package link

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/gateway/internal/clock"
)

const (
	// resolveInterval is how often names are looked up. gRPC's own resolver would not see a new StateServer while the
	// old ones stay up.
	resolveInterval = 2 * time.Second

	minRedialPause = 50 * time.Millisecond
	maxRedialPause = time.Second

	// warnInterval spaces the warnings about having no StateServer.
	warnInterval = 30 * time.Second
)

// discover follows each configured address until ctx ends.
func (p *Pool) discover(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, address := range p.config.Addresses {
		wg.Go(func() { p.follow(ctx, address) })
	}
}

// follow keeps a link to each IP address of one name. When an IP address is no longer listed its link is left to
// finish, as the StateServer announces its own shutdown.
func (p *Pool) follow(ctx context.Context, address string) {
	var wg sync.WaitGroup
	defer wg.Wait()
	listed := map[string]context.CancelFunc{}
	for {
		found, err := resolve(ctx, address)
		if err != nil {
			p.warn(address, err)
		} else {
			for addr, unlist := range listed {
				if !found[addr] {
					unlist()
					delete(listed, addr)
				}
			}
		}
		for addr := range found {
			if listed[addr] == nil {
				whileListed, unlist := context.WithCancel(ctx)
				listed[addr] = unlist
				wg.Go(func() { p.redial(ctx, whileListed, addr) })
			}
		}
		if !clock.Sleep(ctx, resolveInterval, nil) {
			return
		}
	}
}

func resolve(ctx context.Context, address string) (map[string]bool, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	found := make(map[string]bool, len(ips))
	for _, ip := range ips {
		found[net.JoinHostPort(ip, port)] = true
	}
	return found, err
}

func (p *Pool) redial(ctx, whileListed context.Context, addr string) {
	for pause := minRedialPause; ; pause = min(2*pause, maxRedialPause) {
		started := time.Now()
		if err := p.connect(ctx, addr); err != nil {
			p.warn(addr, err)
		}
		if time.Since(started) > maxRedialPause {
			pause = minRedialPause
		}
		if !clock.Sleep(whileListed, pause, nil) {
			return
		}
	}
}

// warn logs a failure to connect. Those are routine during a deploy, and so matter only while there is no link at all.
func (p *Pool) warn(addr string, err error) {
	if !errors.Is(err, context.Canceled) && !p.stopped.Load() && p.Servers() == 0 {
		p.warnings.Do(func() { p.config.Log.Warn("no StateServer can be reached", "address", addr, "error", err) })
	}
}
