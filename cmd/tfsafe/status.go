package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/probes"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

type statusReport struct {
	*safeapply.Status
	// Hold is the one that matters most: an incident's, if there is one.
	Hold      *safeapply.Hold   `json:"hold"`
	ProbesOff []probes.Disabled `json:"probes_off"`
	Next      string            `json:"next"`
}

func newStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Say who holds the lock, whether they are alive, and what to do", Args: cobra.NoArgs}
	var flags probeFlags
	flags.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		runner, err := a.runner(cmd.Context(), &flags)
		if err != nil {
			return err
		}
		status, err := runner.Status(cmd.Context())
		if err != nil {
			return err
		}
		report := statusReport{Status: status, ProbesOff: append([]probes.Disabled{}, flags.Disabled()...)}
		if len(status.Holds) > 0 {
			report.Hold = &status.Holds[max(0, slices.IndexFunc(status.Holds, func(h safeapply.Hold) bool { return h.Cause != safeapply.HoldManual }))]
		}
		report.Next = a.nextStep(report)
		return a.print(report, report.write)
	}
	return cmd
}

func (r statusReport) write(w io.Writer) {
	line(w, "%s", r.headline())
	if r.Locked {
		line(w, "\nEvidence")
		for _, e := range r.Evidence {
			line(w, "  %-8s %s: %s", e.Verdict, e.Probe, e.Summary)
		}
		for _, off := range r.ProbesOff {
			line(w, "  %-8s %s: turn it on with %s", "not run", off.Name, off.Enable)
		}
	}
	line(w, "\nState    %s", r.State)
	if r.Locked {
		r.writeLock(w)
	}
	if r.Longest > 0 {
		line(w, "History  %s", r.history())
	}
	for _, hold := range r.Holds {
		line(w, "Hold     %s", hold)
	}
	for i, e := range r.Queue {
		line(w, "Queue    %d. %s", i+1, e.Who+" "+e.Change+" "+e.JobURL)
	}
	for _, note := range r.Notes {
		line(w, "Note     %s", note)
	}
	fmt.Fprintln(w, "\nNext: "+r.Next)
}

func (r statusReport) headline() string {
	switch {
	case !r.Locked && r.Hold != nil:
		return "ON HOLD: the state is not locked, but applies are stopped."
	case !r.Locked:
		return "FREE: the state is not locked."
	case r.Verdict == liveness.Alive:
		return "ALIVE: the lock's holder is still running. Do not unlock."
	case r.Verdict == liveness.Dead:
		return "DEAD: the lock's holder has ended and left its lock behind."
	}
	return "UNKNOWN: the state is locked, and nothing proves whether its holder has ended."
}

func (r statusReport) writeLock(w io.Writer) {
	line(w, "Lock     %s", cmp.Or(r.Lock.ID, "(the backend does not name it)"))
	if r.Lock.Who != "" || r.Lock.Operation != "" {
		line(w, "Holder   %s", r.Lock.Who+" "+operationName(r.Lock.Operation))
	}
	if !r.Lock.Created.IsZero() {
		line(w, "Since    %s (%s ago; age proves nothing)", r.Lock.Created.UTC().Format(time.RFC3339), plain.Duration(time.Since(r.Lock.Created)))
	}
	if r.Run != nil {
		line(w, "Run      %s", r.Run.ID)
	}
	if r.JobURL != "" {
		line(w, "Job      %s", r.JobURL)
	}
}

func operationName(operation statelock.Operation) string {
	switch operation {
	case "":
		return ""
	case statelock.OperationApply:
		return "(apply)"
	case statelock.OperationPlan:
		return "(plan)"
	default:
		return "(" + string(operation) + ")"
	}
}

func (r statusReport) history() string {
	text := "the longest apply took " + plain.Duration(r.Longest)
	if r.Typical > 0 {
		text = "applies usually take " + plain.Duration(r.Typical) + "; " + text
	}
	if r.Remaining > 0 {
		text += "; expect about " + plain.Duration(r.Remaining) + " more"
	}
	return text
}

func (a *app) nextStep(r statusReport) string {
	switch {
	case r.Locked && r.Verdict == liveness.Alive:
		return "wait. Runs through tfsafe start by themselves when the lock is free."
	case r.Locked && (r.Lock.ID == "" || slices.Contains([]statelock.BackendType{statelock.Local, statelock.Postgres, statelock.Consul}, r.State.Backend)):
		return "find the holder, and let it finish. This backend frees the lock by itself once the holder is gone."
	case r.Locked && (r.State.Backend == statelock.Remote || r.State.Backend == statelock.Cloud):
		return "open the workspace in HCP Terraform, and let its run finish or cancel it there."
	case r.Locked:
		unlock := "unlock " + plain.Word(plain.Line(r.Lock.ID)) + " --by YOUR_NAME"
		if r.Verdict == liveness.Dead {
			return a.command(unlock)
		}
		return "find the holder. Only if it has ended: " + a.command(unlock+" --attest 'HOW YOU KNOW'")
	case r.Hold == nil:
		return "nothing is in the way of an apply."
	case r.Hold.Cause != safeapply.HoldManual:
		return a.command("recover report")
	}
	return "ask " + plain.Line(r.Hold.By) + ", or wait until " + r.Hold.Until.Format(time.RFC3339) + "."
}
