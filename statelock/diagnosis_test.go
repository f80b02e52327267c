package statelock_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/tfsafe/tfsafe/statelock"
)

var holder = statelock.Lock{
	ID:        "3f2a9c1e-77b0-4d5e-8a16-0c9d4e2b7f31",
	Path:      "acme-states/prod/network.tfstate",
	Operation: statelock.OperationApply,
	Who:       "ci@runner-7",
	Version:   "1.9.8",
	Created:   time.Date(2026, 3, 4, 5, 6, 7, 123456789, time.UTC),
}

const (
	acquiring = "Error acquiring the state lock"
	releasing = "Error releasing the state lock"
	advice    = "Terraform acquires a state lock to protect the state from being written\nby multiple users at the same time."
	s3Busy    = "operation error S3: PutObject, https response error StatusCode: 412, RequestID: 7Q2, " +
		"api error PreconditionFailed: At least one of the pre-conditions you specified did not hold"
)

func fields(l statelock.Lock) []string {
	return []string{
		"  ID:        " + l.ID, "  Path:      " + l.Path, "  Operation: " + string(l.Operation), "  Who:       " + l.Who,
		"  Version:   " + l.Version, "  Created:   " + l.Created.String(), "  Info:      " + l.Info,
	}
}

func detail(message string, fields []string) string {
	if fields != nil {
		message += "\nLock Info:\n" + strings.Join(fields, "\n") + "\n"
	}
	return "Error message: " + message + "\n\n" + advice
}

func lockError(summary, message string, fields []string) string {
	return "Error: " + summary + "\n\n" + detail(message, fields) + "\n"
}

func eachLine(text string, change func(n int, line string) string) string {
	lines := strings.Split(text, "\n")
	for n, line := range lines {
		lines[n] = change(n, line)
	}
	return strings.Join(lines, "\n")
}

// prefixed puts format before each line, with any % standing for the line's number.
func prefixed(format string) func(string) string {
	return func(text string) string {
		return eachLine(text, func(n int, line string) string { return strings.ReplaceAll(format, "%", fmt.Sprint(10+n)) + line })
	}
}

func boxed(text string) string { return "╷\n" + prefixed("│ ")(text) + "\n╵\n" }

func coloured(text string) string {
	return strings.Replace(prefixed("\x1b[31m│\x1b[0m \x1b[0m")(text), "Error: ", "\x1b[1m\x1b[31mError: \x1b[0m\x1b[0m\x1b[1m", 1)
}

func wordWrapped(width int) func(string) string {
	longest := regexp.MustCompile(fmt.Sprintf(`(.{1,%d})(?: +|$)`, width))
	return func(text string) string {
		return eachLine(text, func(_ int, line string) string {
			return strings.TrimSuffix(longest.ReplaceAllString(line, "$1\n"), "\n")
		})
	}
}

func asJSON(text string) string {
	summary, detail, _ := strings.Cut(strings.TrimPrefix(text, "Error: "), "\n\n")
	event, _ := json.Marshal(settings{"@level": "error", "@message": "Error: " + summary, "type": "diagnostic",
		"diagnostic": settings{"severity": "error", "summary": summary, "detail": detail}})
	return `{"@level":"info","@message":"Terraform 1.9.8","type":"version"}` + "\n" + string(event) + "\n"
}

func replacing(before, after string) func(string) string {
	return func(text string) string { return strings.ReplaceAll(text, before, after) }
}

func chain(steps ...func(string) string) func(string) string {
	return func(text string) string {
		for _, step := range steps {
			text = step(text)
		}
		return text
	}
}

// pastings are the ways in which an error reaches us. None changes its meaning.
// suffixed pads each line and ends it in a logger's fields.
func suffixed(fields string) func(string) string {
	return func(text string) string {
		return eachLine(text, func(_ int, line string) string { return fmt.Sprintf("%-44s %s", line, fields) })
	}
}

