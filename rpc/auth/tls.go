package auth

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"
)

const certificateRecheck = time.Second

// ServerTLS returns a configuration that serves the certificate in a pair of PEM files. A renewed pair is picked up
// without a restart, and a broken one leaves the last good pair in use.
func ServerTLS(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	files := &certificateFiles{certFile: certFile, keyFile: keyFile, logger: logger}
	if err := files.read(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, GetCertificate: files.current}, nil
}

type certificateFiles struct {
	certFile, keyFile string
	logger            *slog.Logger

	mu          sync.Mutex
	checked     time.Time
	certificate *tls.Certificate
}

func (f *certificateFiles) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.checked) > certificateRecheck {
		if err := f.read(); err != nil {
			f.logger.Warn("cannot read the TLS certificate again; the previous one stays in use", "cause", err)
		}
	}
	return f.certificate, nil
}

func (f *certificateFiles) read() error {
	f.checked = time.Now()
	cert, certErr := os.ReadFile(f.certFile)
	key, keyErr := os.ReadFile(f.keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	byteOrderMark := []byte("\ufeff")
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(cert, byteOrderMark), bytes.TrimPrefix(key, byteOrderMark))
	if err == nil {
		f.certificate = &pair
	}
	return err
}
