package tfcli

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// Refresh has the providers read the entries of a state that is not the
// backend's. It takes no lock there, and saves nothing. The result says, for
// each address that was read, whether its object was found.
func (c *CLI) Refresh(ctx context.Context, state []byte) (found map[string]bool, err error) {
	s, err := c.newPlanningSandbox(ctx)
	if err != nil {
		return nil, err
	}
	defer s.remove()
	if err := s.push(ctx, state); err != nil {
		return nil, err
	}
	found = map[string]bool{}
	var summarized bool
	var failure error
	exit, err := s.Plan(ctx, PlanArgs{Out: filepath.Join(s.dataDir(), "refresh.tfplan"), RefreshOnly: true}, Watcher{
		Warn: func(string, ...any) {},
		Message: func(m *tfmsg.Message) {
			switch {
			case m.Type == tfmsg.TypeRefreshComplete:
				found[m.Exact.Address] = true
			case m.Type == tfmsg.TypeDrift && m.Action == tfmsg.Delete:
				found[m.Exact.Address] = false
			case m.Type == tfmsg.TypeChangeSummary:
				summarized = true
			case m.Type == tfmsg.TypeDamaged, m.Diagnostic != nil && m.Diagnostic.IsError:
				failure = cmp.Or(failure, errors.New(m.Text))
			}
		},
	})
	// Drift comes only at the end, so after a plan that broke off, every object would seem found.
	if err = cmp.Or(err, failure); err == nil && !summarized {
		err = cmp.Or(exit.Err(), errors.New("the output of its plan could not be read"))
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}
