package certificate

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/holdfast-im/holdfast/internal/secretfile"
)

// Files is a server's certificate, which follows its two files. One goroutine may call Reload, and any may call Status.
type Files struct {
	chainPath, keyPath string
	log                *slog.Logger
	status             atomic.Pointer[Status]

	// These are the files as last read, and what Parse made of them.
	chain, key []byte
	parsed     *tls.Certificate
	parseErr   error
}

// Status is the certificate in use.
type Status struct {
	Certificate *tls.Certificate
	// Problem is empty if that is the one in the files, and is valid now. Otherwise it is what is wrong with the files.
	Problem string
}

// Load reads the files. It fails if they have no certificate, but not for one that is out of date: a gateway that has
// that can still take connections over, and waits for the renewal.
func Load(chainPath, keyPath string, log *slog.Logger, now time.Time) (*Files, error) {
	f := &Files{chainPath: chainPath, keyPath: keyPath, log: log}
	found, err := f.read()
	if err != nil {
		return nil, fmt.Errorf("read the TLS certificate: %w", err)
	}
	f.status.Store(&Status{Certificate: found, Problem: "its dates have not been checked"})
	f.Reload(now)
	return f, nil
}

// Status returns the result of the last Reload, which must not be modified.
func (f *Files) Status() *Status { return f.status.Load() }

// Reload reads the files again, and logs any change. It keeps the last certificate unless they have one that is valid now.
func (f *Files) Reload(now time.Time) {
	last := f.Status()
	found, err := f.read()
	if err == nil {
		err = CheckDates(found, now)
	}
	next := &Status{Certificate: found}
	if err != nil {
		next = &Status{Certificate: last.Certificate, Problem: err.Error()}
	}
	if *next == *last {
		return
	}
	f.status.Store(next)
	if leaf := next.Certificate.Leaf; err != nil {
		f.log.Error("the TLS certificate's files are unusable, so the last one stays in use", "error", err, "expires", leaf.NotAfter)
	} else {
		f.log.Info("using a TLS certificate", "names", leaf.DNSNames, "serial", leaf.SerialNumber.Text(16), "expires", leaf.NotAfter)
	}
}

// read returns the certificate that is in the files now.
func (f *Files) read() (*tls.Certificate, error) {
	chain, chainErr := secretfile.Read(f.chainPath)
	key, keyErr := secretfile.Read(f.keyPath)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return nil, err
	}
	if !bytes.Equal(chain, f.chain) || !bytes.Equal(key, f.key) {
		f.chain, f.key = chain, key
		if f.parsed, f.parseErr = Parse(chain, key); f.parseErr != nil {
			f.parseErr = fmt.Errorf("%s and %s: %w", f.chainPath, f.keyPath, f.parseErr)
		}
	}
	return f.parsed, f.parseErr
}
