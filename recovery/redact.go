package recovery

import "github.com/tfsafe/tfsafe/recovery/internal/evidence"

// redacted returns a copy of a result in which known secrets are masked, since a for_each key or an ID
// can hold one. Steps match on the exact values, so only what leaves the package goes through it.
func redacted[T any](in *incident, result T) T {
	evidence.MapText(&result, in.site.Terraform.KnownSecrets().Redact)
	return result
}
