package applylog_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/recovery/internal/applylog"
)

// The samples are Terraform 1.15.5 making the same changes twice.
func samples(t testing.TB) map[string]string {
	logs := map[string]string{}
	for _, name := range []string{"apply.txt", "apply.jsonl"} {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		logs[name] = string(data)
	}
	return logs
}

func parse(t *testing.T, text string) applylog.Log {
	t.Helper()
	log, err := applylog.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func lines(log applylog.Log) (lines []string) {
	for _, e := range log.Entries {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(e.Step, " ", e.Action, " ", e.Address, " ", e.ID)))
	}
	return lines
}

var uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func TestBothFormatsTellOneStory(t *testing.T) {
	const node = `module.app["eu: \"west\" [1]"].terraform_data.node[0]`
	want := []string{
		"completed create " + node + " ID", "completed create terraform_data.swapped ID", "completed delete terraform_data.swapped",
		"completed update terraform_data.changed ID", "planned create " + node, "planned replace terraform_data.swapped",
		"planned update terraform_data.changed", "started create " + node, "started create terraform_data.swapped",
		"started delete terraform_data.swapped ID", "started update terraform_data.changed ID",
	}
	for name, sample := range samples(t) {
		log := parse(t, sample)
		got := lines(log)
		for i := range got {
			got[i] = uuid.ReplaceAllString(got[i], "ID")
		}
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" || !log.Ended {
			t.Errorf("%s: ended is %v; entries (-want +got):\n%s", name, log.Ended, diff)
		}
	}
}

func eachLine(format func(string) string) func(string) string {
	return func(text string) (saved string) {
		for line := range strings.Lines(text) {
			saved += format(strings.TrimSuffix(line, "\n")) + "\n"
		}
		return saved
	}
}

func around(before, after string) func(string) string {
	return eachLine(func(line string) string { return before + line + after })
}

func TestLogsAsTheyAreSaved(t *testing.T) {
	forms := map[string]func(string) string{
		"CRLF":            around("", "\r"),
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"colours":         around("\x1b[0m\x1b[1m", "\x1b[0m"),
		"pasted colours":  around("[0m[1m", "[0m"),
		"GitHub Actions":  around("2030-01-31T09:00:00.1234567Z ", ""),
		"gh run view":     around("deploy\tterraform apply\t2030-01-31T09:00:00.1234567Z ", ""),
		"GitLab":          around("2030-01-31T09:00:00.123456Z 01O \x1b[0K", ""),
		"Jenkins":         around("[2030-01-31T09:00:00.123Z] ", ""),
		"Terragrunt":      around("09:00:00.123 STDOUT [envs/prod] terraform: ", ""),
		"Compose":         around("deploy-1  | ", " "),
		"quoted":          around("> ", ""),
		"byte-order mark": func(text string) string { return "\ufeff" + text },
		"debug copy": func(text string) string {
			return text + "::debug::stdout: " + strings.ReplaceAll(text, "\n", "%0A") + "\n"
		},
		"Docker": eachLine(func(line string) string {
			wrapped, _ := json.Marshal(map[string]string{"log": line + "\n", "time": "2030-01-31T09:00:00Z"})
			return string(wrapped)
		}),
		"PowerShell": func(text string) string {
			saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return saved
		},
	}
	for name, sample := range samples(t) {
		want := lines(parse(t, sample))
		for form, save := range forms {
			t.Run(name+"/"+form, func(t *testing.T) {
				log := parse(t, save(sample))
				if diff := cmp.Diff(want, lines(log)); diff != "" || !log.Ended {
					t.Errorf("ended is %v; entries (-want +got):\n%s", log.Ended, diff)
				}
			})
		}
	}
}

// stride tries a plain log at every position. In JSON, one break is much like the next.
func stride(sample string) int {
	if strings.HasPrefix(sample, "{") {
		return 37
	}
	return 1
}

func TestWrappedLogsAreReadRightOrRefused(t *testing.T) {
	for name, sample := range samples(t) {
		want := lines(parse(t, sample))
		for width := 20; width < 160; width += stride(sample) {
			for _, pattern := range []string{`(.{%d})`, `(.{1,%d})(?: |$)`} {
				row := regexp.MustCompile(fmt.Sprintf(pattern, width))
				wrapped := eachLine(func(line string) string {
					return strings.TrimSuffix(row.ReplaceAllString(line, "$1\n"), "\n")
				})(sample)
				if log, err := applylog.Parse([]byte(wrapped)); err == nil && !slices.Equal(lines(log), want) {
					t.Fatalf("%s, wrapped at %d, was misread:\n%s", name, width, cmp.Diff(want, lines(log)))
				}
			}
		}
	}
}

