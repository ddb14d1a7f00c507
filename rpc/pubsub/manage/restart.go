package manage

import "context"

// Restart closes every connection of an instance.
func (s *Service) Restart(ctx context.Context, name string) error {
	_, instance, err := s.read(ctx, name)
	if err != nil {
		return err
	}
	return s.Broker.Restart(ctx, instance.Id)
}
