package s3store

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/aws/smithy-go"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/store"
)

// A statement is one of an IAM policy.
type statement struct {
	Effect    string
	Action    []string
	Resource  string
	Condition map[string]map[string]string `json:",omitempty"`
}

// In a policy, these characters would be wildcards or begin a variable.
var policyEscape = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}")

func (b *s3Bucket) Denied(prefix string, err error) *store.DeniedError {
	if !isDenied(err) {
		return nil
	}
	bucket := "arn:" + address.AWSPartition(b.client.Options().Region) + ":s3:::" + b.name
	pattern := policyEscape.Replace(prefix) + "*"
	actions := []string{"s3:GetObject", "s3:PutObject", "s3:DeleteObject"}
	if b.opts.ACL != "" {
		actions = append(actions, "s3:PutObjectAcl")
	}
	statements := []statement{
		{Effect: "Allow", Action: actions, Resource: bucket + "/" + pattern},
		{Effect: "Allow", Action: []string{"s3:ListBucket"}, Resource: bucket, Condition: map[string]map[string]string{
			"StringLike": {"s3:prefix": pattern},
		}},
	}
	if strings.HasPrefix(b.opts.KMSKeyID, "arn:") && strings.Contains(b.opts.KMSKeyID, ":key/") {
		statements = append(statements, statement{Effect: "Allow", Action: []string{"kms:Decrypt", "kms:GenerateDataKey"}, Resource: b.opts.KMSKeyID})
	}
	grant, _ := json.Marshal(statements) // strings cannot fail
	return &store.DeniedError{Err: err, Step: "add these statements to the IAM policy of these credentials", Grant: string(grant)}
}

// isDenied reports whether S3 refused for want of a permission. STS uses the
// same code when it refuses a role, which no policy on the bucket would mend.
func isDenied(err error) bool {
	request, ok := errors.AsType[*smithy.OperationError](err)
	if !ok || codeOf(err) != "AccessDenied" {
		return false
	}
	_, signingIn := errors.AsType[*smithy.OperationError](request.Err)
	return !signingIn
}