// Wherever a writer is killed, what was read is true, and the log does not count as ended.
func TestCutLogs(t *testing.T) {
	for name, sample := range samples(t) {
		whole := lines(parse(t, sample))
		for end := 0; end < strings.Index(sample, "Apply complete"); end += stride(sample) {
			log, err := applylog.Parse([]byte(sample[:end]))
			if got := lines(log); err == nil && (log.Ended || !slices.Equal(got, whole[:len(got)])) {
				t.Fatalf("%s, cut after %q: ended is %v, entries are %q", name, sample[max(end-60, 0):end], log.Ended, got)
			}
		}
	}
}

func TestLines(t *testing.T) {
	for _, test := range []struct{ line, want string }{
		{`aws_x.a: Creation complete after 1h2m3s [id=a:b/[c]|{"d": 1}]`, `completed create aws_x.a a:b/[c]|{"d": 1}`},
		{`aws_x.a[": Creating..."]: Creation complete after 1s [id=1]`, `completed create aws_x.a[": Creating..."] 1`},
		{"module.from.state.list\n\naws_x.a: Creating...", `started create aws_x.a`},
		{`aws_x.größe: Creation complete after 1s`, `completed create aws_x.größe`},
		{`aws_x.a: Still creating... [45m10s elapsed]`, `started create aws_x.a`},
		{`aws_x.a: Creation errored after 3s`, `errored create aws_x.a`},
		{`  # aws_x.a will be replaced, as requested`, `planned replace aws_x.a`},
		{` # aws_x.a will no longer be managed by Terraform, but will not be destroyed`, `planned forget aws_x.a`},
		{`{"@level":"info","type":"planned_change","change":{"resource":{"addr":"aws_x.a"},"action":"remove"}}`, `planned forget aws_x.a`},
		{`{"type":"resource_done","time":"2030-01-31T09:00:00Z","message":"aws_x.a: Creation complete after 1s [id=1]"}`, `completed create aws_x.a 1`},
		{`{"@level":"info","type":"apply_start","hook":{"resource":{"addr":"data.aws_x.a"},"action":"read"}}`, ``},
		{`{"@level":"info","type":"apply_start","hook":{"resource":{"addr":"-state=x"},"action":"create"}}`, ``},
	} {
		if got := strings.Join(lines(parse(t, test.line+"\n(end)")), "\n"); got != test.want {
			t.Errorf("%s\n got: %s\nwant: %s", test.line, got, test.want)
		}
	}
}

func TestTimes(t *testing.T) {
	nine := time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)
	for prefix, want := range map[string]time.Time{
		"2030-01-31T10:00:00+01:00 ": nine, "[2030-01-31 09:00:00Z] ": nine, "a long job name\tand a longer step name, too\t2030-01-31T09:00:00Z ": nine,
		"2030-01-31 09:00:00 ": {}, "09:00:00 ": {}, "": {},
	} {
		entry := parse(t, prefix+"time_static.t: Creation complete after 0s [id=2020-01-01T00:00:00Z]").Entries[0]
		if !entry.Time.Equal(want) || entry.Step != ledger.Completed {
			t.Errorf("after %q, the time is %v, want %v", prefix, entry.Time, want)
		}
	}
}

func TestOnlyTerraformEndsALog(t *testing.T) {
	for ending, want := range map[string]bool{
		"Error: The operation was canceled.":    false,
		"Error: Error releasing the state lock": true,
		"Error: timeout\n\n  with aws_x.a,":     true,
	} {
		if got := parse(t, "aws_x.a: Creating...\n"+ending).Ended; got != want {
			t.Errorf("after %q, ended is %v", ending, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"": "no output of a Terraform apply",
		`[{"@level":"info","type":"version"},{"@level":"info","type":"log"}]`:                             "line 1: several -json messages",
		"PK\x03\x04 a zip of logs, hunter2":                                                               "no output of a Terraform apply",
		"aws_x.a: Creation complete after 1s [id=hunter2\n-rest]\n":                                       "line 1: this line is wrapped",
		"aws_x.a: Creating...\n\nApply complete! Resources: 1 imported, 2 added, 0 changed, 0 destroyed.": "line 3: Terraform counts 2",
	} {
		if _, err := applylog.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
