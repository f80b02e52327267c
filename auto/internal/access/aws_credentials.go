package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
)

// An awsSignIn finds credentials in the order that Terraform and the SDK do.
type awsSignIn struct {
	Settings
	// cfg is for the services that issue credentials.
	cfg aws.Config
}

// as returns a sign-in that calls those services with provider's credentials.
func (a awsSignIn) as(provider aws.CredentialsProvider) awsSignIn {
	a.cfg.Credentials = aws.NewCredentialsCache(provider)
	return a
}

func (a awsSignIn) credentials(profile *config.SharedConfig) (aws.CredentialsProvider, error) {
	provider, err := a.first(profile)
	if err != nil {
		return nil, err
	}
	if arn := cmp.Or(a.Setting("assume_role.role_arn"), a.Setting("role_arn")); arn != "" {
		provider = assumedRole(a.as(provider).sts(), arn, a)
	}
	return aws.NewCredentialsCache(provider), nil
}

func (a awsSignIn) first(profile *config.SharedConfig) (aws.CredentialsProvider, error) {
	switch tokenFile := a.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"); {
	case a.Has("assume_role_with_web_identity"):
		return webIdentityRole(a.sts(), a), nil
	case a.Setting("access_key") != "":
		return credentials.NewStaticCredentialsProvider(a.Setting("access_key"), a.Setting("secret_key"), a.Setting("token")), nil
	case a.keys().Value.HasKeys() && (a.Setting("profile") == "" || profile.Profile == "" || prefersKeys(a)):
		return a.keys(), nil
	case a.Setting("profile") != "": // unlike AWS_PROFILE, it beats the variables
	case tokenFile != "":
		return a.webIdentity(tokenFile, a.Getenv("AWS_ROLE_ARN"), a.Getenv("AWS_ROLE_SESSION_NAME")), nil
	}
	return a.ofProfile(profile)
}

func (a awsSignIn) keys() *credentials.StaticCredentialsProvider {
	return new(credentials.NewStaticCredentialsProvider(variable(a, "AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"),
		variable(a, "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"), a.Getenv("AWS_SESSION_TOKEN")))
}

func (a awsSignIn) webIdentity(tokenFile, arn, session string) aws.CredentialsProvider {
	return stscreds.NewWebIdentityRoleProvider(a.sts(), arn, stscreds.IdentityTokenFile(a.Path(tokenFile)),
		func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = session })
}

func (a awsSignIn) ofProfile(p *config.SharedConfig) (provider aws.CredentialsProvider, err error) {
	switch {
	case p.Source != nil:
		provider, err = a.ofProfile(p.Source)
	case p.Credentials.HasKeys():
		provider = a.keysInFile(p)
	case p.CredentialSource != "":
		provider, err = a.ofSource(p.CredentialSource)
	case p.WebIdentityTokenFile != "":
		return a.webIdentity(p.WebIdentityTokenFile, p.RoleARN, p.RoleSessionName), nil
	case p.SSOSession != nil, p.SSOStartURL != "":
		provider = a.singleSignOn(p)
	case p.LoginSession != "":
		provider = a.login(p.LoginSession)
	case p.CredentialProcess != "":
		provider = processcreds.NewProvider(p.CredentialProcess)
	case a.containerURL() != "":
		provider, err = a.container()
	default:
		provider = a.instance()
	}
	if err != nil || p.RoleARN == "" {
		return provider, err
	}
	if p.MFASerial != "" {
		return nil, fmt.Errorf("profile %q needs an MFA code; sign in first, and export the session's keys", p.Profile)
	}
	return stscreds.NewAssumeRoleProvider(a.as(provider).sts(), p.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = p.RoleSessionName
		o.ExternalID = optional(p.ExternalID)
		// As in the SDK, a profile can only lengthen a session.
		o.Duration = max(aws.ToDuration(p.RoleDurationSeconds), stscreds.DefaultDuration)
	}), nil
}

// rereadInterval is how long keys from a file are used before it is read again.
const rereadInterval = time.Second

// keysInFile follows a profile's keys as they change. A file does not say when they expire, and
// whatever put them there may renew them during a long apply.
func (a awsSignIn) keysInFile(p *config.SharedConfig) aws.CredentialsProvider {
	var last atomic.Pointer[aws.Credentials]
	last.Store(&p.Credentials)
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		// A file that is being rewritten may lack them for a moment.
		profile, err := awsProfile(ctx, a.Settings)
		for now := &profile; err == nil && now != nil; now = now.Source {
			if now.Profile == p.Profile && now.Credentials.HasKeys() {
				last.Store(&now.Credentials)
			}
		}
		keys := *last.Load()
		keys.CanExpire = true
		keys.Expires = time.Now().Add(rereadInterval)
		return keys, nil
	})
}

