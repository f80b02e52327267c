// Package redact masks known secrets in text, however Terraform spells them.
package redact

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

const mask = "(redacted)"

// A Redactor masks the secrets that tfsafe knows of, however Terraform spells
// them. Terraform and its providers must hide the rest. It is safe for
// concurrent use.
type Redactor struct {
	// shared, which may be nil, knows more secrets.
	shared *Redactor
	// unfinished has, for each source, what [Redactor.ForPiece] last saw of a possible secret.
	unfinished sync.Map

	mu    sync.RWMutex
	known map[string]bool
	// Patterns are found by their first two bytes. The bit set says which pairs
	// have any, so that most of a text costs one test a byte.
	patterns map[uint16][]pattern
	starts   [1 << 16 / 64]uint64
}

// A pattern is one spelling of a secret. Any run of white space in it matches
// any other, since Terraform wraps and indents what it prints.
type pattern struct {
	// before and after must surround the secret, and are not masked.
	before, secret, after string
	// wraps is true if a line may end part of the way through the secret.
	wraps bool
	// isTail is true for what such a line leaves to the start of the next.
	isTail bool
	// isWord is true if no letter or digit may touch the secret.
	isWord bool
}

// New returns a redactor for these secrets.
func New(secrets []string) *Redactor { return (*Redactor)(nil).With(secrets) }

// With returns a redactor for these secrets, and for all that r knows or comes to know. r may be nil.
func (r *Redactor) With(secrets []string) *Redactor {
	more := &Redactor{shared: r, known: map[string]bool{}, patterns: map[uint16][]pattern{}}
	more.Learn(secrets)
	return more
}

// Learn adds secrets.
func (r *Redactor) Learn(secrets []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := map[pattern]bool{}
	for _, secret := range secrets {
		if r.known[secret] {
			continue
		}
		r.known[secret] = true
		for _, p := range patternsFor(secret) {
			if whole := p.before + p.secret + p.after; len(whole) > 1 && !seen[p] {
				seen[p] = true
				pair := pairAt(whole, 0)
				r.patterns[pair] = append(r.patterns[pair], p)
				r.starts[pair/64] |= 1 << (pair % 64)
			}
		}
	}
}

// Redact masks the secrets in text, which may be one line of many.
func (r *Redactor) Redact(text string) string { return r.redact(text, true) }

// Address masks the secrets in the instance keys of a resource address. The
// rest comes from the configuration's source, even if a password matches it.
func (r *Redactor) Address(address string) string {
	return tfstate.Address(address).MapKeys(func(key string) string { return r.redact(key, false) })
}

// Reveals reports whether a secret is anywhere in a JSON value.
func (r *Redactor) Reveals(value json.RawMessage) bool {
	holdsSecret := func(text string) bool { return r.redact(text, false) != text }
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return holdsSecret(string(value))
		}
		if text, ok := token.(string); ok && holdsSecret(text) {
			return true
		}
	}
}

// MayBeInJSON is false only if no string in a valid JSON document holds a secret. It decodes
// nothing, so it is quick, and is true of any document with an escape other than a quote's.
func (r *Redactor) MayBeInJSON(document []byte) bool {
	const quote = "\x00" // which JSON cannot hold unescaped
	text := strings.ReplaceAll(string(document), `\"`, quote)
	if strings.Contains(text, `\`) || !utf8.ValidString(text) {
		return true
	}
	// Each string gets lines of its own, and no secret can run across what is between them.
	text = strings.ReplaceAll(strings.ReplaceAll(text, `"`, "\n\xff\n"), quote, `"`)
	return r.Redact(text) != text
}

// redact gives secrets that overlap one mask, so that nothing of either is left.
func (r *Redactor) redact(text string, mayBeWrapped bool) string {
	var found []span
	r.eachCandidate(text, func(p pattern, at int) {
		if secret, ok := p.match(text, at, mayBeWrapped); ok {
			found = append(found, secret)
		}
	})
	if found == nil {
		return text
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	done := 0
	for _, secret := range found {
		if secret.start >= done {
			out.WriteString(text[done:secret.start])
			out.WriteString(mask)
		}
		done = max(done, secret.end)
	}
	return out.String() + text[done:]
}

type span struct{ start, end int }

// eachCandidate visits each pattern at each place in text that has its first two bytes.
func (r *Redactor) eachCandidate(text string, visit func(p pattern, at int)) {
	if r == nil {
		return
	}
	r.shared.eachCandidate(text, visit)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if len(r.patterns) == 0 {
		return
	}
	for at := range len(text) - 1 {
		pair := pairAt(text, at)
		if r.starts[pair/64]&(1<<(pair%64)) == 0 {
			continue
		}
		for _, p := range r.patterns[pair] {
			visit(p, at)
		}
	}
}

func (p pattern) match(text string, at int, mayBeWrapped bool) (span, bool) {
	start, missing := follow(text, at, p.before)
	if missing != "" {
		return span{}, false
	}
	end, missing := follow(text, start, p.secret)
	if missing == "" {
		_, missing = follow(text, end, p.after)
	} else if mayBeWrapped && p.wraps && isSpace(missing[0]) && end-start >= minSecretLength && endsLine(text[end:]) {
		missing = ""
	}
	if missing != "" || p.isWord && !standsAlone(text[:start], text[end:]) {
		return span{}, false
	}
	return span{start, end}, !p.isTail || mayBeWrapped && startsLine(text[:start])
}

// standsAlone reports whether what is between two texts is a word of its own. The
// letter of an escape such as \n is no part of a word.
func standsAlone(before, after string) bool {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	last, size := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return !inWord(next) && (!inWord(last) || strings.HasSuffix(before[:len(before)-size], `\`))
}

// follow reads want from text[at:] for as long as they agree. It returns where
// that ends, and what is left of want.
func follow(text string, at int, want string) (end int, missing string) {
	for want != "" && at < len(text) {
		switch {
		case isSpace(want[0]) && isSpace(text[at]):
			next := len(text) - len(strings.TrimLeft(text[at:], margin))
			rest := strings.TrimLeft(want, margin)
			if rest != "" && (next == len(text) || text[next] != rest[0]) {
				return at, want
			}
			at = next
			want = rest
		case want[0] == text[at]:
			at++
			want = want[1:]
		default:
			return at, want
		}
	}
	return at, want
}

// margin is white space, and the rule that Terraform draws beside a diagnostic.
const margin = " \t\r\n│"

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }

func endsLine(after string) bool {
	after = strings.TrimLeft(after, " \r")
	return after == "" || after[0] == '\n'
}

func startsLine(before string) bool {
	before = strings.TrimRight(before, " │")
	return before == "" || before[len(before)-1] == '\n'
}

func pairAt(text string, at int) uint16 {
	// Every control character counts as a space, which is enough to find candidates.
	return uint16(max(text[at], ' '))<<8 | uint16(max(text[at+1], ' '))
}

// Clean is [Redactor.Redact] for a log: it also drops control characters and the final newlines.
func (r *Redactor) Clean(text string) string {
	return strings.TrimRight(plain.Text(r.Redact(text)), "\n")
}

// Unmasked returns the secrets that were masked in exact to make masked.
func Unmasked(masked, exact string) (secrets []string) {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(masked, "")), regexp.QuoteMeta(mask), "(.+)")
	if match := regexp.MustCompile("(?s)^" + pattern + "$").FindStringSubmatch(exact); match != nil {
		for _, secret := range match[1:] {
			secrets = append(secrets, Declared(secret))
		}
	}
	return secrets
}
