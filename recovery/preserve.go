package recovery

import (
	"context"
	"fmt"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
)

// Evidence lists the files that [Reconciler.Preserve] copied, and the sources that it could
// not read. The same list is saved beside the files, as a manifest.
type Evidence = evidence.Manifest

// An EvidenceFile is one preserved file: its name, kind, source and digest.
type EvidenceFile = evidence.File

// An EvidenceKind says where a preserved file came from.
type EvidenceKind = evidence.Kind

// The kinds of evidence.
const (
	CurrentState = evidence.CurrentState
	// SavedVersion is a state that a running apply read and kept.
	SavedVersion  = evidence.SavedVersion
	BucketVersion = evidence.BucketVersion
	ErroredState  = evidence.ErroredState
	Journal       = evidence.JournalFile
	Log           = evidence.LogFile
)

// Preserve copies the evidence to a private directory: the current state, the
// versions that applies saved or that the bucket keeps, any errored.tfstate,
// the journals and the logs. It takes no lock, so it works while a writer is
// still running, which is the best time. Every step that changes state calls it.
func (r *Reconciler) Preserve(ctx context.Context) (*Evidence, error) {
	in, err := r.examine(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	return in.preserve(ctx)
}

func (in *incident) preserve(ctx context.Context) (*Evidence, error) {
	manifest, err := in.site.Preserve(ctx, in.ev, in.opts.DryRun)
	if err != nil || in.opts.DryRun {
		return manifest, err
	}
	if err := in.rememberLogs(ctx); err != nil {
		return nil, err
	}
	detail := fmt.Sprintf("%d files, listed in %s", len(manifest.Files), manifest.Manifest)
	_, err = in.audit(ctx, ledger.AuditEntry{Action: "recover_preserve", Detail: detail})
	return manifest, err
}

// rememberLogs keeps the given logs for as long as applies are on hold.
func (in *incident) rememberLogs(ctx context.Context) error {
	if in.ev.Held.IsZero() {
		return nil
	}
	return in.site.RememberLogs(ctx, in.givenLogs)
}
