package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/safeapply"
)

func newUnlockCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "unlock ID --by NAME", Short: "Remove a lock whose holder is dead", Args: cobra.ExactArgs(1)}
	addSettings(cmd.Flags(), settings.Terraform, settings.Backend, settings.Probe)
	var req safeapply.UnlockRequest
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`, for the audit trail")
	cmd.Flags().StringVar(&req.Attestation, "attest", "", "`how` you know that a holder of unknown state has ended; nothing overrides alive")
	cmd.Flags().BoolVar(&req.Hold, "hold", false, "stop applies first, whoever the holder was, until a recovery is verified")
	cmd.Flags().BoolVar(&req.NoHold, "no-hold", false, "place no hold for a holder that left no run record, since you know that its work is in state")
	cmd.MarkFlagsMutuallyExclusive("hold", "no-hold")
	cmd.Flags().BoolVar(&req.StoreUnreachable, "store-unreachable", false, "let --attest count although the lock names another store; this is audited")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req.LockID = args[0]
		if err := require(map[string]string{"a lock ID": req.LockID, "--by": req.By}); err != nil {
			return err
		}
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		result, err := runner.Unlock(cmd.Context(), req)
		if err != nil {
			return err
		}
		return a.print(result, func(w io.Writer) {
			if result.Removed {
				line(w, "Removed lock %s.", clip(req.LockID))
			} else {
				line(w, "The lock was already gone. Nothing was removed.")
				holdPlace{result.Status.State, result.Status.Store}.write(w)
			}
			if len(result.Holds) > 0 {
				line(w, "Its apply may have left work out of state, so applies are on hold.")
				writeNext(w, a.recoveryReport())
			}
		})
	}
	return cmd
}
