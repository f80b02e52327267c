package recovery_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// entry returns a resource for [document]. Its type is terraform_data, unless name has another before it.
func entry(name, attributes string) string {
	resourceType, rest, typed := strings.Cut(name, ".")
	if !typed {
		resourceType, rest = "terraform_data", name
	}
	return fmt.Sprintf(`{"mode":"managed","type":%q,"name":%q,"provider":"provider[\"terraform.io/builtin/terraform\"]",
		"instances":[{"schema_version":0,"attributes":{%s}}]}`, resourceType, rest, attributes)
}

func document(serial int, entries ...string) []byte {
	return fmt.Appendf(nil, `{"version":4,"terraform_version":"1.5.0","serial":%d,"lineage":"l","resources":[%s]}`, serial, strings.Join(entries, ","))
}

// withHistory has the bucket keep these versions, of which the last is current.
func (s *site) withHistory(documents ...[]byte) *bucket {
	b := s.keepVersions()
	for _, data := range documents {
		b.put(data)
		s.backend.SetState(data)
	}
	return b
}

var baseEntry = entry("base", `"id":"0"`)

func TestHiddenConflicts(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ base, lost, current, hazard string }{
		"no ID": {baseEntry, baseEntry + "," + entry("cloud_cluster.a", `"arn":"1"`), baseEntry + "," + entry("cloud_cluster.a", `"arn":"2"`),
			"both_created"},
		"a constant ID": {baseEntry, baseEntry + "," + entry("random_password.a", `"id":"none","result":"1"`),
			baseEntry + "," + entry("random_password.a", `"id":"none","result":"2"`), "both_created"},
		"a move of what was destroyed": {baseEntry + "," + entry("old", `"id":"1"`), baseEntry, baseEntry + "," + entry("new", `"id":"1"`),
			"moved_and_destroyed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			r := s.reconciler(s.withHistory(document(1, test.base), document(2, test.lost), document(2, test.current)).options())
			merged, err := r.Merge(t.Context(), nil)
			expectError(t, err, recovery.ErrConflict)
			expect(t, "the hazard", merged.Conflicts[0].Hazard, test.hazard)
			expect(t, "the doubts", kindsOf(must(r.Report(t.Context()))(t)), []recovery.DoubtKind{recovery.DoubtFork})
		})
	}
}

// The merge is killed once its write has landed, so it can record nothing more.
func TestInterruptedMergeIsRunAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	versions := s.withHistory(document(1, baseEntry), document(2, baseEntry, entry("cloud_cluster.a", `"arn":"1"`), entry("b", `"id":"2"`)),
		document(2, baseEntry, entry("cloud_cluster.a", `"arn":"2"`)))
	opts := versions.options()
	opts.Runner.Store = amnesicStore{s.store, func() bool { return len(s.backend.Versions()) > 3 }}
	_, err := s.reconciler(opts).Merge(t.Context(), &recovery.MergeOptions{Keep: []string{"*"}})
	expectError(t, err, store.ErrInvalidKey, "the state was written")

	r := s.reconciler(versions.options())
	expect(t, "the forks left to merge", len(must(r.Merge(t.Context(), nil))(t).Forks), 0)
	dismiss(t, r, recovery.DoubtMadeTwice) // the cluster that was left out has no ID to list it by
}

// An amnesicStore refuses recovery's own records once it is told to.
type amnesicStore struct {
	store.Store
	refuses func() bool
}

func (s amnesicStore) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	if strings.HasPrefix(key, "recovery/") && s.refuses() {
		return store.Absent, store.ErrInvalidKey // which is not retried
	}
	return s.Store.Put(ctx, key, value, expected)
}

// The evicted writer's refused checkpoint used up serial 2, and the intruder wrote it.
func TestConsecutiveSerialsAfterAnUnlock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.backend.SetLock([]byte(`{"ID": "evicted", "Operation": "OperationTypeApply", "Who": "ci@runner-7"}`))
	must(s.runner().Unlock(t.Context(), safeapply.UnlockRequest{LockID: "evicted", By: "on-call", Attestation: "the job is over"}))(t)
	opts := s.withHistory(document(1, baseEntry), document(2, entry("base", `"id":"0","triggers_replace":"intruder"`)),
		document(3, baseEntry, entry("db", `"id":"1"`))).options()
	report := must(s.reconciler(opts).Report(t.Context()))(t)
	expect(t, "the doubts", kindsOf(report), []recovery.DoubtKind{recovery.DoubtFork})
	expect(t, "what is missing", report.Forks[0].Missing, []string{"terraform_data.base"})
}

