package plain

import (
	"bytes"
	"encoding/json"
	"errors"
	"os/exec"
	"testing"
	"time"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b[1;31mred\x1b[0m":         "red",
		"\x1b]0;title\x07after":        "after",
		"one\r\ntfsafe: two\x00":       "one tfsafe: two",
		"left\u202eright\u009b, naïve": "leftright, naïve",
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestACIRunnersCommandsAreNeutralised(t *testing.T) {
	for text, want := range map[string]string{
		"by ##[error]me":                       "by ## [error]me",
		"##vso[task.complete] ##teamcity[a]":   "## vso[task.complete] ## teamcity[a]",
		"####[group]":                          "#### [group]",
		"#\x00#\x1b[0m[error]":                 "## [error]",
		"::error::a\n \u00a0::add-mask::b\n::": ": :error::a\n \u00a0: :add-mask::b\n: :",
		"::/0\n::1\narn:aws:s3:::b ## title":   "::/0\n::1\narn:aws:s3:::b ## title",
	} {
		if got := Text(text); got != want || Text(got) != got {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}

	const text = "a ###[error] ##vso[b]"
	var document bytes.Buffer
	var value string
	err := errors.Join(JSON(&document).Encode(text), json.Unmarshal(document.Bytes(), &value))
	if err != nil || value != text || bracketCommand.Match(document.Bytes()) {
		t.Errorf("%s reads as %q, %v", &document, value, err)
	}
}

func TestAShellReadsAWordBackUnchanged(t *testing.T) {
	for _, text := range []string{"plain-id", "", "two words", `it's "$(id)" \`, "`id`;*", "~", "a\nb"} {
		if got, err := exec.Command("sh", "-c", "printf %s "+Word(text)).Output(); err != nil || string(got) != text {
			t.Errorf("%q came back as %q, %v", text, got, err)
		}
	}
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		300 * time.Millisecond: "300ms", 20 * time.Second: "20s", 10 * time.Minute: "10m", 83 * time.Minute: "1h23m", 2 * time.Hour: "2h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("Duration(%s) = %s, want %s", d, got, want)
		}
	}
}
