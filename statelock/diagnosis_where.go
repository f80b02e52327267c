package statelock

import (
	"net/url"
	"path"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// Whereabouts are what a log says about where a state is, as arguments for [NewBackend].
// Anyone could have written the log, so show them to a person before you use credentials on them.
type Whereabouts struct {
	Backend  BackendType       `json:"backend"`
	Settings map[string]string `json:"settings"`
	// Missing names the settings that the log leaves out. Do not guess them: a wrong value
	// names another lock, which may be free. Credentials and the region are never in a log,
	// and are not listed.
	Missing []string `json:"missing,omitempty"`
	// Workspace is empty if Settings name the state by themselves.
	Workspace string `json:"workspace,omitempty"`
	// Store is where a run of tfsafe kept its records, if the log is of one.
	Store string `json:"store,omitempty"`
}

var (
	gcsLock  = lazy.MustCompile(`gs://([^\s"]+)\.tflock`)
	azureURL = lazy.MustCompile(`^https://(\w+)\.blob\.core\.windows\.net/(.+)`)
	dynamoDB = anyOf(`dynamodb`, `conditionalcheckfailed`)
	s3Object = anyOf(`errors3:`)
	blob     = anyOf(`stateblob`, `lease(already|id|not)`, `alreadyalease`)
)

// whereInError goes by the backend's wording, since paths of different backends look alike.
func whereInError(d Diagnosis) *Whereabouts {
	var lock Lock
	if d.Lock != nil {
		lock = *d.Lock
	}
	words := essence(d.Message)
	if m := gcsLock().FindStringSubmatch(lock.Path + " " + d.Message); m != nil {
		return gcsWhereabouts(m[1])
	}
	if m := azureURL().FindStringSubmatch(lock.Path); m != nil {
		return whereabouts(Azure, m[1]+"/"+m[2], "storage_account_name", "container_name", "key")
	}
	switch {
	case strings.Contains(lock.Path, "://"):
	case dynamoDB().MatchString(words):
		return whereabouts(S3, lock.Path, "bucket", "key").lacking("dynamodb_table")
	case s3Object().MatchString(words):
		return whereabouts(S3, lock.Path, "bucket", "key").with("use_lockfile", "true")
	case blob().MatchString(words):
		return whereabouts(Azure, lock.Path, "container_name", "key").lacking("storage_account_name")
	case strings.HasPrefix(lock.Info, "consul session"):
		return whereabouts(Consul, lock.Path, "path").lacking("address")
	}
	return nil
}

// banner is the line with which a run of tfsafe names its state, as [State.String] does.
var banner = lazy.MustCompile(`tfsafe: Using .* on (\w+) state (.+?)(?: at (\S+))?(?: \(workspace (\S+)\))?, with records in (.+)\.\s*$`)

// whereInBanner undoes locate. A location does not say how to reach a server, so that stays missing.
func whereInBanner(lines []string) (w *Whereabouts) {
	i := lastLine(lines, banner())
	if i < 0 {
		return nil
	}
	m := banner().FindStringSubmatch(cleanLine(lines[i]))
	kind := BackendType(m[1])
	server := m[3]
	workspace := m[4]
	location, _ := url.PathUnescape(m[2])
	var serverSetting string
	switch kind {
	case S3:
		// The run may have locked either way, and a status with both looks at both.
		w = whereabouts(S3, location, "bucket", "key").with("use_lockfile", "true").lacking("dynamodb_table")
		if !strings.HasPrefix(server, "aws-") { // a partition, which the region chooses
			serverSetting = "endpoint"
		}
	case GCS:
		w = gcsWhereabouts(strings.TrimSuffix(location, ".tfstate"))
		serverSetting = "storage_custom_endpoint"
	case Azure:
		w = whereabouts(Azure, location, "storage_account_name", "container_name", "key")
		serverSetting = "environment"
	case Consul:
		w = whereabouts(Consul, location, "path")
		serverSetting = "address"
	case HTTP:
		if !strings.Contains(m[2], "?") { // a query shows only as a digest
			w = whereabouts(HTTP, m[2], "address").lacking("lock_address", "unlock_address")
		}
	case Local:
		if workspace == "" {
			w = whereabouts(Local, m[2], "path")
		}
	default:
	}
	if w == nil {
		return nil
	}
	w.Store = plain.Line(m[5])
	if server != "" && serverSetting != "" {
		return w.lacking(serverSetting)
	}
	return w
}

// whereabouts gives each of these settings a segment of location, and the last
// one the rest. That includes any workspace's part. It returns nil if there are too few.
func whereabouts(kind BackendType, location string, names ...string) *Whereabouts {
	values := strings.SplitN(location, "/", len(names))
	w := &Whereabouts{Backend: kind, Settings: map[string]string{}}
	for i, name := range names {
		if i >= len(values) || !plain.IsArgument(values[i]) {
			return nil
		}
		w.Settings[name] = values[i]
	}
	return w
}

// gcsWhereabouts takes BUCKET/PREFIX/WORKSPACE, whose prefix may be left out.
func gcsWhereabouts(location string) *Whereabouts {
	dir, workspace := path.Split(location)
	names := []string{"bucket", "prefix"}
	w := whereabouts(GCS, strings.TrimSuffix(dir, "/"), names[:min(strings.Count(dir, "/"), 2)]...)
	if w == nil || dir == "" || !plain.IsArgument(workspace) {
		return nil
	}
	if workspace != DefaultWorkspace {
		w.Workspace = workspace
	}
	return w
}

func (w *Whereabouts) with(name, value string) *Whereabouts {
	if w != nil {
		w.Settings[name] = value
	}
	return w
}

func (w *Whereabouts) lacking(names ...string) *Whereabouts {
	if w != nil {
		w.Missing = append(w.Missing, names...)
	}
	return w
}
