package redact

import "strings"

// Terraform passes on a provisioner's unfinished line if the rest takes over 100 ms to come,
// as it can when a program's buffer fills. So a line may end anywhere in a secret.

// ForPiece returns the redactor for the next piece of a source's output. It also
// masks the start of a secret that the piece ends with, and the rest of one that earlier pieces began.
func (r *Redactor) ForPiece(source, piece string) *Redactor {
	stored, _ := r.unfinished.Load(source)
	begun, _ := stored.(string)
	text := begun + piece
	var fragments []string
	unfinishedAt := max(len(text)-1, 0) // one byte is too few to find a pattern by
	r.eachCandidate(text, func(p pattern, at int) {
		if p.before != "" || p.isTail {
			return
		}
		end, missing := follow(text, at, p.secret)
		isCut := missing != "" && end == len(text)
		if isCut {
			unfinishedAt = min(unfinishedAt, at)
		}
		isContinued := missing == "" && at < len(begun)
		if end > len(begun) && (isContinued || isCut && end-at >= minSecretLength) {
			fragments = append(fragments, Declared(text[max(at, len(begun)):end]))
		}
	})
	r.unfinished.Store(source, strings.Clone(text[unfinishedAt:]))
	if fragments == nil {
		return r
	}
	return r.With(fragments)
}
