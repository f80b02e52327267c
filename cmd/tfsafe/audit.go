package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/safeapply"
)

func newAuditCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "audit", Short: "List the unlocks, holds and recovery steps on this state", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			runner, err := a.runner(cmd.Context())
			if err != nil {
				return err
			}
			entries, err := runner.Audit(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(map[string]any{"entries": entries}, func(w io.Writer) {
				if len(entries) == 0 {
					line(w, "The audit trail is empty.")
				}
				for _, e := range entries {
					writeAuditEntry(w, e)
				}
			})
		},
	}
}

func writeAuditEntry(w io.Writer, e safeapply.AuditEntry) {
	line(w, "%s %s by %s, from %s", e.Time.Format(time.RFC3339), e.Action, e.By, e.From)
	var lock string
	if e.Lock != nil {
		lock = e.Lock.ID + " " + e.Lock.Who + " " + operationName(e.Lock.Operation)
	}
	for _, field := range [][2]string{{"lock", lock}, {"change", e.Change}, {"verdict", string(e.Verdict)}, {"reason", e.Reason}, {"detail", e.Detail}} {
		if field[1] != "" {
			line(w, "  %-9s %s", field[0], field[1])
		}
	}
	for _, evidence := range e.Evidence {
		line(w, "  evidence  %s, %s: %s", evidence.Probe, evidence.Verdict, evidence.Summary)
	}
}
