package admin

import (
	"bufio"
	"context"

	"connectrpc.com/connect"

	"github.com/perdure-dev/perdure/actors/fault"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	"github.com/perdure-dev/perdure/rpc/auth"
)

// Backup streams an archive of the whole cluster.
func (s *Service) Backup(ctx context.Context, _ *adminv1.BackupRequest, stream *connect.ServerStream[adminv1.BackupResponse]) error {
	if err := checkMayBackUp(ctx); err != nil {
		return err
	}
	// An archive that is cut short has still given data away.
	if err := s.cfg.Catalog.Record(ctx, "cluster.backup", "cluster"); err != nil {
		return err
	}
	out := bufio.NewWriterSize(backupStream{stream}, 256<<10)
	if err := s.cfg.Backups.Write(ctx, out); err != nil {
		return err
	}
	return out.Flush()
}

// ConfirmBackup records that the caller has saved an archive.
func (s *Service) ConfirmBackup(ctx context.Context, req *adminv1.ConfirmBackupRequest) (*adminv1.ConfirmBackupResponse, error) {
	if err := checkMayBackUp(ctx); err != nil {
		return nil, err
	}
	if err := s.cfg.Backups.Record(ctx, req.Age.AsDuration()); err != nil {
		return nil, err
	}
	return &adminv1.ConfirmBackupResponse{}, nil
}

func checkMayBackUp(ctx context.Context) error {
	if !auth.IdentityOf(ctx).May(auth.Read, auth.Scope{}) {
		return fault.Denied.Errorf("a backup holds every hub's data, so it needs a role that reads the whole cluster beside %s", auth.Contributor)
	}
	return nil
}

type backupStream struct {
	stream *connect.ServerStream[adminv1.BackupResponse]
}

func (b backupStream) Write(p []byte) (int, error) {
	return len(p), b.stream.Send(&adminv1.BackupResponse{Data: p})
}
