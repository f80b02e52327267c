package outcome

import (
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// A createError is what a failed create's error shows about its object. Of several, the greatest counts.
type createError int

const (
	// refused means that nothing was made. The zero value is no error at all.
	refused createError = iota + 1
	// alreadyExists means that the name is taken, so another try cannot make a second object.
	alreadyExists
	// mayExist is every error that does not show otherwise.
	mayExist
)

// classify reads a provider's error. Terraform passes on only its text, so a refusal
// needs positive evidence, and no sign of a retry or of a request that was accepted.
func classify(text string) createError {
	text = urls().ReplaceAllString(text, "URL")
	text = upsert().ReplaceAllString(text, "creating")
	text = names().ReplaceAllString(text, "$1")
	// Errors are wrapped outermost first. What follows a status is the server's
	// explanation, which may well speak of a timeout or of waiting.
	context := text
	status := clientError().FindStringIndex(text)
	if status != nil {
		context = text[:status[0]]
	}
	switch {
	case accepted().MatchString(text), retried().MatchString(text), laterStep().MatchString(context):
		return mayExist
	case neverConnected().MatchString(text):
		return refused
	case cutOff().MatchString(context):
		return mayExist
	case taken().MatchString(text):
		return alreadyExists
	case status != nil, rejected().MatchString(text):
		return refused
	}
	return mayExist
}

// statusPrefix is what SDKs print before an HTTP status. A bare number could be a port or a limit.
const statusPrefix = `(?:\b(?:status ?(?:code)?|code|error|HTTP|got)"?[:= ]+|URL: |^)`

var (
	// These hold the user's own words, which are no evidence. A name is one word in brackets or quotes.
	urls  = lazy.MustCompile(`"?https?://[^\s"\]]*[^\s"\]:]"?`)
	names = lazy.MustCompile(` \(\d*[A-Za-z][\w./:-]*\)|(\w )"[\w./:@-]+"`)
	// upsert is the create itself, though it sounds like a later step.
	upsert = anyOf(`creating(/| or )updating`)

	clientError = anyOf(
		statusPrefix+`4(0[0-79]|[1-5]\d)\b`, // 408 is a timeout, and 499 a cancellation
		`\b4\d\d (bad request|unauthorized|payment required|forbidden|not found|conflict|unprocessable|too many)`,
		`[(\[]4(0[0-79]|[1-2]\d)[)\]]|\bClientException\b`,
	)
	rejected = anyOf(
		`invalid|validat(ion|ing)|malformed|syntax error|compilation error|unsupported|not supported|unrecognized`,
		`\b(is|are) required|required field|must (be|not|have|contain)|can only be|cannot be (set|used|specified)`,
		`quota|limit ?exceeded`,
		`namespaces +not found|could not download chart|user does not have`,
		`denied|forbidden|unauthori[sz]ed|not (authori[sz]ed|allowed|permitted)|insufficient (priv|perm)|authentication (error|failed)`,
		`\b(open|mkdir) \S+: (not a directory|is a directory|no such file|read-only file system)`,
	)
	neverConnected = anyOf(`\bdial tcp\b`, `x509: `, `TLS handshake`)
	taken          = anyOf(`already ?(exists|exist:|owned|taken|in use)`, `\.Duplicate\b`, `name that is still in use`)

	// accepted matches a request that succeeded, or that a server or a plugin failed after taking.
	accepted = anyOf(
		statusPrefix+`[25]\d\d\b`, `[(\[]5\d\d[)\]]`,
		`\b(5\d\d (internal|bad gateway|service unav|gateway time)|20\d (OK|created|accepted))`,
		`\b(after|post)[ -](creat|apply|install)|\b(was|been|successfully) created`,
		`plugin (did not respond|error)|provider (produced|returned)`,
		`deseriali[sz]|unmarshal|unparsed|invalid character|conversion error|\bdecod(e|ing) (the )?response`,
		`provisioning ?(error|failed|state)|work request|\boperation (\S+ )?failed|(unexpected|failed) state|failed to reach`,
		`\b(GET|PATCH|DELETE) URL`, `cannot (get|list|watch|patch|update) resource`,
		// A create that is refused because of a parent says so in a wrapper. Alone, this is a read of the new object.
		`^\w+\.NotFound`,
	)
	retried = anyOf(`maximum number of attempts|giving up after|\battempt\(s\)|retry quota|number of retries|max(imum)? retries`)
	// laterStep matches what providers do once the create itself has been accepted.
	laterStep = anyOf(
		`\b(wait(ing|er)?|poll(ing)?|read(ing)?|retriev(e|ing)|refreshing|describing|listing|query(ing)?)\b`,
		`\b(setting|updating|modifying|tagging|(to|could not|cannot) (set|update|patch))\b`,
		`(?-i:(: |\.|#)(Get|Describe|List|Tag|WaitFor)([A-Z(]|\b))`,
	)
	// cutOff matches a call that was given up, or that lost its answer.
	cutOff = anyOf(
		`cancell?ed|interrupted|deadline exceeded`,
		`timed out|timeout(:|$| while| exceeded| after)|connection (reset|closed|lost)|broken pipe|\bEOF\b|internal ?(server ?)?(error|failure)`,
	)
)

func anyOf(patterns ...string) lazy.Regexp {
	return lazy.MustCompile("(?i)" + strings.Join(patterns, "|"))
}
