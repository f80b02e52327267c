package chaos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/statelock"
)

// A backend records who does what to the lock and the state, from the requests that succeed.
type backend struct {
	*link
	// block is the backend's configuration.
	block   string
	isAlive func(heldLock) bool
	// readVersions is set where the requests do not show the versions.
	readVersions func() []stateVersion
	// setDigest is set on S3.
	setDigest func(string)

	mu sync.Mutex
	// locks are all that were taken, in order. Only the last can still be held.
	locks   []heldLock
	written []stateVersion
}

type heldLock struct {
	statelock.Lock
	job   string
	taken time.Time

	// freedBy is empty while it is held.
	freedBy string
	// evicted is true if another job's tfsafe removed it while its holder was alive.
	evicted bool
}

// On http, tfsafe reads a free lock by taking it for a moment.
func (l heldLock) isInspection() bool { return l.Operation == statelock.OperationInspect }

func (b *backend) sawHTTP(e exchange) {
	switch e.Method {
	case "LOCK":
		b.took(e, e.body)
	case "UNLOCK":
		b.freed(e)
	case http.MethodPost:
		b.wrote(e)
	}
}

func (b *backend) sawAWS(e exchange) {
	var dynamo struct {
		Item, Key map[string]struct{ S string }
	}
	_ = json.Unmarshal(e.body, &dynamo) // only DynamoDB's requests fit
	lockFile := strings.HasSuffix(e.URL.Path, ".tflock")
	switch {
	case e.dynamoCall() == "PutItem" && strings.HasSuffix(dynamo.Item["LockID"].S, stateKey):
		b.took(e, []byte(dynamo.Item["Info"].S))
	case e.Method == http.MethodPut && lockFile:
		b.took(e, e.body)
	case e.dynamoCall() == "DeleteItem" && strings.HasSuffix(dynamo.Key["LockID"].S, stateKey), e.Method == http.MethodDelete && lockFile:
		b.freed(e)
	case e.Method == http.MethodPut && strings.HasSuffix(e.URL.Path, stateKey):
		b.wrote(e)
	}
}

// sawPostgres notes only the asking. That lock goes with its connection, so nobody strands or removes it.
func (b *backend) sawPostgres(job string, data []byte) {
	if bytes.Contains(data, []byte("pg_try_advisory_lock")) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.locks = append(b.locks, heldLock{job: job, freedBy: job})
		b.note("%s asks for the lock", job)
	}
}

func (b *backend) took(e exchange, record []byte) {
	if _, locked := b.holder(); locked {
		return // the holder signs its lock
	}
	lock := heldLock{job: e.job, taken: time.Now()}
	if err := json.Unmarshal(record, &lock.Lock); err != nil {
		b.t.Errorf("the lock %q: %v", record, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.locks = append(b.locks, lock)
	if !lock.isInspection() {
		b.note("%s locks: %s %s", e.job, lock.Operation, lock.ID)
	}
}

func (b *backend) freed(e exchange) {
	lock, locked := b.holder()
	if !locked {
		return
	}
	// Terraform reads an S3 lock and then deletes whatever is there, so one that was evicted can remove its successor's.
	byTerraform := e.job == foreigner || strings.Contains(e.UserAgent(), "Terraform") || strings.Contains(e.UserAgent(), "OpenTofu")
	lock.freedBy, lock.evicted = e.job, e.job != lock.job && !byTerraform && b.isAlive(lock)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.locks[len(b.locks)-1] = lock
	if e.job != lock.job || !lock.isInspection() {
		b.note("%s unlocks %s", e.job, lock.ID)
	}
}

func (b *backend) wrote(e exchange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written = append(b.written, stateVersion{e.job, string(e.body)})
	b.note("%s writes state: %v", e.job, b.written[len(b.written)-1].entries())
}

func (b *backend) holder() (lock heldLock, locked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.locks) > 0 {
		lock = b.locks[len(b.locks)-1]
	}
	return lock, lock.job != "" && lock.freedBy == ""
}

func (b *backend) allLocks() []heldLock {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.locks)
}

// jobLocks are those that the jobs' Terraforms took.
func (b *backend) jobLocks() []heldLock {
	return slices.DeleteFunc(b.allLocks(), func(l heldLock) bool { return l.isInspection() || l.job == operator || l.job == foreigner })
}

// versions returns every state that was written, oldest first.
func (b *backend) versions() []stateVersion {
	if b.readVersions != nil {
		return b.readVersions()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.written)
}

type stateVersion struct{ Writer, Document string }

type entry struct {
	key, id string
	tainted bool
}

func (e entry) String() string {
	if e.tainted {
		return fmt.Sprintf("%s=%.8s (tainted)", e.key, e.id)
	}
	return fmt.Sprintf("%s=%.8s", e.key, e.id)
}

func (v stateVersion) entries() (entries []entry) {
	var state struct {
		Resources []struct {
			Instances []struct {
				Key        string `json:"index_key"`
				Status     string
				Attributes struct{ ID string }
			}
		}
	}
	_ = json.Unmarshal([]byte(v.Document), &state) // an unreadable state manages nothing
	for _, resource := range state.Resources {
		for _, i := range resource.Instances {
			entries = append(entries, entry{i.Key, i.Attributes.ID, i.Status == "tainted"})
		}
	}
	return entries
}

func (v stateVersion) has(o object) bool {
	return slices.ContainsFunc(v.entries(), func(e entry) bool { return e.id == o.id })
}

// hasJust reports whether the state is what a configuration with these keys asks for.
func (v stateVersion) hasJust(keys []string) bool {
	entries := v.entries()
	return len(entries) == len(keys) && !slices.ContainsFunc(entries, func(e entry) bool { return e.tainted || !slices.Contains(keys, e.key) })
}
