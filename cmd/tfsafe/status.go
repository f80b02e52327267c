package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

type statusReport struct {
	*safeapply.Status
	// Hold is the one that matters most: an incident's, if there is one.
	Hold      *safeapply.Hold `json:"hold"`
	ProbesOff []probeOff      `json:"probes_off"`
	// Next is NextStep for a person, with any command spelt out.
	Next     string         `json:"next"`
	NextStep safeapply.Step `json:"next_step"`
}

// A probeOff could have been asked, and was not.
type probeOff struct {
	Name string `json:"name"`
	// Enable is the flag that turns it on.
	Enable string `json:"enable"`
}

func newStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Say who holds the lock, whether they are alive, and what to do", Args: cobra.NoArgs}
	addSettings(cmd.Flags(), settings.Terraform, settings.Backend, settings.Probe)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := a.config()
		if err != nil {
			return err
		}
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		status, err := runner.Status(cmd.Context())
		if err != nil {
			return err
		}
		step := status.Next()
		report := statusReport{Status: status, Hold: step.Hold, ProbesOff: probesOff(status, config), Next: a.advise(step), NextStep: step}
		if status.TornDigest && step.Kind == safeapply.StepRecover {
			report.Next = a.command(`recover auto --by "$USER"`) // a report would have to read the state
		}
		return a.print(report, report.write)
	}
	return cmd
}

// probesOff returns the probes that could not ask about the holder, with what would let them.
func probesOff(status *safeapply.Status, config *auto.Config) []probeOff {
	off := []probeOff{}
	// Its run record may be in another store. Without one, CloudTrail can go only by name.
	stranger := status.Locked && status.Run == nil
	needsUser := stranger && config.Probes.CloudTrailUser == ""
	if stranger && (status.HoldsUnknown || status.OtherStore != "") {
		off = append(off, probeOff{"heartbeat", "--store HOLDERS_STORE"})
	}
	if needsUser {
		off = append(off, probeOff{"cloudtrail", "--cloudtrail-user NAME"})
	}
	for _, name := range config.Probes.Off() {
		if name != "cloudtrail" || !needsUser {
			off = append(off, probeOff{name, "--probe-" + name})
		}
	}
	return off
}

func (r statusReport) write(w io.Writer) {
	line(w, "%s\n", r.headline())
	if r.Locked {
		line(w, "Evidence")
		for _, e := range r.Evidence {
			line(w, "  %-8s %s: %s", e.Verdict, e.Probe, clip(e.Summary))
		}
		for _, off := range r.ProbesOff {
			if r.Verdict == liveness.Unknown { // once the verdict is settled, they are noise
				line(w, "  %-8s %s: turn it on with %s", "not run", off.Name, off.Enable)
			}
		}
		fmt.Fprintln(w)
	}
	field(w, "State", r.State.String())
	field(w, "Store", r.Store)
	if r.Locked {
		writeLock(w, r.Lock)
	}
	if r.Run != nil {
		field(w, "Run", r.Run.ID)
	}
	if !r.LastHeartbeat.IsZero() {
		age := max(time.Since(r.LastHeartbeat), 0)
		field(w, "Beat", fmt.Sprintf("%s (%s ago, by its own clock)", r.LastHeartbeat.Format(time.RFC3339), plain.Duration(age)))
	}
	if r.Progress != nil {
		field(w, "Progress", r.Progress.String())
	}
	field(w, "Job", r.JobURL)
	if d := r.Deployed; d != nil {
		field(w, "Deployed", fmt.Sprintf("%s at %s, by run %s", cmp.Or(d.Commit, "no commit"), d.Time.Format(time.RFC3339), d.RunID))
	}
	field(w, "History", r.history())
	for _, hold := range r.Holds {
		field(w, "Hold", hold.ID+": "+hold.String())
	}
	for i, e := range r.Queue {
		field(w, "Queue", fmt.Sprintf("%d. %s %s %s", i+1, e.Who, e.Change, e.JobURL))
	}
	for _, note := range r.Notes {
		field(w, "Note", note)
	}
	writeNext(w, r.Next)
}

func (r statusReport) headline() string {
	switch {
	case !r.Locked && r.Hold != nil:
		return "ON HOLD: the state is not locked, but applies are stopped."
	case !r.Locked && r.TornDigest:
		return "TORN DIGEST: the state is not locked, but Terraform will not read it."
	case !r.Locked && r.HoldsUnknown:
		return "UNKNOWN: the state is not locked, but its holds are unknown."
	case len(r.Unlocked) > 0:
		return "BUSY: no lock was found, but an apply is under way."
	case !r.Locked:
		return "FREE: the state is not locked."
	case r.Verdict == liveness.Alive:
		return "ALIVE: the lock's holder is still running. Do not unlock."
	case r.Verdict == liveness.Dead:
		return "DEAD: the lock's holder has ended and left its lock behind."
	}
	return "UNKNOWN: the state is locked, and nothing proves whether its holder has ended."
}

func writeLock(w io.Writer, lock *statelock.Lock) {
	field(w, "Lock", cmp.Or(lock.ID, "(its ID is not known)"))
	field(w, "Holder", lock.Who+" "+operationName(lock.Operation))
	if !lock.Created.IsZero() {
		age := max(time.Since(lock.Created), 0) // the holder's clock may be ahead
		field(w, "Since", fmt.Sprintf("%s (%s ago; age proves nothing)", lock.Created.UTC().Format(time.RFC3339), plain.Duration(age)))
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
	if r.Longest == 0 {
		return ""
	}
	text := "the longest apply took " + plain.Duration(r.Longest)
	if r.Typical > 0 {
		text = "applies usually take " + plain.Duration(r.Typical) + "; " + text
	}
	if r.Remaining >= time.Second {
		text += "; expect about " + plain.Duration(r.Remaining) + " more"
	}
	return text
}

// advise words a step, with a command to paste if there is one.
func (a *app) advise(step safeapply.Step) string {
	// The unlock judges the holder again, so it needs the same probes.
	unlock := "tfsafe unlock " + plain.Word(step.LockID) + ` --by "$USER"` + a.repeat(func(flag string) bool { return flag != "json" })
	switch step.Kind {
	case safeapply.StepUnlock:
		return unlock
	case safeapply.StepAttest:
		// The reason must be the person's own, so the command is refused if it is pasted unedited.
		return "find the holder. Only if it has ended: " + unlock + ` --attest "$HOW_YOU_KNOW"`
	case safeapply.StepRecover:
		return a.recoveryReport()
	case safeapply.StepAskOwner:
		return step.String() + " With their consent: " + a.command("hold lift "+plain.Word(step.Hold.ID)+` --by "$USER" --reason "$WHY"`)
	case safeapply.StepInvestigate:
		return step.String() + " Its exact text is in `status --json`."
	default:
		return step.String()
	}
}
