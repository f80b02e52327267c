// Package recovery brings a state back in line with what exists, after a crash,
// a lost lock or a failed state write, and then lifts the hold on it.
//
// Each change to state is made under the lock, after the evidence is preserved and
// the decision audited. An entry is removed only if its object is confirmed absent,
// a writer removed it, or a named person chose the other version. Recovery never
// restores a whole old state, and never creates, changes or destroys an object.
//
// It sees only tfsafe's journals, the logs that you give it, and the versions of the
// state that were kept. So it can miss work that left none of these. It also cannot
// stop a bare terraform from writing meanwhile.
//
// An object is a real thing, such as a database, and an entry is its record in
// state. A writer is an apply that may have changed either.
//
// # Steps
//
// [Reconciler.Auto] takes every step that needs no judgement, and lists what is left for a person.
// By hand, most incidents take three:
//
//   - [Reconciler.Report] lists the lost versions, what each writer did, and what to do.
//   - [Reconciler.Merge] brings the lost versions' entries back into state.
//   - [Reconciler.Verify] checks the result, and lifts the hold.
//
// The report names the others where they are needed:
//
//   - [Reconciler.Preserve] copies the evidence to a private directory.
//   - [Reconciler.Push] uploads a state that an apply could not save.
//   - [Reconciler.ForgetAll] records that objects do not exist.
//   - [Reconciler.Adopt] imports the objects that no version has.
//   - [Reconciler.Dismiss] sets a [Doubt] aside.
//
// Each step first mends a DynamoDB digest that a dead run left torn, unless it only reads. Each
// reads the evidence afresh, so any can be interrupted and run again.
//
// # Errors
//
// When a step declines, its error wraps a [Refusal]. When another writer is in the
// way, it wraps [safeapply.ErrLocked]. [New] returns a [LogError] for a log that it
// cannot trust. Where a known step resolves an error, the error wraps a [StepError].
package recovery
