package access

import (
	"cmp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"
)

// sessionName is the default. A role's trust policy may demand a certain name, so a
// backend's own is never replaced.
const sessionName = "tfsafe-inspect"

// assumedRole reads assume_role, or the flat settings from before Terraform 1.6.
func assumedRole(client *sts.Client, arn string, s Settings) aws.CredentialsProvider {
	block, flat := "assume_role.", "assume_role."
	if !s.Has("assume_role.role_arn") {
		block, flat = "assume_role_", ""
	}
	return stscreds.NewAssumeRoleProvider(client, arn, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(s.Setting(flat+"session_name"), sessionName)
		o.ExternalID = optional(s.Setting(flat + "external_id"))
		o.SourceIdentity = optional(s.Setting(block + "source_identity"))
		o.Policy = optional(s.Setting(block + "policy"))
		o.PolicyARNs = policyARNs(s.List(block + "policy_arns"))
		o.Duration = roleDuration(s, block)
		o.TransitiveTagKeys = s.List(block + "transitive_tag_keys")
		for key, value := range s.Map(block + "tags") {
			o.Tags = append(o.Tags, types.Tag{Key: &key, Value: &value})
		}
	})
}

func webIdentityRole(client *sts.Client, s Settings) aws.CredentialsProvider {
	const block = "assume_role_with_web_identity."
	file := s.Path(s.Setting(block+"web_identity_token_file", "AWS_WEB_IDENTITY_TOKEN_FILE"))
	var token stscreds.IdentityTokenRetriever = stscreds.IdentityTokenFile(file)
	if inline := s.Setting(block+"web_identity_token", "AWS_WEB_IDENTITY_TOKEN"); inline != "" {
		token = inlineToken(inline)
	}
	return stscreds.NewWebIdentityRoleProvider(client, s.Setting(block+"role_arn", "AWS_ROLE_ARN"), token, func(o *stscreds.WebIdentityRoleOptions) {
		o.RoleSessionName = cmp.Or(s.Setting(block+"session_name", "AWS_ROLE_SESSION_NAME"), sessionName)
		o.Duration = roleDuration(s, block)
		o.Policy = optional(s.Setting(block + "policy"))
		o.PolicyARNs = policyARNs(s.List(block + "policy_arns"))
	})
}

// roleDuration returns 0 for the default. What a role was assumed with may expire during an
// apply, so a session shorter than Terraform's would lose the lock and the store first.
func roleDuration(s Settings, block string) time.Duration {
	duration, _ := time.ParseDuration(cmp.Or(s.Setting(block+"duration"), s.Setting(block+"duration_seconds")+"s")) // Terraform has checked it
	return duration
}

type inlineToken string

func (t inlineToken) GetIdentityToken() ([]byte, error) { return []byte(t), nil }

func policyARNs(arns []string) []types.PolicyDescriptorType {
	var policies []types.PolicyDescriptorType
	for _, arn := range arns {
		policies = append(policies, types.PolicyDescriptorType{Arn: &arn})
	}
	return policies
}

func optional(value string) *string {
	value = strings.TrimSpace(value)
	if value == "" {
		return nil
	}
	return &value
}
