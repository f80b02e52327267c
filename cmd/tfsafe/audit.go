package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/safeapply"
)

func newAuditCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit", Short: "List the applies, unlocks, holds and recovery steps on this state", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			runner, err := a.runner(cmd.Context())
			if err != nil {
				return err
			}
			entries, err := runner.Audit(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(map[string][]safeapply.AuditEntry{"entries": entries}, func(w io.Writer) {
				if len(entries) == 0 {
					line(w, "The audit trail is empty.")
				}
				for _, e := range entries {
					writeAuditEntry(w, e)
				}
			})
		},
	}
	addStateSettings(cmd.Flags())
	return cmd
}

func writeAuditEntry(w io.Writer, e safeapply.AuditEntry) {
	line(w, "%s %s by %s, from %s", e.Time.Format(time.RFC3339), e.Action, e.By, e.From)
	if e.Lock != nil {
		field(w, "  lock    ", e.Lock.ID+" "+e.Lock.Who+" "+operationName(e.Lock.Operation))
	}
	if a := e.Apply; a != nil {
		field(w, "  run     ", a.RunID)
		field(w, "  outcome ", cmp.Or(e.Result, "not reported; it is running, or has crashed"))
		field(w, "  approver", a.Approver)
		field(w, "  commit  ", a.Commit)
		field(w, "  plan    ", a.PlanID+", with digest "+a.Digest)
	}
	field(w, "  change  ", e.Change)
	field(w, "  verdict ", string(e.Verdict))
	field(w, "  reason  ", e.Reason)
	field(w, "  detail  ", e.Detail)
	for _, evidence := range e.Evidence {
		field(w, "  evidence", fmt.Sprintf("%s, %s: %s", evidence.Probe, evidence.Verdict, evidence.Summary))
	}
}
