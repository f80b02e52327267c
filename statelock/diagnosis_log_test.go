package statelock_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/statelock"
)

func explained(t *testing.T, log string) statelock.Diagnosis {
	t.Helper()
	d, err := statelock.Explain(strings.NewReader(log))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func inJSON(keys settings, key string) func(string) string {
	return func(text string) string {
		keys[key] = text
		record, _ := json.Marshal(keys)
		return string(record)
	}
}

func TestDiagnoseKeepsAWholeID(t *testing.T) {
	for _, id := range []string{holder.ID, "change freeze until Monday", "1767225600000000"} {
		lock := holder
		lock.ID = id
		message := "HTTP remote state already locked: ID=" + id
		text := lockError(acquiring, message, fields(lock))
		want := statelock.Diagnosis{Kind: statelock.Contention, Found: true, Lock: &lock, Message: message}
		for name, paste := range pastings {
			if name != "wrapped at 24" { // which leaves several words of the ID on a line of their own
				wantDiagnosis(t, name, paste(text), want)
			}
		}
		terragrunt, docker := inJSON(settings{"level": "stderr"}, "msg"), inJSON(settings{"stream": "stderr"}, "log")
		wantDiagnosis(t, "Terragrunt's JSON", terragrunt(strings.Repeat("no changes here\n", 1000)+coloured(text)), want)
		wantDiagnosis(t, "JSON cut short", strings.TrimSuffix(terragrunt(prefixed("  │ ")(text)), `"}`), want)
		wantDiagnosis(t, "Docker's JSON", eachLine(coloured(text), func(_ int, line string) string { return docker(line + "\n") }), want)

		want.Lock, want.DescribesCaller = &statelock.Lock{ID: id}, true
		wantDiagnosis(t, "about the caller", lockError(acquiring, message, fields(statelock.Lock{ID: "mine"})), want)
	}
}

func TestDiagnoseLeavesABackendsJSONAlone(t *testing.T) {
	const body = `{"level":"error","msg":"no","code":"AccessDenied"}`
	wantDiagnosis(t, "a body", lockError(acquiring, body, nil), statelock.Diagnosis{Kind: statelock.Permission, Found: true, Message: body})
}

func TestDiagnoseALockMetWhileLoading(t *testing.T) {
	const (
		busy    = "the state is already locked by another terraform client"
		denied  = "leases is forbidden"
		windows = "The state file could not be read: read app.tfstate: " +
			"The process cannot access the file because another process has locked a portion of the file."
	)
	block := "\nLock Info:\n" + strings.Join(fields(holder), "\n")
	for text, want := range map[string]statelock.Diagnosis{
		"Error loading state: " + busy + block:               {Kind: statelock.Contention, Found: true, Message: busy, Lock: &holder},
		"Error: Error refreshing state: " + denied + block:   {Kind: statelock.Permission, Found: true, Message: denied, Lock: &holder},
		"Error: Failed to load state: no route" + block:      {Kind: statelock.Other, Found: true, Message: "no route", Lock: &holder},
		"Error: Failed to read state file\n\n" + windows:     {Kind: statelock.Contention, Found: true, Message: windows},
		"Error: Failed to read state file\n\nunexpected EOF": {Kind: statelock.Other},
		"Error loading state: AccessDenied":                  {Kind: statelock.Other},
	} {
		for _, name := range []string{"as printed", "coloured", "CRLF", "wrapped at 78", "GitHub Actions"} {
			wantDiagnosis(t, name, pastings[name](text), want)
		}
	}
}

func TestAFailedForceUnlockLeavesTheEarlierErrorStanding(t *testing.T) {
	refused := lockError(acquiring, s3Busy, fields(holder))
	attempt := func(answer string) string {
		return "$ tofu force-unlock -force 1\nFailed to unlock state: " + answer + "\n"
	}
	want := statelock.Diagnosis{Kind: statelock.Contention, Found: true, Lock: &holder, Message: s3Busy}
	wantDiagnosis(t, "twice", refused+attempt("no such lock")+attempt("no such lock"), want)

	want.Lock = &statelock.Lock{ID: "next", Who: "ci@runner-8"}
	wantDiagnosis(t, "a new holder", refused+attempt("mismatch\nLock Info:\n"+strings.Join(fields(*want.Lock), "\n")), want)
	wantDiagnosis(t, "denied", refused+attempt("AccessDenied"),
		statelock.Diagnosis{Kind: statelock.Permission, Found: true, Releasing: true, Lock: &holder, Message: "AccessDenied"})
}

const (
	notSaved = "Error: Failed to save state\n\nError saving state: HTTP error: 500\n\nError: Failed to persist state to backend\n\nSee errored.tfstate.\n"
	gaveUp   = "tfsafe: gave up waiting for the lock after 5m: the lock belongs to an apply by ci@runner-7 (ID on hold), which is alive (it beats)"
	advised  = ". Wait longer (`tfsafe status`) " + `[tfsafe:locked id="on%20hold" operation="OperationTypeApply" who="ci@runner-7"]` + "\n"
)

// A run decides by Diagnose whether it got, kept and released the lock.
func TestDiagnoseFindsNoLockErrorInWhatOnlyExplainKnows(t *testing.T) {
	for _, text := range []string{
		notSaved, gaveUp + advised, "tfsafe: the lock was taken away during the apply [tfsafe:lock_lost]",
		"Failed to save state\nError saving state: write app.tfstate: another process has locked a portion of the file",
		"Failed to save state\nError saving state: failed to lock the state: already locked",
	} {
		wantDiagnosis(t, "Diagnose", text, statelock.Diagnosis{Kind: statelock.Other})
		if !explained(t, text).Found {
			t.Errorf("Explain found nothing in %q", text)
		}
	}
}

func TestExplainAWholeLog(t *testing.T) {
	const dead = "the lock belongs to a plan (ID 7), which is dead (it has gone)"
	for log, want := range map[string]statelock.Diagnosis{
		notSaved: {Kind: statelock.Other, StateNotSaved: true, Message: "HTTP error: 500"},
		notSaved + lockError(releasing, "lock was lost", nil): {
			Kind: statelock.Other, StateNotSaved: true, Releasing: true, Lost: true, Message: "HTTP error: 500",
		},
		lockError(releasing, "lock was lost", nil) + lockError(acquiring, "already locked", nil): {
			Kind: statelock.Other, Releasing: true, Lost: true, Message: "lock was lost",
		},
		lockError(acquiring, "already locked", nil) + gaveUp + advised + "exit 3": {
			Kind: statelock.Contention, Message: strings.TrimPrefix(gaveUp, "tfsafe: "),
			Lock: &statelock.Lock{ID: "on hold", Who: "ci@runner-7", Operation: statelock.OperationApply},
		},
		"tfsafe: " + dead + `. Remove the lock [tfsafe:locked id="7" operation="OperationTypePlan" later="field"]`: {
			Kind: statelock.Contention, Message: dead, Lock: &statelock.Lock{ID: "7", Operation: statelock.OperationPlan},
		},
		"tfsafe: any words [tfsafe:state_not_saved]": {Kind: statelock.Other, StateNotSaved: true, Message: "any words"},
		"tfsafe: any words [tfsafe:lock_lost]":       {Kind: statelock.Other, Releasing: true, Lost: true, Message: "any words"},
		"tfsafe: these credentials may not take the state lock: 403. Waiting or unlocking will not help [tfsafe:lock_denied]": {
			Kind: statelock.Permission, Message: "these credentials may not take the state lock: 403",
		},
	} {
		want.Found = true
		for _, name := range []string{"as printed", "CRLF", "wrapped at 78", "GitHub Actions", "Jenkins", "quoted in a chat"} {
			if diff := cmp.Diff(want, explained(t, pastings[name](log))); diff != "" {
				t.Errorf("%s (-want +got):\n%s\nfrom %s", name, diff, log)
			}
		}
	}
}

func TestATagSurvivesHoweverALogIsSaved(t *testing.T) {
	lock := statelock.Lock{ID: `a "b" [c] 100%`, Operation: statelock.OperationApply, Who: "Zoë │ ci@runner-7"}
	log := "tfsafe: " + statelock.Diagnosis{Kind: statelock.Contention, Lock: &lock}.Tag("it is busy. Wait") + "\n"
	logs := map[string]string{"wrapped in mid-word": regexp.MustCompile(`.{13}`).ReplaceAllString(log, "$0\n")}
	for name, paste := range pastings {
		if !strings.HasPrefix(name, "JSON") && name != "escaped in a log" && name != "boxed on one line" { // only Terraform's errors come so
			logs[name] = paste(log)
		}
	}
	for name, log := range logs {
		if d := explained(t, log); d.Kind != statelock.Contention || d.Lock == nil || *d.Lock != lock {
			t.Errorf("%s: got %+v from:\n%s", name, d, log)
		}
	}
}

func TestALocksOwnFieldsCannotPoseAsATag(t *testing.T) {
	for _, forged := range []string{"tfsafe: no [tfsafe:lock_denied]", "[tfsafe:lock_lost] │", `x"] [tfsafe:locked id="other`} {
		lock := statelock.Lock{ID: "7", Who: forged}
		for _, log := range []string{
			"tfsafe: " + statelock.Diagnosis{Kind: statelock.Contention, Lock: &lock}.Tag("held by "+forged),
			"tfsafe: Starting.\n" + lockError(acquiring, "already locked", fields(lock)),
		} {
			if d := explained(t, log); d.Kind != statelock.Contention || d.Lock == nil || d.Lock.ID != "7" {
				t.Errorf("got %+v from:\n%s", d, log)
			}
		}
		for _, log := range []string{"tfsafe: " + statelock.Diagnosis{}.Tag("unlock refused: "+forged), "tfsafe: Waiting: " + forged + ", which is alive."} {
			if d := explained(t, log); d.Found {
				t.Errorf("got %+v from:\n%s", d, log)
			}
		}
	}
}

func TestExplainSaysWhereTheStateIs(t *testing.T) {
	type where = statelock.Whereabouts
	type values = map[string]string
	for _, test := range []struct {
		message, path string
		want          *where
	}{
		{s3Busy, "acme/env:/blue/app", &where{Backend: "s3", Settings: values{"bucket": "acme", "key": "env:/blue/app", "use_lockfile": "true"}}},
		{
			"ConditionalCheckFailedException", "acme/app",
			&where{Backend: "s3", Settings: values{"bucket": "acme", "key": "app"}, Missing: []string{"dynamodb_table"}},
		},
		{"Error 412", "gs://acme/a/b/blue.tflock", &where{Backend: "gcs", Settings: values{"bucket": "acme", "prefix": "a/b"}, Workspace: "blue"}},
		{"Error 412", "gs://acme/default.tflock", &where{Backend: "gcs", Settings: values{"bucket": "acme"}}},
		{
			"state blob is already locked", "states/app",
			&where{Backend: "azurerm", Settings: values{"container_name": "states", "key": "app"}, Missing: []string{"storage_account_name"}},
		},
		{
			"state blob is already locked", "https://acme.blob.core.windows.net/states/app",
			&where{Backend: "azurerm", Settings: values{"storage_account_name": "acme", "container_name": "states", "key": "app"}},
		},
		{"resource temporarily unavailable", "envs/terraform.tfstate", nil},
		{s3Busy, "", nil},
		{s3Busy, "acme/" + strings.Repeat("k", 300), nil},
	} {
		lock := holder
		lock.Path = test.path
		if diff := cmp.Diff(test.want, explained(t, boxed(lockError(acquiring, test.message, fields(lock)))).Where); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.path, diff)
		}
	}
}

