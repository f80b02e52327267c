package deployed

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Reason is why a plan is refused.
type Reason string

// The reasons for a refusal.
const (
	OlderCommit     Reason = "older_commit"
	UndoesLastApply Reason = "undoes_last_apply"
	OtherRoot       Reason = "other_root"
)

// A RefusedError is a plan that would undo what is deployed.
type RefusedError struct {
	Reason Reason
	// Source is the plan's, and Deployed the apply that it would undo.
	Source   git.Source
	Deployed Apply
	// RollbackFrom is the value that excuses the refusal: the deployed commit, or the run if that has none.
	RollbackFrom string
	// ByDate is true if OlderCommit rests on committer dates, for want of history.
	ByDate bool
	// Addresses are what UndoesLastApply would delete. They may hold secrets, so Error leaves them out.
	Addresses []string
}

func (e *RefusedError) Error() string {
	ours, theirs := short(e.Source.Commit), short(e.Deployed.Source.Commit)
	run := fmt.Sprintf("run %s deployed at %s", plain.Line(e.Deployed.Run), e.Deployed.Time.UTC().Format(time.RFC3339))
	var text string
	switch {
	case e.Reason == OtherRoot:
		text = fmt.Sprintf("it destroys every resource that %s from another root module (%s); give this one (%s) a state of its own",
			run, rootName(e.Deployed.Source), rootName(e.Source))
	case e.Reason == UndoesLastApply:
		text = fmt.Sprintf("its commit %s lacks commit %s, which %s, and it deletes %s that the run created; merge or rebase, and plan again",
			ours, theirs, run, count(len(e.Addresses)))
	case e.ByDate:
		text = fmt.Sprintf("its commit %s is dated before commit %s, which %s, and the history between is not here; "+
			"plan the newest commit, or fetch the whole history", ours, theirs, run)
	default:
		text = fmt.Sprintf("its commit %s is older than commit %s, which %s; plan the newest commit", ours, theirs, run)
	}
	return text + ". To go ahead on purpose, roll back from " + e.RollbackFrom
}

func short(commit string) string { return plain.Line(commit[:min(len(commit), 12)]) }

func rootName(s git.Source) string {
	if s.Path == "" || s.Path == "." {
		return plain.Line(s.Folder)
	}
	return plain.Line(s.Path)
}

// Check decides whether plan may be applied to the live state, which must not be lost. It asks
// the clone that holds dir, if there is one. Its error is a [*RefusedError] or the context's.
//
// rollbackFrom may be empty. It excuses a refusal only while it names what is deployed.
func (r Record) Check(ctx context.Context, dir string, plan Plan, live State, rollbackFrom string) (Deployment, error) {
	follows := r.Last.Run
	if live.Resources == 0 {
		r = Record{} // there is nothing to undo, so whoever comes next starts afresh
	}
	rel, refused := compare(ctx, dir, plan, r.Last, live)
	if refused == nil && len(plan.deletesOf(r.Earlier)) > 0 {
		_, refused = compare(ctx, dir, plan, r.Earlier, live)
	}
	// A git that was interrupted knew nothing, which is no ground for a decision.
	if err := ctx.Err(); err != nil {
		return Deployment{}, err
	}
	d := r.deploymentOf(plan, live, rel)
	d.Follows = follows
	if refused == nil {
		return d, nil
	}
	refused.RollbackFrom = r.Last.name()
	if !r.Last.isNamedBy(rollbackFrom) {
		return Deployment{}, refused
	}
	d.Excused = refused
	d.Earlier = Apply{} // its work is being undone on purpose
	return d, nil
}

// name returns the apply's commit, or its run if it has none.
func (a Apply) name() string {
	if id, ok := git.ParseID(a.Source.Commit); ok {
		return id
	}
	return plain.Line(a.Run)
}

func (a Apply) isNamedBy(text string) bool {
	commit, hasCommit := git.ParseID(a.Source.Commit)
	if !hasCommit {
		return strings.TrimSpace(text) == a.Run
	}
	given, ok := git.ParseID(text)
	return ok && strings.HasPrefix(commit, given)
}

