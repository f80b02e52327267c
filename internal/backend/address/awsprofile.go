package address

import (
	"cmp"
	"os"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// An AWSBackend is a [Backend] that can also name files.
type AWSBackend interface {
	Backend
	List(name string) []string
	Path(name string) string
}

// profileEndpoint returns the S3 endpoint in the backend's AWS profile, or "". It
// follows the AWS SDK, which package statelock may not link.
func profileEndpoint(b AWSBackend) string {
	config := readAWSFiles(b, b.List("shared_config_files"), cmp.Or(b.Getenv("AWS_CONFIG_FILE"), b.Getenv("AWS_SHARED_CONFIG_FILE"), "~/.aws/config"))
	name := cmp.Or(b.Setting("profile", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"), "default")
	profile := config["profile "+name]
	if profile == nil && name == "default" {
		profile = config[name]
	}
	if profile == nil { // only then does an endpoint among the credentials count
		credentials := readAWSFiles(b, b.List("shared_credentials_files"),
			cmp.Or(b.Setting("shared_credentials_file", "AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"))
		profile = credentials[name]
	}
	if strings.EqualFold(cmp.Or(b.Getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"), profile["ignore_configured_endpoint_urls"]), "true") {
		return ""
	}
	return cmp.Or(config["services "+profile["services"]]["s3.endpoint_url"], profile["endpoint_url"])
}

// awsSections holds each section's settings. Those nested under a name, as in a
// services section, are "name.setting".
type awsSections map[string]map[string]string

func readAWSFiles(b AWSBackend, names []string, otherwise string) awsSections {
	if len(names) == 0 {
		names = []string{otherwise}
	}
	sections := awsSections{}
	for _, name := range names {
		data, _ := os.ReadFile(b.Path(name)) // the SDK also passes over a file that it cannot open
		sections.add(string(data))
	}
	return sections
}

var (
	awsHeading = lazy.MustCompile(`^\s*\[([^\]]*)\]`)
	awsSetting = lazy.MustCompile(`^(\s*)([\w-]+)\s*[=:]\s*"?([^\s"#;][^\s"]*)?`)
)

func (s awsSections) add(text string) {
	section := map[string]string{}
	parent := ""
	for line := range strings.Lines(text) {
		if heading := awsHeading().FindStringSubmatch(line); heading != nil {
			name := strings.Join(strings.Fields(heading[1]), " ")
			if s[name] == nil {
				s[name] = map[string]string{}
			}
			section = s[name]
			parent = ""
		} else if setting := awsSetting().FindStringSubmatch(line); setting != nil {
			name := strings.ToLower(setting[2])
			value := setting[3]
			switch {
			case setting[1] != "" && parent != "":
				section[parent+"."+name] = value
			case value == "":
				parent = name
			default:
				section[name] = value
				parent = ""
			}
		}
	}
}