var pastings = map[string]func(string) string{
	"as printed":          chain(),
	"boxed":               boxed,
	"coloured":            coloured,
	"escapes lost":        chain(coloured, replacing("\x1b", "")),
	"escapes spelled out": chain(coloured, replacing("\x1b", "^[")),
	"box misdecoded":      chain(boxed, replacing("│", "â”‚"), replacing("╵", "â•µ")),
	"box as ?":            chain(boxed, replacing("│", "?")),
	"CRLF":                chain(boxed, replacing("\n", "\r\n")),
	"CR":                  replacing("\n", "\r"),
	"tabs":                replacing("  ", "\t"),
	"no-break spaces":     replacing(" ", "\u00a0"),
	"double spaced":       replacing("\n", "\n\n"),
	"one line":            replacing("\n", " "),
	"boxed on one line":   chain(boxed, replacing("\n", " ")),
	"escaped in a log":    func(text string) string { return fmt.Sprintf("level=error msg=%q dir=prod", boxed(text)) },
	"wrapped at 78":       chain(wordWrapped(76), boxed),
	"wrapped at 40":       chain(wordWrapped(40), boxed),
	"wrapped at 24":       chain(wordWrapped(24), boxed),
	"quoted in a chat":    chain(boxed, prefixed("> ")),
	"fenced":              func(text string) string { return "help?\n```\n" + text + "```\nthanks" },
	"GitHub Actions":      chain(coloured, prefixed("2026-03-04T05:51:%.1234567Z ")),
	"gh run view":         chain(boxed, prefixed("deploy (prod)\tRun terraform plan\t2026-03-04T05:51:%.1234567Z ")),
	"Azure Pipelines":     chain(boxed, prefixed("2026-03-04T05:51:%.12Z "), replacing("│ Error: ", "##[error]│ Error: ")),
	"GitLab":              chain(coloured, prefixed("2026-03-04T05:51:%.123456Z 01E ")),
	"Jenkins":             prefixed("[2026-03-04T05:51:%.123Z] "),
	"Terragrunt":          chain(coloured, prefixed("05:51:%.123 STDERR [prod/network] terraform: ")),
	"Compose":             prefixed("deploy-1  | "),
	"a logger's fields":   chain(boxed, suffixed("tool=deployer stream=stderr")),
	"coloured fields":     chain(suffixed("\x1b[36mdir\x1b[0m=\"envs/prod\" \x1b[36mtry\x1b[0m=2"), prefixed("INFO[00%] ")),
	"numbered":            prefixed("% "),
	"JSON":                asJSON,
	"JSON in CI":          chain(asJSON, prefixed("2026-03-04T05:51:%.1234567Z ")),
	"amid other output": func(text string) string {
		return lockError(acquiring, "403 Forbidden", nil) + "retrying\n" + boxed(text) + "Error: Process completed with exit code 1.\nVersion: 3\n"
	},
}

