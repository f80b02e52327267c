package chaos

import (
	"bytes"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/statelock"
)

// A backend records who does what to the lock and the state, from the requests that succeed.
type backend struct {
	*link
	cloud   *cloud
	isAlive func(heldLock) bool
	// database is set on pg, where the requests do not show the versions.
	database *database
	// removeDigest deletes what DynamoDB says of the state.
	removeDigest func()

	mu sync.Mutex
	// locks are all that were taken, in order. Only the last can still be held.
	locks   []heldLock
	written versions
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
		b.wrote(e, defaultWorkspace)
	}
}

func (b *backend) sawAWS(e exchange) {
	var dynamo dynamoRequest
	_ = json.Unmarshal(e.body, &dynamo) // only DynamoDB's requests fit
	lockFile, lockItem := strings.HasSuffix(e.URL.Path, ".tflock"), strings.HasSuffix(dynamo.lockID(), stateKey)
	switch call := dynamoCall(e.Request); {
	case call == "PutItem" && lockItem:
		b.took(e, []byte(dynamo.Item["Info"].S))
	case e.Method == http.MethodPut && lockFile:
		b.took(e, e.body)
	case call == "DeleteItem" && lockItem, e.Method == http.MethodDelete && lockFile:
		b.freed(e)
	case e.Method == http.MethodPut && e.URL.Path == "/"+statePath(defaultWorkspace):
		b.wrote(e, defaultWorkspace)
	case e.Method == http.MethodPut && strings.HasSuffix(e.URL.Path, stateKey):
		b.wrote(e, path.Base(path.Dir(e.URL.Path)))
	}
}

// sawPostgres notes only the asking. That lock goes with its connection, so nobody strands or removes it.
func (b *backend) sawPostgres(job string, data []byte) {
	b.cloud.look()
	if bytes.Contains(data, []byte("pg_try_advisory_lock")) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.locks = append(b.locks, heldLock{job: job, taken: time.Now(), freedBy: job})
		b.note("%s asks for the lock", job)
	}
}

func (b *backend) took(e exchange, record []byte) {
	if _, locked := b.holder(); locked {
		return // the holder signs its lock
	}
	b.cloud.look()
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

func (b *backend) wrote(e exchange, workspace string) {
	b.cloud.look()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written = append(b.written, stateVersion{e.job, workspace, time.Now(), entriesOf(string(e.body))})
	b.note("%s writes state: %v", e.job, b.written.last().entries)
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

// versions returns every state that was written.
func (b *backend) versions() versions {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.database != nil {
		b.written = append(b.written, b.database.versionsAfter(len(b.written))...)
	}
	return slices.Clone(b.written)
}
