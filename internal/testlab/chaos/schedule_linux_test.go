package chaos

import (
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
	// SharedPlan is what the jobs without Objects race to apply.
	SharedPlan []string
	Jobs       []jobSpec
	Faults     []fault
	// Work is how long each object takes to create.
	Work time.Duration

	// The rest is for the tests of the checker.
	Sabotage sabotage
	// StuckAfter replaces the time for which nothing may move.
	StuckAfter time.Duration
}

type backendKind string

const (
	s3LockFile backendKind = "S3 lock file"
	dynamoDB   backendKind = "DynamoDB"
	pg         backendKind = "pg"
	httpServer backendKind = "http"
)

type storeKind string

const (
	directoryStore storeKind = "directory"
	s3Store        storeKind = "S3"
	postgresStore  storeKind = "PostgreSQL"
)

type runnerKind string

const (
	plain      runnerKind = "plain"
	namespaced runnerKind = "in a PID namespace"
	wrapped    runnerKind = "behind a wrapper"
	supervised runnerKind = "supervised"
)

type jobSpec struct {
	Runner  runnerKind
	Wrapper string
	Delay   time.Duration
	// Objects are the keys of what a run should leave in place.
	Objects []string
	// NoDestroy runs it with --max-destroy 0.
	NoDestroy bool
}

// A fault strikes Delay after Terraform has taken the lock Locks times and
// created Objects objects. Going by events spreads faults evenly under any load.
type fault struct {
	Kind           faultKind
	Locks, Objects int
	// AtWrite, if set, has it strike the job that sends that write to the backend or the store, just
	// as it does so. That finds the gaps between two requests, which a random time seldom hits.
	AtWrite      int
	Delay, Lasts time.Duration
	// Bystander aims at the job after the one that took the lock last.
	Bystander bool

	// OnStore chooses between the store's link and the backend's.
	OnStore bool
	// Requests is how many go astray, and OnlyWrites spares the reads.
	Requests   int
	OnlyWrites bool
}

func (f fault) String() string {
	switch {
	case !slices.Contains(networkFaults, f.Kind):
		return string(f.Kind)
	case f.OnStore:
		return "store: " + string(f.Kind)
	}
	return "backend: " + string(f.Kind)
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) upTo(limit time.Duration) time.Duration { return time.Duration(d.Int64N(int64(limit))) }

// objects always has one of each type, so that every apply starts the provider.
func (d dice) objects() []string {
	keys := []string{pick(d, provisionedKeys...), pick(d, providerKeys...)}
	if d.IntN(2) == 0 {
		keys = append(keys, pick(d, slices.Concat(provisionedKeys, providerKeys)...))
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

func scheduleFor(seed uint64) schedule {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := schedule{
		Binary:  pick(d, "terraform", "tofu"),
		Backend: pick(d, s3LockFile, dynamoDB, pg, httpServer),
		Store:   pick(d, directoryStore, s3Store, postgresStore),
		Work:    d.upTo(pick(d, time.Second, time.Second, 4*time.Second)),
	}
	if d.IntN(5) == 0 {
		s.SharedPlan = d.objects()
	}
	for i := range pick(d, 2, 2, 2, 3) {
		job := jobSpec{Runner: pick(d, plain, plain, namespaced, wrapped, supervised), Delay: d.upTo(time.Second)}
		if job.Runner == wrapped {
			job.Wrapper = pick(d, hidesExit2, pipesToTee, ownGroup, startsTunnel)
		}
		if s.SharedPlan == nil || i > 1 {
			job.Objects, job.NoDestroy = d.objects(), d.IntN(10) == 0
		}
		s.Jobs = append(s.Jobs, job)
	}
	kinds := slices.Concat(networkFaults, networkFaults,
		[]faultKind{killTfsafe, killCaller, killTerraform, killProvider, killProvider, killJob, pauseTfsafe, pauseBoth, cancelJob, cancelJob, unattestedUnlock})
	d.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	kinds = kinds[:pick(d, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3)]
	// On pg a force-unlock does nothing. Elsewhere there is one at most: a second
	// could hit the bare apply, which nothing of ours protects.
	if s.Backend != pg && len(kinds) > 0 && d.IntN(5) == 0 {
		kinds[0] = pick(d, forceUnlock, unlockAndApply, unlockAndApply)
		s.Work += 5 * time.Second // so that the two writers overlap, even on a busy machine
	}
	for _, kind := range kinds {
		s.Faults = append(s.Faults, d.fault(kind, s))
	}
	return s
}

func (d dice) fault(kind faultKind, s schedule) fault {
	f := fault{
		Kind: kind, Locks: 1 + d.IntN(len(s.Jobs)+1), Delay: d.upTo(400 * time.Millisecond), Bystander: d.IntN(6) == 0,
		Lasts:   d.upTo(pick(d, 5*time.Second, 5*time.Second, 25*time.Second)), // the longest outlast a place in the queue
		OnStore: s.Store != directoryStore && d.IntN(3) > 0, Requests: 1 + d.IntN(2), OnlyWrites: d.IntN(2) == 0,
	}
	switch trigger := d.IntN(5); {
	case kind == killProvider || kind == unlockAndApply || trigger < 2: // the first two need work in flight
		f.Locks, f.Objects, f.Delay, f.Bystander = 1, 1+d.IntN(3), d.upTo(s.Work+50*time.Millisecond), false
	case trigger < 4:
		f.AtWrite = 1 + d.IntN(s.usualWrites(f.OnStore))
	}
	return f
}

// usualWrites is roughly how many two jobs send. On PostgreSQL every message counts as one.
func (s schedule) usualWrites(toStore bool) int {
	if toStore {
		return map[storeKind]int{s3Store: 30, postgresStore: 90}[s.Store]
	}
	return map[backendKind]int{s3LockFile: 10, dynamoDB: 12, httpServer: 20, pg: 60}[s.Backend]
}
