package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/statelock"
)

func newExplainCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "explain FILE", Short: "Diagnose a lock error in a saved log (- is stdin)", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := interruptibly(cmd.Context(), func() (statelock.Diagnosis, error) { return a.explain(args[0]) })
			if err != nil {
				return err
			}
			return a.print(d, func(w io.Writer) { a.writeDiagnosis(w, d) })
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

func (a *app) writeDiagnosis(w io.Writer, d statelock.Diagnosis) {
	headline, next := "OTHER: the lock failed, but not through contention or permissions.", "fix what the backend reports. Unlocking will not help."
	switch {
	case !d.Found:
		headline, next = "OTHER: this text holds no state lock error.", `look for "Error acquiring the state lock", and pass all that follows it.`
	case d.Lost:
		headline, next = "LOCK LOST: the lock was taken away while this command ran.", a.command("recover report --log FILE")
	case d.Kind == statelock.Permission:
		headline, next = "PERMISSION: the backend refused these credentials.", "fix the credentials or their permissions. Waiting or unlocking will not help."
	case d.Releasing:
		headline, next = "OTHER: the command could not release its lock, which may still be there.", a.command("status")
	case d.Kind == statelock.Contention:
		headline, next = "CONTENTION: someone else held the lock. A log cannot say whether they are alive.", a.command("status")
	}
	if line(w, "%s", headline); d.Found {
		line(w, "")
	}
	field(w, "Backend", d.Message)
	if d.Lock != nil {
		writeLock(w, d.Lock)
	}
	if d.DescribesCaller {
		field(w, "Note", `The "Lock Info" block describes the caller that failed, not the holder. Ignore it.`)
	}
	writeNext(w, next)
}
