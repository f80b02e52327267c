package shell

import (
	"fmt"
	"strings"
	"testing"
)

func TestCommands(t *testing.T) {
	for script, want := range map[string]string{
		`a 'b c' "d 'e" f\ g a#b # h`:     `1:a|b c|d 'e|f g|a#b`,
		"a \\\n b; c && d\ne":             `1:a|b 2:c 2:d 3:e`,
		"a >out 2>&1 b <<<text":           `1:a|b`,
		"a=$(b (c)) `d`":                  "1:b 1:c 1:d 1:a=$(b (c))|`d`",
		"if a; then b; fi; c":             `1?a 1?b 1:c`,
		"cat <<X\nit's\nX\nb":             `1:cat 4:b`,
		"a ${{ b || 'c' }}":               `1:a|${{ b || 'c' }}`,
		"echo it's\nb":                    `1:echo|it's 2:b`,
		"sudo sh -c 'a b'; echo sh 'c d'": `1:sudo|sh|-c|a b 1:a|b 1:echo|sh|c d`,
	} {
		var got []string
		for _, c := range POSIX.Commands(script, 1) {
			var words []string
			for _, w := range c.Words {
				words = append(words, w.Text)
			}
			got = append(got, fmt.Sprint(c.Words[0].Line, map[bool]string{false: ":", true: "?"}[c.Conditional], strings.Join(words, "|")))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}

func FuzzCommands(f *testing.F) {
	for _, seed := range []string{`a "$(`, "${{", `\`, "<<X\n", "a=(", "`", ">", strings.Repeat("$(", 10_000)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		for _, dialect := range []Dialect{POSIX, PowerShell, Batch, Groovy} {
			for _, c := range dialect.Commands(script, 1) {
				if len(c.Words) == 0 || c.Words[0].Line < 1 {
					t.Fatalf("got %+v", c)
				}
			}
		}
	})
}