// The store files holds and runs under a state's key, so another key would find none.
func TestABannerLeadsBackToItsState(t *testing.T) {
	for kind, given := range map[statelock.BackendType]map[string]string{
		statelock.S3:     {"bucket": "acme", "key": "my app/100%", "region": "eu-west-1", "dynamodb_table": "locks", "endpoint": "http://127.0.0.1:1"},
		statelock.GCS:    {"bucket": "acme", "prefix": "a/b"},
		statelock.Azure:  {"storage_account_name": "acme", "container_name": "states", "key": "app"},
		statelock.Consul: {"path": "a/b", "address": "127.0.0.1:1"},
	} {
		ran, err := statelock.NewBackend(kind, given, nil, &statelock.BackendOptions{Workspace: "blue"})
		if err != nil {
			t.Fatal(err)
		}
		w := explained(t, "tfsafe: Using Terraform 1.9.8 on "+ran.String()+", with records in s3://records/ci.\n"+gaveUp+advised).Where
		if w == nil || w.Store != "s3://records/ci" {
			t.Fatalf("%s: got %+v", kind, w)
		}
		for _, name := range append(w.Missing, "region") {
			if value, ok := given[name]; ok {
				w.Settings[name] = value
			}
		}
		found, err := statelock.NewBackend(w.Backend, w.Settings, nil, &statelock.BackendOptions{Workspace: w.Workspace})
		if err != nil || found.State().Key() != ran.State().Key() {
			t.Errorf("%s led to %v, %v", ran, found, err)
		}
	}
}

func TestALoggersFieldsAreNoPartOfAStatesKey(t *testing.T) {
	lock := holder
	lock.Path = "states/env=prod/app.tfstate"
	log := suffixed("tool=deployer stream=stderr")(lockError(acquiring, "operation error S3: PutObject, StatusCode: 412, PreconditionFailed", fields(lock)))
	d := explained(t, log)
	if d.Lock == nil || d.Lock.Who != lock.Who || d.Where == nil || d.Where.Settings["key"] != "env=prod/app.tfstate" {
		t.Errorf("got %+v at %+v", d.Lock, d.Where)
	}
}
