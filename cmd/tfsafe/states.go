package main

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

type statesReport struct {
	Type   string     `json:"type,omitempty"`
	States []stateRow `json:"states"`
	Error  *failure   `json:"error,omitempty"`
}

type stateRow struct {
	safeapply.StateInfo
	// StatusCommand is empty if the records do not say how to reach the state.
	StatusCommand string `json:"status_command,omitempty"`
}

func newStatesCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "states", Short: "List every state in a store or a bucket, and whether it needs attention", Args: cobra.NoArgs}
	under := cmd.Flags().String("under", "", "list the records beside the states under this s3://, gs:// or azblob:// `URL`")
	check := cmd.Flags().Bool("check", false, "exit 5 if a state needs attention, and 1 if one could not be checked or there is none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("under") && (*under == "" || a.repeat(oneOf("store")) != "") {
			return usagef("give either --store or --under, with its URL")
		}
		states, err := a.states(cmd.Context(), *under)
		if err != nil {
			return err
		}
		rows := make([]stateRow, len(states))
		for i, info := range states {
			rows[i] = stateRow{info, a.statusCommand(info, *under != "")}
		}
		report := statesReport{States: rows}
		if failed := checkStates(rows); *check && failed != nil {
			report.Type = "error"
			report.Error = failed
		}
		if err := a.print(report, func(w io.Writer) { writeStates(w, rows) }); err != nil || report.Error == nil {
			return err
		}
		line(a.stderr, "tfsafe: %s", report.Error.Message)
		return exitError(report.Error.ExitCode)
	}
	return cmd
}

// checkStates returns nil only if there are states, and each is known to be well.
func checkStates(rows []stateRow) *failure {
	switch {
	case slices.ContainsFunc(rows, stateRow.needsAttention):
		return &failure{Message: "a state needs attention", ExitCode: exitOnHold}
	case slices.ContainsFunc(rows, stateRow.isUnchecked):
		return &failure{Message: "a state could not be read, or has its records elsewhere", ExitCode: exitFailure}
	case len(rows) == 0:
		return &failure{Message: "no state was found", ExitCode: exitFailure}
	}
	return nil
}

func (r stateRow) needsAttention() bool { return len(r.Attention) > 0 }
func (r stateRow) isUnchecked() bool    { return r.Error != "" || r.Elsewhere != "" }

func (a *app) states(ctx context.Context, under string) ([]safeapply.StateInfo, error) {
	if under != "" {
		return auto.StatesUnder(ctx, under, nil)
	}
	records, err := a.namedOrDefaultStore(ctx)
	if err != nil {
		return nil, err
	}
	return safeapply.States(ctx, records)
}

// namedOrDefaultStore is for the calls that do their own retrying.
func (a *app) namedOrDefaultStore(ctx context.Context) (store.Store, error) {
	wiring, err := a.connect(ctx)
	switch {
	case err != nil:
		return nil, err
	case wiring.Options.Store != nil:
		return wiring.Options.Store, nil
	}
	return store.Default()
}

func (a *app) statusCommand(info safeapply.StateInfo, isBeside bool) string {
	if info.BackendConfig == nil {
		return ""
	}
	command := "tfsafe status --backend " + plain.Word(string(info.State.Backend))
	for _, name := range slices.Sorted(maps.Keys(info.BackendConfig)) {
		command += " --backend-config " + plain.Word(name+"="+info.BackendConfig[name])
	}
	if info.State.Workspace != statelock.DefaultWorkspace {
		command += " --workspace " + plain.Word(info.State.Workspace)
	}
	if isBeside || info.Elsewhere != "" {
		return command
	}
	return command + a.repeat(oneOf("dir", "store"))
}

func writeStates(w io.Writer, rows []stateRow) {
	if len(rows) == 0 {
		line(w, "No state has records here. Unless a store is named, they are beside each state: look there with --under.")
		return
	}
	var needing, unchecked int
	for _, row := range rows {
		writeState(w, row)
		if row.needsAttention() {
			needing++
		}
		if row.isUnchecked() {
			unchecked++
		}
	}
	line(w, "\nStates: %d. Needing attention: %d. Not checked: %d.", len(rows), needing, unchecked)
}

func writeState(w io.Writer, row stateRow) {
	name := row.State.String()
	if row.State == (statelock.State{}) {
		name = "unnamed state " + row.Records
	}
	d := row.Deployed
	switch {
	case d != nil:
		line(w, "%s: deployed %s at %s", name, cmp.Or(d.Commit[:min(len(d.Commit), 12)], "run "+d.RunID), d.Time.Format(time.RFC3339))
	case row.isUnchecked():
		line(w, "%s", name)
	default:
		line(w, "%s: no deployment on record", name)
	}
	for _, attention := range row.Attention {
		field(w, "  ATTENTION", attention.Message)
	}
	field(w, "  ELSEWHERE", row.Elsewhere)
	field(w, "  NOT READ ", row.Error)
	if row.needsAttention() {
		_, _ = io.WriteString(w, "  Next: "+plain.Text(cmp.Or(row.StatusCommand, "in a checkout that uses this state: tfsafe status"))+"\n")
	}
}
