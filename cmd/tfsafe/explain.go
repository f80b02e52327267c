package main

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

func newExplainCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "explain FILE", Short: "Diagnose a lock error or a failed state write in a saved log (- is stdin)", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := interruptibly(cmd.Context(), func() (statelock.Diagnosis, error) { return a.explain(args[0]) })
			if err != nil {
				return err
			}
			e := a.explanationOf(d)
			return a.print(e, e.write)
		},
	}
}

func (a *app) explain(path string) (statelock.Diagnosis, error) {
	if path == "-" {
		if a.atTerminal() {
			line(a.stderr, "Paste the log, and end it with Ctrl-D.")
		}
		return statelock.Explain(a.stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return statelock.Diagnosis{}, err
	}
	defer file.Close()
	return statelock.Explain(file)
}

// An explanation is a diagnosis, and what to do about it.
type explanation struct {
	statelock.Diagnosis
	Next string `json:"next"`

	headline string
	notes    []string
}

func (a *app) explanationOf(d statelock.Diagnosis) explanation {
	e := explanation{Diagnosis: d}
	if d.DescribesCaller {
		e.notes = append(e.notes, `The "Lock Info" block describes the caller that failed, not the holder. Ignore it.`)
	}
	report := a.command("recover report --log FILE")
	if d.StateNotSaved {
		e.notes = append(e.notes, "Do not apply again, and keep any errored.tfstate: it may be the only record of that work.")
	}
	switch {
	case d.TornDigest && !d.Lost:
		e.headline = "TORN DIGEST: a writer stopped between saving the state and its digest in DynamoDB. Waiting will not help."
		e.Next = a.command(`recover auto --by "$USER"`)
	case !d.Found:
		e.headline = "OTHER: this text holds no state lock error."
		e.Next = `look for "Error acquiring the state lock", and pass all that follows it.`
	case d.Lost:
		e.headline = "LOCK LOST: the lock was taken away while this command ran."
		e.Next = report
	case d.StateNotSaved:
		e.headline = "STATE NOT SAVED: this apply's work may be missing from the state."
		e.notes = append(e.notes, "See first whether its lock is still held. Then, in its directory: "+report)
		a.adviseStatus(&e)
	case d.Kind == statelock.Permission:
		e.headline = "PERMISSION: the backend refused these credentials."
		e.Next = "fix the credentials or their permissions. Waiting or unlocking will not help."
	case d.Releasing:
		e.headline = "OTHER: the command could not release its lock, which may still be there."
		a.adviseStatus(&e)
	case d.Kind == statelock.Contention:
		e.headline = "CONTENTION: someone else held the lock. A log cannot say whether they are alive."
		a.adviseStatus(&e)
	default:
		e.headline = "OTHER: the lock failed, but not through contention or permissions."
		e.Next = "fix what the backend reports. Unlocking will not help."
	}
	return e
}

var bucketStore = regexp.MustCompile(`^(s3|gs|azblob)://`)

// adviseStatus makes the next step a status, which needs no checkout if the log says where the state is.
func (a *app) adviseStatus(e *explanation) {
	w := e.Where
	if w == nil || a.flags.Changed("dir") {
		e.Next = a.command("status")
		if !a.flags.Changed("dir") {
			e.notes = append(e.notes, "The log does not say where the state is. Run this in its directory, or add --backend and --backend-config.")
		}
		return
	}
	e.Next = "tfsafe status --backend " + string(w.Backend)
	for _, name := range slices.Sorted(maps.Keys(w.Settings)) {
		e.Next += " --backend-config " + plain.Word(name+"="+w.Settings[name])
	}
	var variables []string
	for _, name := range w.Missing {
		// The shell refuses the command until these are set, since without one it could find another lock free.
		variable := "VALUE_OF_" + strings.ToUpper(name)
		refusal := ":?"
		if name == "dynamodb_table" && w.Settings["use_lockfile"] != "" {
			variables = append(variables, variable+" (to nothing, if there is no table)")
			refusal = "?"
		} else {
			variables = append(variables, variable)
		}
		e.Next += ` --backend-config "` + name + "=${" + variable + refusal + `}"`
	}
	if w.Workspace != "" {
		e.Next += " --workspace " + plain.Word(w.Workspace)
	}
	switch {
	case a.repeat(oneOf("store")) != "": // a typed flag was meant for this log, which a variable may not be
	case databaseURL.MatchString(w.Store):
		e.Next += ` --store "${STORE_URL:?}"`
		variables = append(variables, "STORE_URL")
	case plain.IsArgument(w.Store) && (bucketStore.MatchString(w.Store) || isDirectory(w.Store)):
		e.Next += " --store " + plain.Word(w.Store)
	}
	e.Next += a.repeat(oneOf("binary", "store"))
	e.notes = append(e.notes, "The next command comes from the log, so check where it points. "+
		"Credentials, and any region or endpoint, come from your environment.")
	if variables != nil {
		e.notes = append(e.notes, "The log leaves something out. First set "+strings.Join(variables, " and ")+".")
	}
}

// isDirectory is false for a store on another machine's disk.
func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return filepath.IsAbs(path) && err == nil && info.IsDir()
}

func (e explanation) write(w io.Writer) {
	line(w, "%s", e.headline)
	if e.Found {
		line(w, "")
	}
	field(w, "Backend", e.Message)
	if e.Lock != nil {
		writeLock(w, e.Lock)
	}
	for _, note := range e.notes {
		field(w, "Note", note)
	}
	writeNext(w, e.Next)
}
