package access

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
)

// AWS returns the region, endpoints and credentials of s. The region may be
// empty. It makes no request; roles are assumed on first use.
func AWS(ctx context.Context, s Settings) (aws.Config, error) {
	profile, err := awsProfile(ctx, s)
	if err != nil {
		return aws.Config{}, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	client, err := awsHTTPClient(s, profile)
	if err != nil {
		return aws.Config{}, err
	}
	attempts, _ := strconv.Atoi(s.Getenv("AWS_MAX_ATTEMPTS"))
	mode, _ := aws.ParseRetryMode(s.Getenv("AWS_RETRY_MODE"))
	cfg := aws.Config{
		Region:           cmp.Or(s.Setting("region", "AWS_REGION", "AWS_DEFAULT_REGION"), profile.Region),
		BaseEndpoint:     optional(awsEndpoints{s, profile}.common()),
		HTTPClient:       client,
		Logger:           logging.Nop{},
		RetryMaxAttempts: cmp.Or(attempts, profile.RetryMaxAttempts),
		RetryMode:        cmp.Or(mode, profile.RetryMode),
		// These two are the SDK's defaults only if it loads the configuration.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
		// Clients take each setting from the first of these that has it.
		ConfigSources: []any{awsEndpoints{s, profile}, awsSwitches(s), profile},
	}
	cfg.Credentials, err = (awsSignIn{s, cfg}).credentials(&profile)
	if err != nil {
		return aws.Config{}, fmt.Errorf("loading the AWS credentials: %w", err)
	}
	return cfg, nil
}

func awsProfile(ctx context.Context, s Settings) (config.SharedConfig, error) {
	files := func(named []string, fallback, standard string) (paths []string) {
		for _, name := range named {
			if name != "" {
				paths = append(paths, s.Path(name))
			}
		}
		if paths == nil {
			paths = []string{s.Path(cmp.Or(fallback, inHome(s, standard)))}
		}
		return paths
	}
	name := s.Setting("profile", "AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	profile, err := config.LoadSharedConfigProfile(ctx, cmp.Or(name, "default"), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles = files(s.List("shared_config_files"),
			cmp.Or(backendVariable(s, "AWS_SHARED_CONFIG_FILE"), s.Getenv("AWS_CONFIG_FILE")), ".aws/config")
		o.CredentialsFiles = files(append(s.List("shared_credentials_files"), s.Setting("shared_credentials_file")),
			s.Getenv("AWS_SHARED_CREDENTIALS_FILE"), ".aws/credentials")
	})
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		if name == "" && missing.Profile == "default" || mayPreferKeys(s) && (awsSignIn{Settings: s}).keys().Value.HasKeys() {
			return config.SharedConfig{}, nil
		}
	}
	return profile, err
}

// prefersKeys reports whether keys in the environment beat the backend's profile, as they did
// until Terraform 1.6 and OpenTofu 1.6. Those two and their 1.7 have use_legacy_workflow to choose.
func prefersKeys(s Settings) bool {
	isBefore16 := s.Accepts("assume_role_duration_seconds") && s.Accepts("max_retries") && !s.Accepts("assume_role")
	return isBefore16 || s.Enabled("use_legacy_workflow")
}

// mayPreferKeys adds the case where use_legacy_workflow is unset. Its default changed in 1.7, whose record
// is the same as 1.6's. But 1.7 fails without the profile, so where that is missing the keys are right.
func mayPreferKeys(s Settings) bool {
	return prefersKeys(s) || s.Accepts("use_legacy_workflow") && !s.Has("use_legacy_workflow")
}

// backendVariable reads variables that Terraform's s3 backend knows and the SDK
// does not. They must not move a store, or change who writes to it.
func backendVariable(s Settings, names ...string) string {
	if _, alone := s.(Environment); alone {
		return ""
	}
	return variable(s, names...)
}

func awsSwitches(s Settings) (o config.LoadOptions) {
	if value := s.Setting("use_fips_endpoint", "AWS_USE_FIPS_ENDPOINT"); value != "" {
		o.UseFIPSEndpoint = aws.FIPSEndpointStateDisabled
		if on, _ := strconv.ParseBool(value); on {
			o.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
		}
	}
	if value := s.Setting("use_dualstack_endpoint", "AWS_USE_DUALSTACK_ENDPOINT"); value != "" {
		o.UseDualStackEndpoint = aws.DualStackEndpointStateDisabled
		if on, _ := strconv.ParseBool(value); on {
			o.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
		}
	}
	return o
}

func awsHTTPClient(s Settings, profile config.SharedConfig) (*awshttp.BuildableClient, error) {
	var authorities *x509.CertPool
	if name := cmp.Or(s.Setting("custom_ca_bundle", "AWS_CA_BUNDLE"), profile.CustomCABundle); name != "" {
		bundle, err := os.ReadFile(s.Path(name))
		authorities = x509.NewCertPool()
		if err == nil && !authorities.AppendCertsFromPEM(bundle) {
			err = errors.New("it holds no certificate")
		}
		if err != nil {
			return nil, fmt.Errorf("custom_ca_bundle or AWS_CA_BUNDLE: %w", err)
		}
	}
	return awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		configureTransport(t, s)
		t.TLSClientConfig.RootCAs = cmp.Or(authorities, t.TLSClientConfig.RootCAs)
		t.TLSClientConfig.InsecureSkipVerify = s.Enabled("insecure")
	}), nil
}
