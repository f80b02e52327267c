package main

import (
	"bytes"
	"context"
	"errors"
	"os"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

// bare is the incident: two applies each write a whole state, and the later wins.
func bare(ctx context.Context, s *stage) error {
	finish, err := s.startDatabase(func() error { return s.ci.Apply(ctx, tfexec.Target(database)) })
	if err != nil {
		return err
	}
	if s.laptop.Apply(ctx, tfexec.Target(hotfix)) == nil {
		return errors.New("the lock did not stop a second apply")
	}
	s.say("Minute 45: an engineer is refused the lock. It is old, and CI's log is silent.")
	if err := forceHotfix(ctx, s); err != nil {
		return err
	}
	_ = finish() // it may complain about its lock, after it has written state
	s.say("Minute 83: CI finishes, and writes its state over theirs.")
	return nil
}

// forceHotfix follows the bad runbook, and leaves its output in hotfix.log.
func forceHotfix(ctx context.Context, s *stage) error {
	if err := s.laptop.ForceUnlock(ctx, s.backend.LockID()); err != nil {
		return err
	}
	var log bytes.Buffer
	s.laptop.SetStdout(&log)
	// On http, a tfsafe run that reads the lock has it for a moment.
	if err := s.laptop.Apply(ctx, tfexec.Target(hotfix), tfexec.LockTimeout("1m")); err != nil {
		return err
	}
	s.say("They force-unlock, and apply a hotfix. It succeeds.")
	return os.WriteFile(s.path("hotfix.log"), log.Bytes(), 0o600)
}

// guarded is the act in which both sides use tfsafe.
func guarded(ctx context.Context, s *stage) error {
	finish, err := s.startDatabase(func() error { return apply(ctx, s.ci.WorkingDir(), s.options, database) })
	if err != nil {
		return err
	}
	laptop, err := safeapply.New(s.laptop.WorkingDir(), &s.options)
	if err != nil {
		return err
	}
	_, err = laptop.Unlock(ctx, safeapply.UnlockRequest{LockID: s.backend.LockID(), By: "on-call", Attestation: "the lock is 45 minutes old"})
	if !errors.Is(err, safeapply.ErrHolderAlive) {
		return errors.Join(errors.New("a live holder was not protected"), err)
	}
	s.say("Minute 45: an engineer tries to unlock, and is told:\n  %v", err)

	queued := s.start(func() error { return apply(ctx, s.laptop.WorkingDir(), s.options, hotfix) })
	s.say("They queue the hotfix instead.")
	if err := errors.Join(finish(), <-queued); err != nil {
		return err
	}
	s.say("Minute 83: CI finishes, and the hotfix follows it.")
	return nil
}

// In defended, only CI uses tfsafe. Its inspector can sign a lock and put it back, as the one for S3 can.
func defended(ctx context.Context, s *stage) error {
	options := s.options
	options.Inspector = s.backend.DefendingInspector
	finish, err := s.startDatabase(func() error { return apply(ctx, s.ci.WorkingDir(), options, database) })
	if err == nil {
		err = s.awaitLockSaying(ctx, "Do NOT force-unlock")
	}
	if err == nil {
		s.say("Minute 45: an engineer with bare terraform reads that, and force-unlocks all the same.")
		err = s.laptop.ForceUnlock(ctx, s.backend.LockID())
	}
	if err == nil {
		err = s.awaitLockSaying(ctx, "RETAKEN")
	}
	if err != nil {
		return err
	}
	if s.laptop.Apply(ctx, tfexec.Target(hotfix)) == nil {
		return errors.New("the retaken lock did not stop a second apply")
	}
	s.say("Their apply is refused again.")
	if err := finish(); err != nil {
		return err
	}
	s.say("Minute 83: CI finishes, with a warning, and the hotfix can follow it.")
	return s.laptop.Apply(ctx, tfexec.Target(hotfix))
}

// In bypassed, only CI uses tfsafe, and it cannot undo a bare force-unlock.
func bypassed(ctx context.Context, s *stage) error {
	finish, err := s.startDatabase(func() error { return apply(ctx, s.ci.WorkingDir(), s.options, database) })
	if err != nil {
		return err
	}
	s.say("Minute 45: an engineer reaches for bare terraform.")
	if err := forceHotfix(ctx, s); err != nil {
		return err
	}
	if err = finish(); !errors.Is(err, safeapply.ErrLockLost) {
		return errors.Join(errors.New("the lost lock went unnoticed"), err)
	}
	s.say("Minute 83: CI finishes, and does not report success:\n  %v\n", err)
	return reconcile(ctx, s)
}

func reconcile(ctx context.Context, s *stage) error {
	r, err := recovery.New(s.ci.WorkingDir(), &recovery.Options{Runner: s.options, Logs: []string{s.path("hotfix.log")}, Verifier: s})
	if err != nil {
		return err
	}
	report, err := r.Report(ctx)
	if err != nil {
		return err
	}
	s.say("%s", report.Text())

	adoption, err := r.Adopt(ctx, nil)
	if err != nil {
		return err
	}
	for _, imported := range adoption.Imported {
		s.say("Adopted %s.", imported.Address)
	}
	verified, err := r.Verify(ctx, nil)
	if err != nil {
		return err
	}
	s.say("Verified, with %d changes left to apply and %d hold lifted.", len(verified.Remaining), len(verified.Lifted))
	return nil
}

func apply(ctx context.Context, dir string, options safeapply.Options, target string) error {
	runner, err := safeapply.New(dir, &options)
	if err != nil {
		return err
	}
	_, err = runner.Run(ctx, &safeapply.PlanOptions{Targets: []string{target}})
	return err
}
