package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
)

func newRunsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "runs", Short: "List this state's open and finished runs, newest first", Args: cobra.NoArgs}
	addStateSettings(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		runs, err := runner.Runs(cmd.Context())
		if err != nil {
			return err
		}
		return a.print(map[string][]safeapply.RunInfo{"runs": runs}, func(w io.Writer) {
			if len(runs) == 0 {
				line(w, "This store has no run on this state.")
			}
			for _, run := range runs {
				writeRun(w, run)
			}
		})
	}
	return cmd
}

func writeRun(w io.Writer, run safeapply.RunInfo) {
	line(w, "%s %s by %s: %s", run.ID, run.Operation, run.Actor, standing(run))
	if run.Summary != nil {
		field(w, "  plan    ", run.Summary.String())
	}
	if run.Progress != nil {
		field(w, "  progress", run.Progress.String())
	}
	var labels []string
	for _, name := range slices.Sorted(maps.Keys(run.Labels)) {
		labels = append(labels, name+"="+run.Labels[name])
	}
	field(w, "  labels  ", strings.Join(labels, " "))
	field(w, "  change  ", run.Change)
	field(w, "  job     ", run.JobURL)
	field(w, "  error   ", run.Error)
}

func standing(run safeapply.RunInfo) string {
	switch {
	case run.Silent:
		return "open, but silent since " + run.LastHeartbeat.Format(time.RFC3339)
	case run.Outcome == "":
		return fmt.Sprintf("%s, started %s ago", cmp.Or(run.Phase, "open"), plain.Duration(max(time.Since(run.Started), 0)))
	case run.Finished.IsZero():
		return string(run.Outcome)
	}
	return fmt.Sprintf("%s, after %s", run.Outcome, plain.Duration(run.Finished.Sub(run.Started)))
}

func newAttachCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "attach [RUN]", Args: cobra.MaximumNArgs(1),
		Short: "Replay and follow a run, by default this directory's latest apply, and exit with its code",
	}
	addStateSettings(cmd.Flags())
	after := cmd.Flags().Uint32("after-seq", 0, "leave out the events up to this sequence `number`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		run, err := a.attach(ctx, args)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			line(a.stderr, "tfsafe: Attached to run %s.", run.ID())
		}
		stopLine := a.showLiveLine(ctx)
		_, outputErr := interruptibly(ctx, func() (struct{}, error) { return struct{}{}, a.printEvents(ctx, run, int64(*after)) })
		stopLine()
		if errors.Is(outputErr, safeapply.ErrRunSilent) {
			return outputErr
		}
		result, err := run.Wait(ctx)
		if ctx.Err() != nil {
			return errLeftRunning
		}
		if result != nil {
			result.OutputErr = outputErr
		}
		return a.conclude(result, err)
	}
	return cmd
}

// errLeftRunning means that we stopped following, and the run goes on.
var errLeftRunning = fmt.Errorf("stopped following, which does not stop the run (%w)", context.Canceled)

func (a *app) attach(ctx context.Context, args []string) (*safeapply.Handle, error) {
	var id string
	if len(args) > 0 {
		// No ID means the latest run. An empty one is more likely an unset variable, so it is refused.
		id = strings.TrimSpace(args[0])
		if id == "" {
			return nil, usagef("the run's ID is empty")
		}
	}
	var run *safeapply.Handle
	runner, err := a.runner(ctx)
	if err == nil {
		run, err = runner.Attach(ctx, id)
	}
	if err == nil || id == "" || a.wiring == nil || a.flags.Changed("backend") || ctx.Err() != nil {
		return run, err
	}
	// The directory may be another state's, or no checkout at all.
	records, storeErr := a.namedOrDefaultStore(ctx)
	if storeErr != nil {
		return nil, err
	}
	run, searchErr := safeapply.Attach(ctx, records, id)
	if searchErr == nil || a.wiring.Options.Store != nil && !errors.Is(err, safeapply.ErrNoRun) {
		return run, searchErr
	}
	return nil, err
}

type cancelReport struct {
	RunID        string `json:"run_id"`
	Acknowledged bool   `json:"acknowledged"`
}

func newCancelCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "cancel RUN", Short: "Ask a run for one graceful stop, from any machine that shares the store", Args: cobra.ExactArgs(1)}
	addStateSettings(cmd.Flags())
	var req safeapply.CancelRequest
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`, for the audit trail (required)")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "`why`, for the audit trail")
	_ = cmd.MarkFlagRequired("by")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := a.attach(cmd.Context(), args)
		if err != nil {
			return err
		}
		if err := run.Cancel(cmd.Context(), req); err != nil {
			return err
		}
		return a.print(cancelReport{RunID: run.ID(), Acknowledged: true}, func(w io.Writer) {
			line(w, "Run %s is stopping.", run.ID())
			writeNext(w, "wait until it has saved its state and unlocked: "+a.command("attach "+run.ID()))
		})
	}
	return cmd
}