func TestVersionsAreReadAsNeeded(t *testing.T) {
	t.Parallel()
	const size = 100_000
	s := newSite(t)
	big := entry("base", `"id":"0","padding":"`+strings.Repeat("x", size)+`"`)
	var history [][]byte
	for serial := range 50 {
		history = append(history, document(serial+1, big))
	}
	versions := s.withHistory(append(history, document(51, big, entry("a", `"id":"1"`)), document(51, big, entry("b", `"id":"2"`)))...)
	opts := versions.options()
	opts.DryRun = true
	r := s.reconciler(opts)
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), []string{"restore terraform_data.a"})
	if read := versions.traffic.Load(); read > 10*size {
		t.Errorf("%d bytes were downloaded", read)
	}

	versions.versions[50].Download = func(context.Context) (io.ReadCloser, error) { return nil, errors.New("access denied") }
	expectError(t, errorOf(r.Merge(t.Context(), nil)), recovery.ErrUnreconciled, "cannot tell", "access denied")
}

func TestVersionsThatTheBucketDoesNotKeep(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	versions := s.withHistory(document(1, baseEntry), document(2, baseEntry))
	versions.versions[0].SoftDeleted = true
	versions.versions[1].Unversioned = true
	report := must(s.reconciler(versions.options()).Report(t.Context()))(t)
	expectText(t, report.Text(), "versioning is off", "soft-deleted")
	expect(t, "the doubts", kindsOf(report), []recovery.DoubtKind{recovery.DoubtUnread})
}

func TestLostStateIsRestored(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	for name, test := range map[string]struct {
		left  []byte
		merge bool
	}{
		"deleted":  {},
		"replaced": {[]byte(`{"version":4,"terraform_version":"1.5.0","serial":1,"lineage":"other"}`), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, object("network"), object("db", after("network")), object("later"))
			versions := s.keepVersions()
			applying(s.Stack, "db")()
			was := deployed.StateOf(must(tfstate.ParseOutline(s.backend.State()))(t))
			key := must(statelock.ReadBackend(s.Dir, nil))(t).State().Key()
			check(t, deployed.In(s.store, key).Update(t.Context(), func(deployed.Record) deployed.Record { return deployed.Record{State: was} }))
			s.backend.SetState(test.left)
			if test.left != nil {
				versions.put(test.left)
			}
			check(t, s.ledger().PlaceHold(t.Context(), ledger.Hold{ID: "lost", Cause: ledger.StateLost, Since: time.Now().Add(time.Second)}))

			r := s.reconciler(versions.options())
			report := must(r.Report(t.Context()))(t)
			expect(t, "the next step", report.Next(), recovery.StepPush)
			expectText(t, report.Text(), "stands for no writer", fmt.Sprintf("serial %d of lineage %s", was.Serial, was.Lineage), "is in bucket version")
			expectError(t, errorOf(s.reconciler(recovery.Options{}).Verify(t.Context(), nil)), recovery.ErrUnreconciled, "No later version")
			if test.merge {
				expect(t, "the number of changes", len(must(r.Merge(t.Context(), nil))(t).Changes), 2)
			} else {
				expect(t, "the objects pushed", must(r.Push(t.Context()))(t).Objects, 2)
			}
			result := must(r.Verify(t.Context(), nil))(t)
			expect(t, "the holds lifted, and the work left", []int{len(result.Lifted), len(result.Remaining)}, []int{1, 1})
			expect(t, "the lineage", tfstate.ReadHeader(s.backend.State()).Lineage, was.Lineage)
			expect(t, "the objects in state", s.managed(), s.existing())
		})
	}
}

func TestSavedCreateWithAProvisionerGoesToAPerson(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"), `resource "terraform_data" "plain" {}`)
	applying(s.Stack)()
	s.crash(ledger.Entry{Step: ledger.Planned, Address: "terraform_data.plain", Action: "create"},
		ledger.Entry{Step: ledger.Started, Address: "terraform_data.db", Action: "create"})
	r := s.reconciler(recovery.Options{By: "on-call"})
	report := expectRows(t, r, "db unfinished taint", "plain managed none")
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "Taint it")
	id := regexp.MustCompile(`create-\w+`).FindString(report.Text())
	must(r.Dismiss(t.Context(), recovery.DismissRequest{IDs: []string{id}, Reason: "its log shows that the script ended"}))(t)
	must(r.Verify(t.Context(), nil))(t)
}

func TestKeysAndIDsAreRedacted(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-token"
	s := newSite(t)
	keyed := strings.Replace(entry("a", `"id":"`+secret+`"`), `"schema_version"`, `"index_key":"`+secret+`","schema_version"`, 1)
	opts := s.withHistory(document(1, baseEntry), document(2, baseEntry, keyed), document(2, baseEntry, entry("b", `"id":"2"`))).options()
	opts.Runner.Env = map[string]string{"CLOUD_TOKEN": secret}
	r := s.reconciler(opts)
	results := []any{must(r.Report(t.Context()))(t), must(r.Merge(t.Context(), nil))(t), must(s.runner().Audit(t.Context()))(t)}
	for _, result := range results {
		if text := string(must(json.Marshal(result))(t)); strings.Contains(text, secret) || !strings.Contains(text, "(redacted)") {
			t.Errorf("the secret is not masked in %s", text)
		}
	}
	expect(t, "the address in state", s.managed()[secret], "terraform_data.a")
}
