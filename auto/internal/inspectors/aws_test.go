package inspectors

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

var credentialScope = regexp.MustCompile(`Credential=([^/]+)/\d+/([^/]+)/`)

// signer returns KEY@REGION.
func signer(r *http.Request) string {
	if scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		return scope[1] + "@" + scope[2]
	}
	return "unsigned"
}

// fakeAWS has no locks. The access key of a role's session is the role's name.
func fakeAWS(t *testing.T, seen *transcript) (s3URL, dynamoURL, stsURL string) {
	s3URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen.add("s3 %s %s", signer(r), r.URL.Path)
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
	})
	dynamoURL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen.add("dynamodb %s", signer(r))
		fmt.Fprint(w, "{}")
	})
	stsURL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		action, role := r.PostFormValue("Action"), strings.TrimPrefix(r.PostFormValue("RoleArn"), roles)
		var parameters []string
		for _, name := range slices.Sorted(maps.Keys(r.PostForm)) {
			if !slices.Contains([]string{"Action", "RoleArn", "Version", "DurationSeconds"}, name) {
				parameters = append(parameters, name+"="+r.PostFormValue(name))
			}
		}
		seen.add("sts %s %s %s", signer(r), role, strings.Join(parameters, " "))
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[2]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, action, role)
	})
	return s3URL, dynamoURL, stsURL
}

const roles = "arn:aws:iam::123456789012:role/"

func TestS3FollowsTheBackendsSettings(t *testing.T) {
	var seen transcript
	s3URL, dynamoURL, stsURL := fakeAWS(t, &seen)
	wrong := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		seen.add("the wrong endpoint")
		w.WriteHeader(http.StatusBadRequest)
	})
	t.Setenv("AWS_ENDPOINT_URL", wrong)
	profiles := tempFile(t, "[ops]\naws_access_key_id = ops\naws_secret_access_key = s\n")

	for name, test := range map[string]struct {
		settings settings
		env      env
		assumed  []string
		signer   string
	}{
		"the environment's keys":            {signer: "test@us-east-1"},
		"its own keys and region":           {settings: settings{"access_key": "own", "secret_key": "s", "region": "eu-west-2"}, signer: "own@eu-west-2"},
		"a profile":                         {settings: settings{"profile": "ops", "shared_credentials_files": []string{profiles}}, signer: "ops@us-east-1"},
		"FIPS, which an endpoint overrides": {settings: settings{"use_fips_endpoint": true}, signer: "test@us-east-1"},
		"endpoints from the environment": {
			settings: settings{"endpoints": nil}, env: env{"AWS_ENDPOINT_URL_S3": s3URL, "AWS_DYNAMODB_ENDPOINT": dynamoURL}, signer: "test@us-east-1",
		},
		"a role": {
			settings: settings{"sts_region": "us-west-2", "assume_role": settings{
				"role_arn": roles + "state", "session_name": "ci", "external_id": "e1", "source_identity": "ann", "tags": env{"team": "ops"},
			}},
			assumed: []string{"sts test@us-west-2 state ExternalId=e1 RoleSessionName=ci SourceIdentity=ann Tags.member.1.Key=team Tags.member.1.Value=ops"},
			signer:  "state@us-east-1",
		},
		"a role, with FIPS": {
			settings: settings{"use_fips_endpoint": true, "assume_role": settings{"role_arn": roles + "state"}},
			assumed:  []string{"sts test@us-east-1 state RoleSessionName=tfsafe-inspect"},
			signer:   "state@us-east-1",
		},
		"a profile and a role, before Terraform 1.6": {
			settings: settings{
				"endpoints": nil, "endpoint": s3URL, "dynamodb_endpoint": dynamoURL, "sts_endpoint": stsURL, "force_path_style": true,
				"profile": "ops", "shared_credentials_file": profiles, "role_arn": roles + "state", "external_id": "e1", "assume_role_policy": "{}",
			},
			assumed: []string{"sts ops@us-east-1 state ExternalId=e1 Policy={} RoleSessionName=tfsafe-inspect"},
			signer:  "state@us-east-1",
		},
		"a role in a profile": {
			settings: settings{"profile": "chained", "shared_credentials_files": []string{profiles}, "shared_config_files": []string{
				tempFile(t, "[profile chained]\nsource_profile = ops\nrole_session_name = ci\nrole_arn = "+roles+"state\n"),
			}},
			assumed: []string{"sts ops@us-east-1 state RoleSessionName=ci"},
			signer:  "state@us-east-1",
		},
		"web identity from the environment": {
			env: env{
				"AWS_ACCESS_KEY_ID": "", "AWS_ROLE_ARN": roles + "ci", "AWS_ROLE_SESSION_NAME": "job",
				"AWS_WEB_IDENTITY_TOKEN_FILE": tempFile(t, "jwt"),
			},
			assumed: []string{"sts unsigned ci RoleSessionName=job WebIdentityToken=jwt"},
			signer:  "ci@us-east-1",
		},
		"web identity, then a role": {
			settings: settings{
				"assume_role_with_web_identity": settings{"role_arn": roles + "ci", "web_identity_token_file": tempFile(t, "jwt")},
				"assume_role":                   settings{"role_arn": roles + "state"},
			},
			assumed: []string{"sts unsigned ci RoleSessionName=tfsafe-inspect WebIdentityToken=jwt", "sts ci@us-east-1 state RoleSessionName=tfsafe-inspect"},
			signer:  "state@us-east-1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			all := settings{
				"bucket": "states", "key": "app", "use_lockfile": true, "dynamodb_table": "locks",
				"endpoints": settings{"s3": s3URL, "dynamodb": dynamoURL, "sts": stsURL},
			}
			maps.Copy(all, test.settings)
			inspector := open(t, backend(t, statelock.S3, all, test.env))
			seen.want(t)
			wantFree(t, inspector)
			seen.want(t, append(test.assumed, "dynamodb "+test.signer, "s3 "+test.signer+" /states/app.tflock")...)
		})
	}
}

// Here the settings are as the binary under test really records them.
func TestS3AssumesTheRoleOfARealBackend(t *testing.T) {
	var lockReader atomic.Value
	moto := httputil.NewSingleHostReverseProxy(must(url.Parse(testlab.Moto(t)))(t))
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".GetItem") {
			lockReader.Store(signer(r))
		}
		moto.ServeHTTP(w, r)
	})
	admin := backend(t, statelock.S3, settings{"endpoints": settings{"s3": endpoint, "dynamodb": endpoint}}, nil)
	cfg := must(AWSConfig(t.Context(), admin))(t)
	must(S3Client(cfg, admin).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("states")}))(t)
	must(DynamoDBClient(cfg, admin).CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: new("locks"), BillingMode: types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: new("LockID"), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: new("LockID"), AttributeType: types.ScalarAttributeTypeS}},
	}))(t)

	role := fmt.Sprintf("role_arn = %q", roles+"state")
	if testlab.BinaryName() != "terraform-1.5" {
		role = "assume_role = { " + role + " }"
	}
	wantApplySeen(t, testlab.NewStack(t, testlab.S3Block(endpoint, "states", "app", `dynamodb_table = "locks"`, role)).Init())
	if key, _ := lockReader.Load().(string); !strings.HasPrefix(key, "ASIA") {
		t.Errorf("the lock was read by %q, which is no role's session", key)
	}
}