func TestDiagnose(t *testing.T) {
	block, onlyID := fields(holder), &statelock.Lock{ID: "9b1c5d2e-0000-4aaa-bbbb-123456789abc"}
	contention := statelock.Diagnosis{Kind: statelock.Contention, Lock: &holder}
	aboutCaller := statelock.Diagnosis{Kind: statelock.Contention, DescribesCaller: true}
	permission, other := statelock.Diagnosis{Kind: statelock.Permission}, statelock.Diagnosis{Kind: statelock.Other}
	lost := statelock.Diagnosis{Kind: statelock.Other, Releasing: true, Lost: true}
	with := func(d statelock.Diagnosis, lock *statelock.Lock) statelock.Diagnosis {
		d.Lock = lock
		return d
	}
	for name, test := range map[string]struct {
		summary, message string
		block            []string
		want             statelock.Diagnosis
	}{
		"s3":       {"", s3Busy, block, contention},
		"DynamoDB": {"", "ConditionalCheckFailedException: The conditional request failed", block, contention},
		"DynamoDB, just released": {
			"", "ConditionalCheckFailedException: The conditional request failed\nunexpected end of JSON input", nil, with(contention, nil),
		},
		"gcs": {
			"", `writing "gs://acme/default.tflock" failed: googleapi: Error 412: Precondition failed, conditionNotMet`, block, contention,
		},
		"gcs, unlucky name":       {"", `writing "gs://forbidden-city/default.tflock" failed: googleapi: Error 412: Precondition failed`, block, contention},
		"azurerm":                 {"", "state blob is already locked", block, contention},
		"azurerm, a lost race":    {"", `blobs.Client#AcquireLease: Status=409 Code="LeaseAlreadyPresent"`, block, contention},
		"local":                   {"", "resource temporarily unavailable", block, contention},
		"consul":                  {"", "", block, contention},
		"consul, lock delay":      {"", "", nil, with(contention, nil)},
		"kubernetes, a lost race": {"", `leases.coordination.k8s.io "lock-tfstate-default-app" already exists`, nil, with(contention, nil)},
		"http since 1.15":         {"", "HTTP remote state already locked: ID=" + holder.ID, block, contention},
		"http before 1.15":        {"", "HTTP remote state already locked: ID=" + onlyID.ID, block, with(aboutCaller, onlyID)},
		"http, bad answer":        {"", "HTTP remote state already locked, failed to unmarshal body", block, aboutCaller},
		"pg":                      {"", "Workspace is already locked: default", block, aboutCaller},
		"pg, unlucky name":        {"", "Workspace is already locked: unauthorized-alerts", block, aboutCaller},
		"pg, first run":           {"", "Already locked for workspace creation: blue", block, aboutCaller},
		"HCP":                     {"", `workspace already locked (lock ID: "acme/prod")`, block, with(aboutCaller, &statelock.Lock{ID: "acme/prod"})},

		"s3 denied": {
			"", "operation error S3: PutObject, https response error StatusCode: 403, api error AccessDenied: Access Denied", nil, permission,
		},
		"denied, and held": {
			"", "AccessDeniedException: User: arn:aws:iam::1:user/ci is not authorized to perform: dynamodb:PutItem", block, with(permission, &holder),
		},
		"gcs denied":        {"", `writing "gs://acme/default.tflock" failed: googleapi: Error 403: no storage.objects.create access`, nil, permission},
		"kubernetes denied": {"", `leases.coordination.k8s.io "lock-x" is forbidden: User "ci" cannot update resource "leases"`, nil, permission},
		"azurerm denied":    {"", "RESPONSE 401: 401 Server failed to authenticate the request.", nil, permission},
		"http denied":       {"", "HTTP remote state endpoint requires auth", nil, permission},
		"pg denied":         {"", "pq: permission denied for table states", block, statelock.Diagnosis{Kind: statelock.Permission, DescribesCaller: true}},

		"no table":   {"", "ResourceNotFoundException: Requested resource not found", nil, other},
		"no server":  {"", "dial tcp 127.0.0.1:4031: connect: connection refused", nil, other},
		"pg is down": {"", "driver: bad connection", block, statelock.Diagnosis{Kind: statelock.Other, DescribesCaller: true}},

		"lock replaced":  {releasing, `lock ID "a" does not match existing lock ("b")`, block, with(lost, &holder)},
		"lock gone":      {releasing, "state is already unlocked", nil, lost},
		"lease record":   {releasing, `failed to retrieve lock info: blob metadata "terraformlockid" was empty`, nil, lost},
		"lease gone":     {releasing, "RESPONSE 412: 412 A lease ID was specified\nERROR CODE: LeaseNotPresentWithBlobOperation", nil, lost},
		"unlock failed":  {releasing, "Unexpected HTTP response code 500", nil, statelock.Diagnosis{Kind: statelock.Other, Releasing: true}},
		"unlock expired": {releasing, "StatusCode: 400, api error ExpiredToken", nil, statelock.Diagnosis{Kind: statelock.Permission, Releasing: true}},
	} {
		t.Run(name, func(t *testing.T) {
			test.want.Found, test.want.Message = true, strings.ReplaceAll(test.message, "\n", " ")
			for pasting, paste := range pastings {
				wantDiagnosis(t, pasting, paste(lockError(cmp.Or(test.summary, acquiring), test.message, test.block)), test.want)
			}
		})
	}
}

func wantDiagnosis(t *testing.T, name, text string, want statelock.Diagnosis) {
	t.Helper()
	got, _ := json.Marshal(statelock.Diagnose(text))
	if wanted, _ := json.Marshal(want); string(got) != string(wanted) {
		t.Errorf("%s:\n got %s\nwant %s\nfrom %q", name, got, wanted, text)
	}
}

func TestDiagnoseFieldsInAnyOrderOrMissing(t *testing.T) {
	all := fields(holder)
	want := statelock.Diagnosis{Kind: statelock.Contention, Found: true, Message: s3Busy}
	for i, forget := range []func(*statelock.Lock){
		func(l *statelock.Lock) { l.ID = "" }, func(l *statelock.Lock) { l.Path = "" }, func(l *statelock.Lock) { l.Operation = "" },
		func(l *statelock.Lock) { l.Who = "" }, func(l *statelock.Lock) { l.Version = "" }, func(l *statelock.Lock) { l.Created = time.Time{} },
	} {
		want.Lock = new(holder)
		wantDiagnosis(t, "rotated", boxed(lockError(acquiring, s3Busy, slices.Concat(all[i+1:], all[:i+1]))), want)
		forget(want.Lock)
		wantDiagnosis(t, "missing", boxed(lockError(acquiring, s3Busy, slices.Concat(all[:i], all[i+1:]))), want)
	}
}

