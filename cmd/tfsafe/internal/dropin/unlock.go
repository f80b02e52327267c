package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/safeapply"
)

// unlock removes a lock only if its holder is proven dead. -force merely skips the question.
func (s *command) unlock(ctx context.Context) error {
	for _, f := range s.line.flags {
		if !slices.Contains([]string{"force", "no-color", "var", "var-file"}, f.name) {
			return fmt.Errorf("-%.60s is not a flag of force-unlock that tfsafe can honour; remove it", f.name)
		}
	}
	if len(s.line.operands) != 1 {
		return errors.New("name one lock ID, after all the flags")
	}
	if err := s.open(ctx); err != nil {
		return err
	}
	runner, err := s.runner(s.line.dir, s.options)
	if err != nil {
		return err
	}
	if !s.line.switched("force", false) {
		s.view.text.Ask("Do you really want to force-unlock?",
			"tfsafe will remove the lock only if its holder is proven dead.\nOnly 'yes' will be accepted to confirm.")
		if reply, _ := s.answer(ctx, false); reply != "yes" {
			s.view.say("force-unlock cancelled.")
			return errReported
		}
	}
	id := s.line.operands[0]
	result, err := runner.Unlock(ctx, safeapply.UnlockRequest{LockID: id, By: cmp.Or(os.Getenv("TFSAFE_BY"), proc.Who())})
	switch {
	case err != nil:
		return err
	case !result.Removed:
		return fmt.Errorf("%s is not locked, so nothing was removed", result.Status.State)
	case len(result.Holds) > 0:
		s.view.warn("Its apply may have left work out of state, so applies are on hold. Start with a recovery report (`tfsafe recover report`).")
	}
	s.view.say("The state has been successfully unlocked!")
	return nil
}