// compare gathers from git what judge needs, and calls it.
func compare(ctx context.Context, dir string, plan Plan, last Apply, live State) (relation, *RefusedError) {
	history := git.ReadHistory(ctx, dir, plan.Source, last.Source)
	rel := relate(history, plan.Source, last, time.Now())
	refused := judge(plan, last, live, rel)
	// It takes a process to find a squash or a rebase, so that is done only where it would matter.
	if refused != nil && (refused.ByDate || refused.Reason == UndoesLastApply) && history.HasCopy(ctx) {
		rel.contains = git.Yes
		refused = nil
	}
	return rel, refused
}

// A relation is how a plan's source stands to the deployed one.
type relation struct {
	sameRoot git.Answer
	// comparable is false unless both have commits of one repository. The rest are then unknown, or zero.
	comparable bool
	// contains says whether the plan's commit has the deployed one's work, and behind whether it is its ancestor.
	contains, behind git.Answer
	// declares is true if it contains a commit that declared what the last apply created.
	declares bool
	// age is negative if its date is before the deployed one's, and positive if after.
	age int
}

func relate(h *git.History, ours git.Source, last Apply, now time.Time) relation {
	theirs := last.Source
	repository := h.SameRepository()
	rel := relation{sameRoot: sameRoot(ours, theirs, repository), contains: git.Unknown, behind: git.Unknown}
	rel.comparable = repository == git.Yes && ours.Commit != "" && theirs.Commit != "" && !ours.Terragrunt && !theirs.Terragrunt
	if !rel.comparable {
		return rel
	}
	has := func(commit string) bool { return h.Contains(ours.Commit, commit) == git.Yes }
	lacks := func(commit string) bool { return !has(commit) }
	rel.contains = h.Contains(ours.Commit, theirs.Commit)
	// The merge commit that CI makes for a pull request never joins any branch. Its work is that of its parents.
	if len(theirs.Parents) > 1 && !slices.ContainsFunc(theirs.Parents, lacks) {
		rel.contains = git.Yes
	}
	rel.behind = h.Contains(theirs.Commit, ours.Commit)
	rel.declares = slices.ContainsFunc(last.DeclaredIn, has)
	switch {
	case ours.Committed.IsZero() || theirs.Committed.IsZero():
	case ours.Committed.After(last.Time) && !ours.Committed.After(now):
		rel.age = 1 // it was made since that apply, whatever the other committer's clock said
	default:
		rel.age = ours.Committed.Compare(theirs.Committed)
	}
	return rel
}

// sameRoot goes by the folder's name if either side had no repository, since the rest of a path differs between machines.
func sameRoot(ours, theirs git.Source, sameRepository git.Answer) git.Answer {
	var same bool
	switch {
	case ours.Path != "" && theirs.Path != "":
		same = ours.Path == theirs.Path && sameRepository != git.No
	case ours.Folder != "" && theirs.Folder != "":
		same = ours.Folder == theirs.Folder
	default:
		return git.Unknown
	}
	if same {
		return git.Yes
	}
	return git.No
}

// judge returns the first refusal that applies, or nil.
func judge(plan Plan, last Apply, live State, rel relation) *RefusedError {
	// A teardown often runs from the default branch, after the deployed one is gone.
	teardown := plan.Destroy && !plan.Targeted
	if last.Run == "" || !plan.HasChanges || teardown {
		return nil
	}
	refused := &RefusedError{Source: plan.Source, Deployed: last}
	undone := plan.deletesOf(last)
	destroyed := plan.addresses(tfmsg.Delete, tfmsg.Replace)
	if plan.Source.Path == "" || last.Source.Path == "" {
		// A tree with no git may be unpacked under a new name each time, and a replacement shows that it declares the address.
		destroyed = plan.addresses(tfmsg.Delete)
	}
	switch {
	case rel.sameRoot == git.No && !plan.Destroy && len(destroyed) >= live.Resources:
		refused.Reason = OtherRoot
	case !rel.comparable || rel.contains == git.Yes:
		return nil
	case rel.behind == git.Yes:
		refused.Reason = OlderCommit
	case rel.behind == git.Unknown && rel.age < 0 && plan.Source.Tree != last.Source.Tree:
		refused.Reason = OlderCommit
		refused.ByDate = true
	case rel.contains == git.No && !rel.declares && len(undone) > 0:
		refused.Reason = UndoesLastApply
		refused.Addresses = undone
	default:
		return nil
	}
	return refused
}
