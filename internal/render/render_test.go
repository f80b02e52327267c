package render_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/render"
)

// A scene is one command as testdata/record.py saw it, with -json and without.
type scene struct {
	Args, Stdin, Workspace string
	Automation             bool
	Width                  int
	Plan, Apply            []string
	Diff                   string
	Stdout, Stderr         string
}

func (s scene) options() render.Options {
	args := strings.Fields(s.Args)
	has := func(flag string) bool { return slices.Contains(args, flag) }
	value := func(flag string) string {
		_, rest, _ := strings.Cut(s.Args, flag+"=")
		word, _, _ := strings.Cut(rest, " ")
		return word
	}
	return render.Options{
		Command: render.Command(args[0]), Color: !has("-no-color"), StdoutWidth: s.Width, StderrWidth: s.Width, Automation: s.Automation,
		Workspace: s.Workspace, RefreshOnly: has("-refresh-only"), Out: value(" -out"), GenerateConfigOut: value("-generate-config-out"),
		CompactWarnings: has("-compact-warnings"), Concise: has("-concise"),
		SeparateWarnings: has("-consolidate-warnings=false"), ConsolidateErrors: has("-consolidate-errors"),
	}
}

func feed(p *render.Printer, from render.Command, lines ...string) {
	for _, line := range lines {
		p.Line(from, []byte(line))
	}
}

func (s scene) play(p *render.Printer) {
	if s.Stdin == "eu\n" {
		p.AskVariable("region", "Where.\nSay.")
		p.Answered()
	}
	feed(p, render.Plan, s.Plan...)
	p.Diff(s.Diff)
	if s.Stdin == "yes\n" || s.Stdin == "no\n" {
		p.AskApproval()
		p.Answered()
	}
	feed(p, render.Apply, s.Apply...)
	switch {
	case s.Stderr != "":
		p.Flush()
	case s.Stdin == "no\n":
		p.Cancelled()
	case s.Apply != nil:
		p.Applied()
	default:
		p.Planned(!strings.Contains(s.Diff, "No changes."))
	}
}

var duration = regexp.MustCompile(`after \d+s|1\ds elapsed`)

// normalize removes what two runs do not share, and the key that JSON lacks.
func normalize(s scene, text string) []string {
	text = duration.ReplaceAllString(strings.ReplaceAll(text, "deposed object KEY", "deposed object"), "TIME")
	lines := strings.Split(text, "\n")
	if strings.Contains(s.Diff, "imported") {
		slices.Sort(lines) // JSON tells of an import late
	}
	return lines
}

func TestOutputIsTheRealBinarys(t *testing.T) {
	for _, release := range []string{"terraform-1.5", "terraform-1.9", "terraform-1.15", "opentofu-1.11"} {
		data, err := os.ReadFile(filepath.Join("testdata", release+".json"))
		if err != nil {
			t.Fatal(err)
		}
		var scenes map[string]scene
		if err := json.Unmarshal(data, &scenes); err != nil || len(scenes) == 0 {
			t.Fatalf("%s has no scenes: %v", release, err)
		}
		for name, s := range scenes {
			t.Run(release+"/"+name, func(t *testing.T) {
				var stdout, stderr strings.Builder
				s.play(render.New(&stdout, &stderr, s.options()))
				if diff := cmp.Diff(normalize(s, s.Stdout), normalize(s, stdout.String())); diff != "" {
					t.Errorf("stdout (-real +ours):\n%s", diff)
				}
				if diff := cmp.Diff(normalize(s, s.Stderr), normalize(s, stderr.String())); diff != "" {
					t.Errorf("stderr (-real +ours):\n%s", diff)
				}
			})
		}
	}
}

func TestWhatNoSingleRunShows(t *testing.T) {
	const (
		version  = `{"type":"version","terraform":"1.15.5"}`
		locking  = `{"type":"state_lock_acquire","@message":"Acquiring"}`
		release  = `{"type":"state_lock_release","@message":"Releasing"}`
		failure  = `{"type":"diagnostic","diagnostic":{"severity":"error","summary":"E"}}`
		warning  = `{"type":"diagnostic","diagnostic":{"severity":"warning","summary":"W"}}`
		summary  = `{"type":"change_summary","changes":{"add":1}}`
		complete = "\nApply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"
	)
	applied, flush := (*render.Printer).Applied, (*render.Printer).Flush
	for name, c := range map[string]struct {
		lines []string
		end   func(*render.Printer)
		want  string
	}{
		"a retry drops errors and repeats nothing": {
			[]string{version, locking, warning, failure, release, version, locking, warning, release, summary},
			applied, "Acquiring\n\nWarning: W\n\nReleasing\n" + complete,
		},
		"no all-clear without the caller": {[]string{version, summary}, flush, ""},
		"no all-clear without a summary":  {[]string{version, summary, version}, applied, ""},
		"a failed import is not complete": {
			[]string{`{"type":"planned_change","change":{"resource":{"addr":"a.b"},"importing":{"id":"1"}}}`, failure}, flush, "\nError: E\n\n",
		},
		"an error of the caller's comes last": {[]string{failure}, func(p *render.Printer) { p.Error("F", "Why.") }, "\nError: E\n\n\nError: F\n\nWhy.\n"},
		"a line that is no message":           {[]string{"panic: x\n", "{}"}, flush, "panic: x\n{}\n"},
		"an unknown message loses escapes":    {[]string{`{"type":"new","@message":"a\u001b[2Jb"}`}, flush, "ab\n"},
		"text is not markup": {
			[]string{`{"type":"diagnostic","diagnostic":{"severity":"error","summary":"[red]%s","detail":"[bold]%d"}}`},
			flush, "\nError: [red]%s\n\n[bold]%d\n",
		},
		"masking shortened the code": {
			[]string{`{"type":"diagnostic","diagnostic":{"severity":"error","summary":"E","range":{"filename":"f","start":{"line":1}},` +
				`"snippet":{"code":"***","start_line":1,"highlight_start_offset":9,"highlight_end_offset":20}}}`},
			flush, "\nError: E\n\n  on f line 1:\n   1: ***\n\n",
		},
		"masking changed a type": {
			[]string{summary, `{"type":"outputs","outputs":{"n":{"type":["list","number"],"value":["***"]},"s":{"sensitive":true,"value":"x"}}}`},
			applied, complete + "\nOutputs:\n\nn = tolist([\n  \"***\",\n])\ns = <sensitive>\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			p := render.New(&out, &out, render.Options{Command: render.Apply})
			feed(p, render.Apply, c.lines...)
			c.end(p)
			if out.String() != c.want {
				t.Errorf("got %q, want %q", out.String(), c.want)
			}
		})
	}
}
