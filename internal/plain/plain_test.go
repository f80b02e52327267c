package plain

import (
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