func TestDiagnoseWhereverATerminalBreaksTheLines(t *testing.T) {
	for width := 36; width <= 100; width++ {
		text := regexp.MustCompile(fmt.Sprintf(`(.{%d})`, width)).ReplaceAllString(boxed(lockError(acquiring, s3Busy, fields(holder))), "$1\n")
		if d := statelock.Diagnose(text); d.Kind != statelock.Contention || d.Lock == nil || *d.Lock != holder {
			t.Errorf("at %d columns: %+v, %+v", width, d, d.Lock)
		}
	}
}

func TestDiagnoseFragments(t *testing.T) {
	block := strings.Join(fields(holder), "\n")
	found := statelock.Diagnosis{Kind: statelock.Contention, Found: true, Lock: &holder}
	wantDiagnosis(t, "the block", "Lock Info:\n"+block, found)
	wantDiagnosis(t, "the fields", prefixed("│ ")(block), found)
	found.Message = s3Busy
	wantDiagnosis(t, "no heading", detail(s3Busy, fields(holder)), found)
	wantDiagnosis(t, "during init", "Error: Error loading state: failed to lock s3 state: "+s3Busy+"\nLock Info:\n"+block, found)
	wantDiagnosis(t, "only the heading", "Error: "+acquiring, statelock.Diagnosis{Kind: statelock.Other, Found: true})

	for _, text := range []string{
		"", "Acquiring state lock. This may take a few moments...", "Error: Inconsistent dependency lock file",
		"Error: creating S3 Bucket: AccessDenied", "Error: creating a record\n\nError message: quota exceeded",
		"Error: updating a table\n\nError message: ConditionalCheckFailedException",
		"Error: deleting a server\n\nError message: the scope is protected\nID: srv-1",
	} {
		wantDiagnosis(t, "no lock error", text, statelock.Diagnosis{Kind: statelock.Other})
	}
}

func TestFailedForceUnlockLostNothing(t *testing.T) {
	const mismatch = `lock ID "a" does not match existing lock ("b")`
	wantDiagnosis(t, "the wrong ID", "Failed to unlock state: "+mismatch+"\nLock Info:\n"+strings.Join(fields(holder), "\n"),
		statelock.Diagnosis{Kind: statelock.Other, Found: true, Releasing: true, Lock: &holder, Message: mismatch})
}

func TestExplain(t *testing.T) {
	text := boxed(lockError(acquiring, s3Busy, fields(holder)))
	littleEndian := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		littleEndian = append(littleEndian, byte(unit), byte(unit>>8))
	}
	for name, log := range map[string]string{
		"UTF-8": text, "UTF-8 with a mark": "\ufeff" + text, "UTF-16": string(littleEndian),
		"a long log": text + strings.Repeat("aws_instance.web: Still creating... [10s elapsed]\n", 100_000),
	} {
		if d, err := statelock.Explain(strings.NewReader(log)); err != nil || d.Lock == nil || *d.Lock != holder {
			t.Errorf("%s: got %+v, %v", name, d.Lock, err)
		}
	}
	if _, err := statelock.Explain(strings.NewReader(strings.Repeat("x", 32<<20+1))); err == nil || !strings.Contains(err.Error(), "32 MiB") {
		t.Errorf("an oversized log: got %v", err)
	}
}

// Fuzz it with -fuzzminimizetime 1x, or shrinking these long inputs takes the whole run.
func FuzzDiagnose(f *testing.F) {
	for _, paste := range pastings {
		f.Add(paste(lockError(acquiring, "HTTP remote state already locked: ID=other", fields(holder))))
	}
	f.Add(lockError(releasing, "\x1b]0;title\x07lock was lost\u202e", nil))
	f.Fuzz(func(t *testing.T, text string) {
		d := statelock.Diagnose(text)
		switch {
		case !d.Found && d != statelock.Diagnosis{Kind: statelock.Other}:
			t.Errorf("nothing was found, yet: %+v", d)
		case d.Lost && !d.Releasing, d.Releasing && d.Kind == statelock.Contention:
			t.Errorf("taking and releasing are mixed up: %+v", d)
		case d.DescribesCaller && d.Lock != nil && *d.Lock != statelock.Lock{ID: d.Lock.ID}:
			t.Errorf("the caller passes for the holder: %+v", d.Lock)
		}
		l := cmp.Or(d.Lock, &statelock.Lock{})
		if shown := d.Message + l.ID + l.Who + l.Path + l.Info + l.Version + string(l.Operation); strings.ContainsFunc(shown, unicode.IsControl) {
			t.Errorf("a control character would reach the terminal: %q", shown)
		}
	})
}
