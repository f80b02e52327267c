package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/plain"
)

const (
	// Masking shorter values wherever they appear would garble ordinary words.
	minSecretLength = 6
	// Values that are shorter still are everywhere, even as whole words, and can be guessed anyway.
	minWordLength = 4
	// A value from jsonencode, in an instance key, in a quoted address, is quoted three times.
	maxQuotings = 3
	// Each word of a secret that may be wrapped costs a pattern. Longer ones are documents.
	maxWrappedLength = 512
)

// Between describes a secret that is masked only between these two texts, and so
// may be short or an ordinary word. No argument or variable can hold the separator.
func Between(before, secret, after string) string { return before + "\x00" + secret + "\x00" + after }

// Declared describes a value that its owner declared sensitive. If it is too
// short to be masked wherever it appears, it is still masked as a whole word.
func Declared(secret string) string {
	if len(secret) >= minSecretLength {
		return secret
	}
	return "\x00" + secret
}

// patternsFor returns the ways in which Terraform may print a secret.
func patternsFor(secret string) (patterns []pattern) {
	if parts := strings.Split(secret, "\x00"); len(parts) == 3 {
		for _, spelling := range quotings(parts[1]) {
			if spelling != "" {
				patterns = append(patterns, pattern{before: parts[0], secret: spelling, after: parts[2]})
			}
		}
		return patterns
	}
	if word, isWord := strings.CutPrefix(secret, "\x00"); isWord {
		return wordPatterns(strings.TrimSpace(word))
	}
	if len(secret) < minSecretLength {
		return nil
	}
	for _, spelling := range spellings(secret) {
		spelling = strings.TrimSpace(spelling)
		if len(spelling) < minSecretLength {
			continue
		}
		wraps := len(spelling) <= maxWrappedLength && !strings.Contains(spelling, "\n")
		patterns = append(patterns, pattern{secret: spelling, wraps: wraps})
		for i := 1; wraps && i <= len(spelling)-minSecretLength; i++ {
			if isSpace(spelling[i-1]) && !isSpace(spelling[i]) {
				patterns = append(patterns, pattern{secret: spelling[i:], wraps: true, isTail: true})
			}
		}
	}
	return patterns
}

func wordPatterns(word string) (patterns []pattern) {
	if len(word) < minWordLength || slices.Contains([]string{"true", "false", "null"}, word) {
		return nil
	}
	for _, spelling := range append(quotings(word), url.QueryEscape(word), base64.StdEncoding.EncodeToString([]byte(word))) {
		patterns = append(patterns, pattern{secret: spelling, isWord: true})
	}
	return patterns
}

// genericLine matches the lines of a document that say nothing: punctuation, a
// PEM boundary, or a name that opens a block.
var genericLine = lazy.MustCompile(`^([^\pL\pN]*|-----(BEGIN|END) [A-Z0-9 ]+-----|"?[A-Za-z_-]+"?\s*(:|[:=]?\s*[{\[]))$`)

func spellings(secret string) []string {
	var all []string
	// Terraform normalises Unicode, and tfsafe drops control characters.
	for _, form := range slices.Compact([]string{secret, strings.TrimSpace(secret), cty.NormalizeString(secret), plain.Text(secret)}) {
		all = append(all, quotings(form)...)
		all = append(all, base64Spellings(form)...)
		query := url.QueryEscape(form)
		all = append(all, query, strings.ReplaceAll(query, "+", "%20"))
		all = append(all, quotings(url.PathEscape(form))...)
		all = append(all, quotings(url.User(form).String())...)
	}
	// A provisioner's output arrives a line at a time.
	if lines := strings.FieldsFunc(secret, func(r rune) bool { return r == '\n' || r == '\r' }); len(lines) > 1 {
		for _, line := range lines {
			line = strings.TrimSpace(line)
			if !genericLine().MatchString(line) {
				all = append(all, quotings(line)...)
			}
		}
	}
	return all
}

var (
	templateEscapes = strings.NewReplacer("${", "$${", "%{", "%%{")
	htmlUnescapes   = strings.NewReplacer(`\\`, `\\`, `\u0026`, "&", `\u003c`, "<", `\u003e`, ">")
)

// quotings returns text, and how it reads inside JSON, Go and HCL strings, nested in any order.
func quotings(text string) []string {
	all := []string{text}
	from := 0
	for range maxQuotings {
		latest := all[from:]
		from = len(all)
		for _, text := range latest {
			encoded, _ := json.Marshal(text) // a string always can be
			inJSON := string(encoded)
			inGo := strconv.Quote(text)
			for _, quoted := range []string{inJSON, htmlUnescapes.Replace(inJSON), inGo, strconv.QuoteToASCII(text), templateEscapes.Replace(inGo)} {
				if inner := quoted[1 : len(quoted)-1]; !slices.Contains(all, inner) {
					all = append(all, inner)
				}
			}
		}
	}
	return all
}

// base64Spellings also covers a secret inside something longer, such as user
// data or basic authentication. It can start at any of three offsets in a group
// of bytes, and the characters at its edges then depend on its neighbours.
func base64Spellings(secret string) (all []string) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		all = append(all, encoding.EncodeToString([]byte(secret)))
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
			first := (offset*8 + 5) / 6
			end := (offset + len(secret)) * 8 / 6
			if first < end {
				all = append(all, encoded[first:end])
			}
		}
	}
	return all
}
