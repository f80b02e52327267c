package chaos

import (
	"encoding/json"
	"strings"

	"github.com/tfsafe/tfsafe/safeapply"
)

// The exit codes of the command line.
const (
	exitFailed      = 1
	exitRefused     = 4
	exitOnHold      = 5
	exitNotDead     = 6
	exitInterrupted = 130
	// exitKilled is the shell's.
	exitKilled = 137
)

// An ending is a job's last word, in the command line's terms. A job that was killed has none.
type ending struct {
	Type   string
	Result struct{ Outcome safeapply.Outcome }
	Error  struct {
		Reason   string
		ExitCode int `json:"exit_code"`
	}
}

// succeeded is the drop-in's exit code 0, which does not say whether there were changes.
const succeeded safeapply.Outcome = "succeeded"

func (j *job) ending() (last ending, said bool) {
	if j.Action == dropIn || j.Action == taint {
		return j.dropInEnding(), j.exitCode == 0 || j.exitCode == exitFailed
	}
	for line := range strings.Lines(j.output.String()) {
		var e ending
		if json.Unmarshal([]byte(line), &e) == nil && (e.Type == "result" || e.Type == "error") {
			last, said = e, true
		}
	}
	return last, said
}

func (j *job) exitedWith(code int) bool {
	ending, said := j.ending()
	return said && ending.Error.ExitCode == code
}

// dropInEnding reads what a person would, since the drop-in exits 1 whatever went wrong.
func (j *job) dropInEnding() (e ending) {
	output := j.output.String()
	last, _, _ := strings.Cut(output[max(0, strings.LastIndex(output, "\ntfsafe: ")+1):], "\n")
	says := func(text string) bool { return strings.Contains(last, text) }
	switch {
	case j.exitCode == 0:
		e.Result.Outcome = succeeded
	case says("[tfsafe:state_not_saved"), says("[tfsafe:lock_lost"):
		e.Result.Outcome, e.Error.ExitCode = safeapply.OutcomeUnknown, exitOnHold
	case says(safeapply.ErrOnHold.Error()):
		e.Error.ExitCode = exitOnHold
	case says("plan refused"):
		e.Error.ExitCode = exitRefused
	default:
		e.Result.Outcome, e.Error.ExitCode = safeapply.Failed, exitFailed
	}
	return e
}

// transcript is the job's output, for people.
func (j *job) transcript() string {
	var text strings.Builder
	for line := range strings.Lines(j.output.String()) {
		var event struct {
			Type, Time, Message string
			Terraforms          string `json:"@message"`
		}
		_ = json.Unmarshal([]byte(line), &event) // other lines are shown as they are
		switch _, clock, timed := strings.Cut(event.Time, "T"); {
		case event.Terraforms != "":
			text.WriteString(event.Terraforms + "\n")
		case !timed:
			text.WriteString(line)
		case event.Message != "":
			text.WriteString(clock + " " + event.Type + ": " + event.Message + "\n")
		}
	}
	return text.String()
}
