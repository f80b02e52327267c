package chaos

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

const (
	stateBucket      = "states"
	stateKey         = "chaos.tfstate"
	storeBucket      = "records"
	defaultWorkspace = "default"
)

func statePath(workspace string) string {
	if workspace == defaultWorkspace {
		return stateBucket + "/" + stateKey
	}
	return stateBucket + "/env:/" + workspace + "/" + stateKey
}

// startServers puts the schedule's backend and store behind their links, and returns the variables that lead to them.
func (w *world) startServers() []string {
	w.store = &link{t: w.t, note: w.note}
	// Terraform sets no deadline on its requests, so only a reset ends its wait.
	w.backend = &backend{link: &link{t: w.t, resetAfter: 10 * time.Second, note: w.note}, cloud: w.cloud, isAlive: w.isAlive}
	env, workspace := w.startAWS(), w.schedule.workspace()
	seeded := versions{{writer: seedPlan, workspace: workspace, entries: entriesOf(seededState())}}
	switch w.schedule.Backend {
	case pg:
		w.backend.database = w.postgres.borrow(w.t)
		w.backend.database.keepVersions(workspace, seededState())
		env = append(env, "PG_CONN_STR="+w.postgresURL(w.backend.link, w.backend.database))
	case httpServer:
		env = append(env, w.startHTTPBackend()...)
		fallthrough
	default:
		w.backend.written = seeded
	}
	switch w.schedule.Store {
	case directoryStore:
		env = append(env, "TFSAFE_STORE="+filepath.Join(w.dir, "store"))
	case s3Store:
		env = append(env, "TFSAFE_STORE=s3://"+storeBucket+"/tfsafe")
	case postgresStore:
		env = append(env, "TFSAFE_STORE="+w.postgresURL(w.store, w.postgres.borrow(w.t)))
	}
	return env
}

// startAWS serves every schedule, so that no AWS client is left without an endpoint.
func (w *world) startAWS() []string {
	s3, dynamo, path := newS3Server(), &dynamoServer{t: w.t, items: map[string]dynamoItem{}}, statePath(w.schedule.workspace())
	s3.put(path, []byte(seededState()), nil)
	w.backend.removeDigest = func() { dynamo.remove(path + "-md5") }
	address := w.serveHTTP(http.HandlerFunc(func(client http.ResponseWriter, r *http.Request) {
		if dynamoCall(r) != "" {
			dynamo.ServeHTTP(client, r)
		} else {
			s3.ServeHTTP(client, r)
		}
	}), w.backend.sawAWS)
	return []string{"AWS_ENDPOINT_URL=" + address, "AWS_ENDPOINT_URL_S3=" + address, "AWS_ENDPOINT_URL_DYNAMODB=" + address, "AWS_ENDPOINT_URL_EC2=" + w.ec2}
}

func (w *world) startHTTPBackend() []string {
	server := testlab.HTTPBackend(w.t)
	server.SetState([]byte(seededState()))
	target, err := url.Parse(server.URL())
	must(w.t, err)
	address := w.serveHTTP(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host}), w.backend.sawHTTP) + "/state"
	return []string{"TF_HTTP_ADDRESS=" + address, "TF_HTTP_LOCK_ADDRESS=" + address, "TF_HTTP_UNLOCK_ADDRESS=" + address, "TF_HTTP_PASSWORD=unused-password"}
}

func (w *world) postgresURL(l *link, d *database) string {
	return "postgres://" + w.servePostgres(l) + "/" + d.name + "?sslmode=disable"
}
