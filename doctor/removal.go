package doctor

import (
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
	"github.com/tfsafe/tfsafe/internal/lazy"
)

// lockObject is a lock file's name, or a variable that is named for one.
const lockObject = `(\.tflock|\$[{(]?\w*tflock|\$[{(]?(\w*_)?lock_?(file|key|path|object|ur[il]))`

var (
	// lockRemovals remove a state's lock without Terraform, as force-unlock would.
	lockRemovals = lazy.MustCompile(`(?i)` + strings.Join([]string{
		`\bdynamodb delete-item .*(LockID|table-name[ =]\S*lock)`,
		`\bRemove-DDBItem .*lock`,
		`\b(s3 rm|s3api delete-objects?|Remove-S3Object|(gsutil|gcloud)( \S+)* (rm|delete)) .*` + lockObject,
		`\baz storage blob lease break\b`,
		`\bBreakLease(Async)?\b`,
		`\bkubectl( \S+)* (delete|patch)( \S+)* leases?\b.*tfstate`,
		`\bconsul kv delete .*/\.lock\b`,
		`\bcurl .*(-X ?|--request[ =])UNLOCK\b`,
		`\bcurl .*DELETE .*/terraform/state/.*/lock\b`,
		`\bcurl .*/terraform/state/.*/lock .*DELETE\b`,
		`\bcurl .*/workspaces/.*/actions/force-unlock\b`,
		`\bglab opentofu state unlock\b`,
	}, "|"))
	// The lock table also holds each state's checksum, and other blobs have leases.
	notALock = lazy.MustCompile(`-md5\b|lease break .*\.vhdx?\b`)
)

func removesLock(command shell.Command) bool {
	if command.Quotes() || slices.ContainsFunc(command.Words, isScript) {
		return false
	}
	var words []string
	for _, word := range command.Words {
		words = append(words, strings.Fields(word.Text)...)
	}
	text := strings.Join(words, " ")
	return lockRemovals().MatchString(text) && !notALock().MatchString(text)
}

// isScript is true of a word that holds a whole command. If that is run, it is examined by itself.
func isScript(w shell.Word) bool {
	return lockRemovals().MatchString(strings.Join(strings.Fields(w.Text), " ")) && strings.ContainsAny(w.Text, " \n")
}