func (a awsSignIn) ofSource(source string) (aws.CredentialsProvider, error) {
	switch source {
	case "Environment":
		return a.keys(), nil
	case "EcsContainer":
		return a.container()
	case "Ec2InstanceMetadata":
		return a.instance(), nil
	}
	return nil, errors.New("credential_source must be Environment, EcsContainer or Ec2InstanceMetadata")
}

func (a awsSignIn) singleSignOn(p *config.SharedConfig) aws.CredentialsProvider {
	session := cmp.Or(p.SSOSession, &config.SSOSession{SSORegion: p.SSORegion, SSOStartURL: p.SSOStartURL})
	a.cfg.Region = session.SSORegion
	standard, _ := ssocreds.StandardCachedTokenFilepath(cmp.Or(session.Name, session.SSOStartURL)) // a file that is missing is reported on use
	cache := inHome(a, ".aws/sso/cache/"+filepath.Base(standard))
	portal := sso.NewFromConfig(a.cfg, func(o *sso.Options) {
		o.BaseEndpoint = endpointOf(a.cfg, sso.ServiceID, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	})
	return ssocreds.New(portal, p.SSOAccountID, p.SSORoleName, session.SSOStartURL, func(o *ssocreds.Options) {
		o.CachedTokenFilepath = cache
		if p.SSOSession != nil {
			o.SSOTokenProvider = ssocreds.NewSSOTokenProvider(ssooidc.NewFromConfig(a.cfg), cache)
		}
	})
}

// login uses the session that `aws login` left.
func (a awsSignIn) login(session string) aws.CredentialsProvider {
	dir := cmp.Or(a.Getenv("AWS_LOGIN_CACHE_DIRECTORY"), inHome(a, ".aws/login/cache"))
	cache, _ := logincreds.StandardCachedTokenFilepath(session, dir) // fails only without a directory
	return logincreds.New(signin.NewFromConfig(a.cfg), cache, func(o *logincreds.Options) { o.RestrictPermissions = true })
}

const ecsAgent = "169.254.170.2"

// containerAgents are the only hosts, besides loopback, that may be sent a token without TLS.
var containerAgents = []string{ecsAgent, "169.254.170.23", "fd00:ec2::23", "localhost"}

func (a awsSignIn) containerURL() string {
	if path := a.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return "http://" + ecsAgent + path
	}
	return a.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
}

func (a awsSignIn) container() (aws.CredentialsProvider, error) {
	u, err := url.Parse(a.containerURL())
	if err == nil && u.Scheme != "https" && !slices.Contains(containerAgents, u.Hostname()) {
		if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() {
			err = errors.ErrUnsupported
		}
	}
	if err != nil {
		return nil, errors.New("AWS_CONTAINER_CREDENTIALS_FULL_URI must be an https address, or one on loopback or of the ECS or EKS agent")
	}
	return endpointcreds.New(u.String(), func(o *endpointcreds.Options) {
		o.AuthorizationToken = a.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
		if file := a.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); file != "" {
			o.AuthorizationTokenProvider = endpointcreds.TokenProviderFunc(func() (string, error) {
				token, err := os.ReadFile(a.Path(file))
				return string(token), err
			})
		}
	}), nil
}

func (a awsSignIn) instance() aws.CredentialsProvider {
	if a.Enabled("skip_metadata_api_check") || switchedOn(a, "AWS_EC2_METADATA_DISABLED") {
		return aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{}, errors.New("there are no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		})
	}
	client := imds.NewFromConfig(a.cfg, func(o *imds.Options) {
		o.Endpoint = cmp.Or(a.Setting("ec2_metadata_service_endpoint", "AWS_EC2_METADATA_SERVICE_ENDPOINT"), o.Endpoint)
		if mode := a.Setting("ec2_metadata_service_endpoint_mode", "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"); mode != "" {
			_ = o.EndpointMode.SetFromString(mode) // Terraform refuses a bad one
		}
		if switchedOn(a, "AWS_EC2_METADATA_V1_DISABLED") {
			o.EnableFallback = aws.FalseTernary
		}
	})
	return ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = client })
}
