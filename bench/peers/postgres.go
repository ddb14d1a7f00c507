package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// postgresSettings follow PostgreSQL's manual, in "Resource Consumption" and "WAL Configuration".
var postgresSettings = []string{
	// The defaults, and the terms of the race: a commit is on disk before it is answered.
	"fsync=on", "synchronous_commit=on",
	// The default of 128 MB is meant to be raised. This holds all that a run writes.
	"shared_buffers=2GB",
	// No checkpoint falls inside a run.
	"max_wal_size=16GB", "checkpoint_timeout=30min",
	// Room for each of Temporal's services to fill its pools.
	"max_connections=200",
	// A lone server feeds no replica.
	"wal_level=minimal", "max_wal_senders=0",
	// Clients come over loopback TCP, as they do to every other server here.
	"unix_socket_directories=",
}

// nobody is the user and the group that PostgreSQL gets in place of root, as which it does not run.
const nobody = 65534

type postgres struct {
	*server
	address, password string
}

func (p *postgres) url() string {
	return fmt.Sprintf("postgres://bench:%s@%s/postgres?sslmode=disable", p.password, p.address)
}

// startPostgres makes a database cluster in dir, and waits until its server answers.
func startPostgres(ctx context.Context, dir string) (*postgres, error) {
	password := rand.Text()
	if err := initPostgres(ctx, dir, password); err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addresses[0])
	args := []string{"-D", "data", "-h", host, "-p", port}
	for _, setting := range postgresSettings {
		args = append(args, "-c", setting)
	}
	cmd := unprivileged(ctx, *postgresPath, args...)
	// Unlike SIGKILL, this also ends its children and frees its shared memory.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
	s, err := start(dir, cmd)
	if err != nil {
		return nil, err
	}
	p := &postgres{server: s, address: addresses[0], password: password}
	err = eventually(ctx, func() error {
		conn, err := pgx.Connect(ctx, p.url())
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	if err != nil {
		s.stop()
		return nil, err
	}
	return p, nil
}

func initPostgres(ctx context.Context, dir, password string) error {
	// Others cannot enter dir, and PostgreSQL's user must be able to read this.
	if err := os.WriteFile(filepath.Join(dir, "password"), []byte(password), 0o644); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return err
		}
	}
	program, err := filepath.EvalSymlinks(*postgresPath)
	if err != nil {
		return err
	}
	// The C locale compares keys fastest, says the manual in "Locale Support".
	return runToEnd(dir, unprivileged(ctx, filepath.Join(filepath.Dir(program), "initdb"),
		"--pgdata=data", "--username=bench", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"))
}

func unprivileged(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}
