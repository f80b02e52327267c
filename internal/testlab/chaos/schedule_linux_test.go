package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// A schedule is what a seed decides. The operating system decides the rest, so
// one seed does not always play out alike.
type schedule struct {
	Binary  string
	Backend backendKind
	Store   storeKind
	Fleet   fleetKind
	// Workspace is empty for the default one.
	Workspace string
	Jobs      []jobSpec
	Faults    []fault
	// RecoveryFault, if set, strikes the operator's recovery.
	RecoveryFault *fault
	// NextRun follows a recovery with one more run.
	NextRun bool
	// Work is how long an apply's creates take.
	Work time.Duration

	// The rest is for the tests of the checker.
	Sabotage sabotage
	// StuckAfter replaces the time for which nothing may move.
	StuckAfter time.Duration
}

func (s schedule) workspace() string { return cmp.Or(s.Workspace, defaultWorkspace) }

type backendKind string

const (
	s3LockFile backendKind = "S3 lock file"
	dynamoDB   backendKind = "DynamoDB"
	pg         backendKind = "pg"
	httpServer backendKind = "http"
)

type storeKind string

const (
	besideState    storeKind = "none named"
	directoryStore storeKind = "directory"
	s3Store        storeKind = "S3"
	postgresStore  storeKind = "PostgreSQL"
)

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration { return time.Duration(d.Int64N(int64(limit))) }

func scheduleFor(seed uint64) schedule {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := schedule{
		Binary:  pick(d, "terraform", "tofu"),
		Backend: pick(d, s3LockFile, s3LockFile, dynamoDB, dynamoDB, pg, httpServer),
		Store:   besideState,
		NextRun: d.oneIn(4),
		Fleet:   pick(d, ec2Instances, ec2Instances, ec2Instances, ec2Instances, containers, oneHost),
		Work:    d.upTo(pick(d, time.Second, 2*time.Second, 5*time.Second)),
	}
	if s.Backend == httpServer || d.oneIn(10) {
		s.Store = pick(d, directoryStore, s3Store, s3Store, postgresStore)
	}
	if s.Backend != httpServer && d.oneIn(3) {
		s.Workspace = "blue"
	}
	s.Jobs = d.jobs(s)
	kinds := d.faultKinds(s)
	if slices.Contains(kinds, unlockAndApply) {
		s.Work += 5 * time.Second // so that the two writers overlap, even on a busy machine
	}
	for _, kind := range kinds {
		s.Faults = append(s.Faults, d.fault(kind, s))
	}
	if d.oneIn(3) {
		s.RecoveryFault = d.recoveryFault(s)
	}
	return s
}

func (d dice) jobs(s schedule) (jobs []jobSpec) {
	// A clone of depth 1 cannot know that a branch lacks what is deployed, so those schedules have no branch.
	candidates, shallow := []commit{first, first, second, second, third, third}, d.oneIn(3)
	if !shallow {
		candidates = append(candidates, branch, branch)
	}
	racing := d.oneIn(8)
	for i := range pick(d, 2, 2, 2, 2, 2, 2, 2, 3) {
		job := jobSpec{
			Action: pick(d, run, run, run, dropIn, dropIn), checkout: checkout{Commit: pick(d, candidates...), Shallow: shallow},
			Delay: d.upTo(time.Second), After: i > 0 && d.oneIn(3), Diff: d.oneIn(6), NoDestroy: d.oneIn(12),
			SaveEach: s.Backend == httpServer && d.oneIn(2),
		}
		switch {
		case racing && i < 2:
			job.Action, job.NoDestroy = applySaved, false
			if i == 1 {
				job.Commit = jobs[0].Commit
			}
		case i > 0 && d.oneIn(6):
			job.Action = taint
		case d.oneIn(8):
			job.Failure = pick(d, failsBefore, failsAfter, failsAfter, failsTainted)
		}
		job.Uninitialised = job.Action == run && d.oneIn(12)
		job.Supervised = s.Fleet == oneHost && job.Action == run && d.oneIn(2)
		if d.oneIn(6) {
			job.Wrapper = pick(d, hidesExit2, pipesToTee, ownGroup, startsTunnel)
		}
		jobs = append(jobs, job)
	}
	return jobs
}

func (d dice) faultKinds(s schedule) []faultKind {
	kinds := slices.Concat(networkFaults, networkFaults, []faultKind{killTerraform, killProvider, pauseTfsafe, pauseBoth, cancelJob, unattestedUnlock})
	if s.Fleet == oneHost {
		kinds = append(kinds, killTfsafe, killTfsafe, killCaller, killJob, killJob)
	} else {
		kinds = append(kinds, vanish, vanish, vanish, vanish, vanish)
	}
	d.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	kinds = kinds[:pick(d, 0, 1, 1, 1, 1, 1, 2, 2, 2, 3)]
	// On pg a force-unlock does nothing. Elsewhere there is one at most: a second
	// could hit the bare apply, which nothing of ours protects.
	if s.Backend != pg && len(kinds) > 0 && d.oneIn(10) {
		kinds[0] = pick(d, forceUnlock, unlockAndApply)
	}
	return kinds
}

func (d dice) fault(kind faultKind, s schedule) fault {
	f := fault{
		Kind: kind, Locks: 1 + d.IntN(len(s.Jobs)+1), Delay: d.upTo(400 * time.Millisecond), Bystander: d.oneIn(6),
		Lasts:   d.upTo(pick(d, 5*time.Second, 5*time.Second, 25*time.Second)), // the longest outlast a place in the queue
		OnStore: s.Store != directoryStore && !d.oneIn(3), Requests: 1 + d.IntN(2), OnlyWrites: d.oneIn(2),
	}
	switch trigger := d.IntN(5); {
	case kind == killProvider || kind == unlockAndApply || trigger < 2: // the first two need work in flight
		f.Locks, f.Objects, f.Delay, f.Bystander = 1, 1+d.IntN(2), d.upTo(s.Work/2+50*time.Millisecond), false
	case trigger < 4:
		f.AtWrite = 1 + d.IntN(s.usualWrites(f.OnStore))
	}
	return f
}

func (d dice) recoveryFault(s schedule) *fault {
	f := d.fault(pick(d, killJob, killJob, killTerraform, cancelJob, outage, unanswered, lostReply), s)
	f.InRecovery, f.AtWrite, f.Lasts = true, 1+d.IntN(s.usualWrites(f.OnStore)/2), d.upTo(5*time.Second)
	return &f
}

// usualWrites is roughly how many two jobs send. On PostgreSQL every message counts as one.
func (s schedule) usualWrites(toStore bool) int {
	switch {
	case !toStore:
		return map[backendKind]int{s3LockFile: 12, dynamoDB: 16, httpServer: 20, pg: 60}[s.Backend]
	case s.Store == postgresStore || s.Store == besideState && s.Backend == pg:
		return 90
	}
	return 30
}
