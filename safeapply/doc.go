// Package safeapply runs Terraform and OpenTofu applies that are safe to automate.
//
// Most programs need only these calls:
//
//	runner, err := auto.Open(ctx, "infra/prod", nil) // for a remote state; close it after use
//	result, err := runner.Run(ctx, nil)              // queue, plan, approve and apply
//
//	plan, err := runner.Plan(ctx, &safeapply.PlanOptions{Out: "prod.tfplan"}) // or plan now,
//	plan, err = safeapply.LoadPlan("prod.tfplan")                             // and later
//	result, err = runner.Apply(ctx, plan)                                     // apply that plan
//
//	state, err := runner.Show(ctx, nil) // read the state
//	status, err := runner.Status(ctx)   // see what is in the way
//
// A state's records, such as its holds and its queue, live beside it, and package auto links the
// clouds' SDKs to reach them. [New] links none: it suits a local state, and refuses to write a remote
// one without an [Options.Store]. Package safeapplytest tests your program without Terraform.
//
// A [Runner] applies only saved plans, removes a lock only on evidence, and stops further
// applies when work may be missing from state. docs/guarantees.md has the exact promises.
// A Terraform that is run without this package ignores its records, and an apply that
// loses its lock can still call the cloud.
//
// # Cancelling
//
// When the context ends, Terraform gets one interrupt, and the call returns
// once it has saved state and unlocked. If your process exits first, Linux kills
// Terraform mid-apply. [SignalContext] turns signals into such a stop.
//
// # Outliving the caller
//
// [Runner.Start] and [Runner.StartRun] hand a run to a supervisor, which carries
// on if your process dies. Supervised or not, a run can be listed, followed and
// cancelled from any machine that shares the store: see [Runner.Runs] and [Runner.Attach].
//
// # Errors
//
// Match errors with [errors.Is] and [errors.As]:
//
//   - [IncidentError]: work may be missing from state. It outranks all others.
//   - [HoldError]: applies on this state are stopped.
//   - [PlanError]: the plan was refused, and nothing changed.
//   - [LockError]: the lock is held, or the credentials may not take it.
//   - [changelock.HeldError]: another change owns this state.
//   - [UnlockError]: the lock was left in place.
//   - [TerraformError]: Terraform failed or was interrupted.
package safeapply
