package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"
)

const privateKey = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END PRIVATE KEY-----\n"

func inJSON(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func wantRedacted(t *testing.T, r *Redactor, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if want == "" {
			want = text
		}
		if got := r.Redact(text); got != strings.ReplaceAll(want, "█", mask) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestASecretIsMaskedHoweverTerraformSpellsIt(t *testing.T) {
	wantRedacted(t, New([]string{"a&b\"c\\d${x}%{y} é<z>\tq"}), map[string]string{
		`# a.b["a&b\"c\\d$${x}%%{y} é<z>\tq"] will be created`:       `# a.b["█"] will be created`,
		`+ input = "a&b\"c\\d${x}%{y} é<z>\tq"`:                      `+ input = "█"`,
		`"\"a\\u0026b\\\"c\\\\d${x}%{y} é\\u003cz\\u003e\\tq\""`:     `"\"█\""`,
		`"a.b[\"a\u0026b\\\"c\\\\d$${x}%%{y} é\u003cz\u003e\\tq\"]"`: `"a.b[\"█\"]"`,
		`?p=a%26b%22c%5Cd%24%7Bx%7D%25%7By%7D+%C3%A9%3Cz%3E%09q&`:    `?p=█&`,
	})
}

func TestNoEncodingOfARandomSecretSurvives(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("abc019&<>\"'\\/%${}+= \n\té😀\x01")
	for range 200 {
		secret := "Q"
		for range 6 + random.IntN(20) {
			secret += string(alphabet[random.IntN(len(alphabet))])
		}
		secret += "Z"
		r := New([]string{secret})
		for _, text := range []string{
			secret, inJSON(secret), inJSON(inJSON(secret)), inJSON(strconv.Quote(inJSON(secret))),
			url.QueryEscape(secret), url.PathEscape(secret),
		} {
			if got := r.Redact(text); strings.Trim(got, `"\`) != mask {
				t.Fatalf("%q as %s gives %s", secret, text, got)
			}
		}
		inside := base64.StdEncoding.EncodeToString([]byte("user:"[random.IntN(4):] + secret + "\n"))
		if got := r.Redact(inside); len(got) > len(mask)+13 || !r.Reveals(json.RawMessage(inJSON(inside))) {
			t.Fatalf("%q as %s gives %s", secret, inside, got)
		}
	}
}

func TestLinesWrappingAndOverlaps(t *testing.T) {
	wantRedacted(t, New([]string{
		privateKey, "{\r\n  \"users\": [\r\n    \"alice:wonder\"\r\n  ]\r\n}", "correct horse battery staple", "abcdefgh", "efghijkl", "short",
	}), map[string]string{
		"a (local-exec): BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj": "a (local-exec): █",
		`a (local-exec):     "alice:wonder"`:               "a (local-exec):     █",
		"a (local-exec): {":                                "",
		`"users": [`:                                       "",
		"-----BEGIN PRIVATE KEY-----":                      "",
		"│ not correct horse\n│ battery staple.":           "│ not █.",
		"the value is correct horse\n":                     "the value is █\n",
		"│ battery staple, which is wrong":                 "│ █, which is wrong",
		"the correct battery staple is short":              "",
		"abcdefghijkl":                                     "█",
	})
}

func TestAShortDeclaredSecretIsMaskedAsAWholeWord(t *testing.T) {
	var secrets []string
	for _, value := range []string{"ab&12", "4711", "true", "false", "1", "a", "abc", "", "long-one"} {
		secrets = append(secrets, Declared(value))
	}
	wantRedacted(t, New(secrets), map[string]string{
		`"ab&12" "x\nab\u002612" db-4711 ?p=ab%2612 YWImMTI=`: `"█" "x\n█" db-█ ?p=█ █`,
		"cab&12 ab&123 i-047110 é4711":                        "",
		"1 to add, a = true, abc = false":                     "",
		"along-ones":                                          "a█s",
	})
}

func TestARedactorKnowsWhatTheOneItSharesLearnsLater(t *testing.T) {
	shared := New(nil)
	r := shared.With([]string{"abcdefgh"})
	shared.Learn([]string{"efghijkl"})
	wantRedacted(t, r, map[string]string{"abcdefghijkl": "█"})
	wantRedacted(t, shared, map[string]string{"abcdefgh": ""})
}

func TestLink(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:hunter@ci.test/job/5/?t=hunter&token=123456&hunter": "https://ci.test/job/5/",
		"https://ci.test/results?buildId=7&sig=hunter#access=hunter":    "https://ci.test/results?buildId=7",
		"https://ci.test/builds/7#0190-a1":                              "https://ci.test/builds/7#0190-a1",
		"javascript:alert(1)":                                           "",
	} {
		if got := Link(text); got != want {
			t.Errorf("Link(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestTokensInAPath(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v4/projects/12345678/terraform/state/prod-eu-west-1a": "",
		"/Team%2FmyApp/k8s_secrets.tfstate/":                        "",
		"/9f86d081884c7d659a2feaa0/prod":                            "/█/prod",
		"/s/glpat-xYzQwErTyUiOpAsDfGhJ":                             "/s/█",
		"/3f2504e0-4f89-41d3-9a0c-0305e82c3301":                     "/█",
		"/token/hunter/state/token-hunter":                          "/token/█/state/█",
	} {
		address := "https://ci.test" + path
		want = "https://ci.test" + strings.ReplaceAll(cmp.Or(want, path), "█", mask)
		if got, inError := Path(address), New(InPath(address+"?a=b")).Redact(address); got != want || inError != want {
			t.Errorf("%s gives %s and %s", path, got, inError)
		}
	}
}

func TestAddressMasksOnlyInstanceKeys(t *testing.T) {
	r := New([]string{"postgres", `a"]b&cdef`})
	got := r.Address(`module.postgres["x-a\"]b&cdef"].aws_db_instance.postgres["postgres"]`)
	if want := `module.postgres["x-(redacted)"].aws_db_instance.postgres["(redacted)"]`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestReveals(t *testing.T) {
	r := New([]string{"p&ssword", "12345678", "correct horse"})
	for value, want := range map[string]bool{
		`{"a":["x p\u0026ssword"]}`: true, `{"\u0070&ssword":1}`: true, `12345678`: true, `"cCZzc3dvcmQ="`: true, `["p&ssword`: true,
		`"password"`: false, `"correct"`: false, `null`: false, ``: false,
	} {
		if got := r.Reveals(json.RawMessage(value)); got != want {
			t.Errorf("%s: %v", value, got)
		}
	}
}

func manySecrets() []string {
	secrets := []string{privateKey, "correct horse & battery"}
	for i := range 50 {
		secrets = append(secrets, base64.StdEncoding.EncodeToString(fmt.Append(nil, rand.New(rand.NewPCG(1, uint64(i))).Perm(12)))[i%8:])
	}
	return secrets
}

func BenchmarkRedact(b *testing.B) {
	r, line := New(manySecrets()), `module.network.aws_subnet.private["eu-west-1a"]: Creation complete after 2s [id=subnet-0a1b2c3d4e5f67890]`
	b.SetBytes(int64(len(line)))
	for b.Loop() {
		r.Redact(line)
	}
}

func BenchmarkNewRedactor(b *testing.B) {
	secrets := manySecrets()
	for b.Loop() {
		New(secrets)
	}
}

func TestASecretIsMaskedWhereverOutputIsCut(t *testing.T) {
	const secret = "Zq8wK3mNp7Rt2XvB9cLd4Hs6"
	const line = "key=" + secret + ";end"
	for first := 1; first < len(line); first++ {
		for second := first + 1; second <= len(line); second++ {
			r := New([]string{secret})
			var shown []string
			for _, piece := range []string{line[:first], line[first:second], line[second:]} {
				shown = append(shown, r.ForPiece("a", piece).Redact("a (local-exec): "+piece))
				r.ForPiece("b", "another resource's line")
			}
			for at := range len(secret) - minSecretLength + 1 {
				if strings.Contains(strings.Join(shown, "\n"), secret[at:at+minSecretLength]) {
					t.Fatalf("cut at %d and %d, it shows as %q", first, second, shown)
				}
			}
		}
	}
	r := New([]string{secret})
	for _, piece := range []string{"ends as it begins: Zq8w", "and then goes on otherwise", secret[12:]} {
		if got := r.ForPiece("a", piece).Redact(piece); got != piece {
			t.Errorf("%q became %q", piece, got)
		}
	}
}
