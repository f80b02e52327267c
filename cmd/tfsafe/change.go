package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/plain"
)

func newChangeCommand(a *app) *cobra.Command {
	return newGroup("change", "Report what became of a pull request, and list or remove its locks",
		newChangeEventCommand(a, "merged", "Record that a change was merged", (*changelock.Locks).Merged),
		newChangeEventCommand(a, "closed", "Record that a change was closed without merging", (*changelock.Locks).Closed),
		newChangeUnlockCommand(a),
		newChangeListCommand(a),
	)
}

func newChangeEventCommand(a *app, event, short string, send func(*changelock.Locks, context.Context, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: event + " --change ID", Short: short, Args: cobra.NoArgs}
	id := cmd.Flags().String("change", "", "the pull request's `ID`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := require(map[string]string{"--change": *id}); err != nil {
			return err
		}
		locks, err := a.changeLocks(cmd.Context())
		if err != nil {
			return err
		}
		if err := send(locks, cmd.Context(), *id); err != nil {
			return err
		}
		held, err := locksOf(cmd.Context(), locks, *id)
		if err != nil {
			return err
		}
		return a.print(map[string][]changelock.Lock{"locks": held}, func(w io.Writer) {
			if len(held) == 0 {
				line(w, "Change %s is %s, and holds no locks.", *id, event)
				return
			}
			line(w, "Change %s is %s, and holds these locks:", *id, held[0].Status)
			writeChangeLocks(w, held)
		})
	}
	return cmd
}

func newChangeUnlockCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "unlock --change ID --by NAME", Short: "Remove a change's locks, unless it is being applied", Args: cobra.NoArgs}
	var req changelock.UnlockRequest
	cmd.Flags().StringVar(&req.Change, "change", "", "the pull request's `ID`")
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "`why`, for the audit trail")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := require(map[string]string{"--change": req.Change, "--by": req.By}); err != nil {
			return err
		}
		locks, err := a.changeLocks(cmd.Context())
		if err != nil {
			return err
		}
		removed, err := locks.Unlock(cmd.Context(), req)
		if err != nil {
			return err
		}
		return a.print(map[string][]changelock.Lock{"removed": removed}, func(w io.Writer) {
			if len(removed) == 0 {
				line(w, "No lock of change %s was removed; see `%s`.", req.Change, a.command("change list"))
			}
			for _, lock := range removed {
				line(w, "Unlocked %s.", lock.Target)
			}
		})
	}
	return cmd
}

func newChangeListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the change locks in the store, the longest held first", Args: cobra.NoArgs}
	id := cmd.Flags().String("change", "", "list only the locks of this `ID`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		locks, err := a.changeLocks(cmd.Context())
		if err != nil {
			return err
		}
		held, err := locksOf(cmd.Context(), locks, *id)
		if err != nil {
			return err
		}
		return a.print(map[string][]changelock.Lock{"locks": held}, func(w io.Writer) {
			switch {
			case len(held) > 0:
				writeChangeLocks(w, held)
			case *id != "":
				line(w, "Change %s holds no locks.", *id)
			default:
				line(w, "No change holds a lock.")
			}
		})
	}
	return cmd
}

// changeLocks needs no policy, since each target keeps that of its last plan or apply.
func (a *app) changeLocks(ctx context.Context) (*changelock.Locks, error) {
	s, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	return changelock.New(s, nil)
}

// locksOf returns one change's locks, or with an empty id all.
func locksOf(ctx context.Context, locks *changelock.Locks, id string) ([]changelock.Lock, error) {
	all, err := locks.List(ctx)
	return slices.DeleteFunc(all, func(lock changelock.Lock) bool { return id != "" && lock.Change != id }), err
}

func writeChangeLocks(w io.Writer, locks []changelock.Lock) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line(table, "CHANGE\tSTATUS\tAGE\tDIRECTORY\tWORKSPACE\tPOLICY\tCOVERS")
	for _, lock := range locks {
		line(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", lock.Change, lock.Status, plain.Duration(lock.Age()),
			lock.Target.Dir, lock.Target.State.Workspace, lock.Policy, extentOf(lock))
	}
	_ = table.Flush() // stdout remembers a failed write
}

func extentOf(lock changelock.Lock) string {
	const shown = 3
	switch {
	case lock.Resources == nil:
		return "the whole state"
	case len(lock.Resources.Addresses) == 0:
		return "no resource yet"
	case len(lock.Resources.Addresses) > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(lock.Resources.Addresses[:shown], ", "), len(lock.Resources.Addresses)-shown)
	}
	return strings.Join(lock.Resources.Addresses, ", ")
}
