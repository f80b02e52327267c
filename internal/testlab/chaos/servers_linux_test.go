package chaos

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
)

const stateKey = "chaos.tfstate"

func uniqueName() string { return "chaos" + strings.ToLower(rand.Text()) }

// newBucket returns an empty bucket, and the address of its server behind l.
func (w *world) newBucket(l *link, versioned bool, succeeded func(exchange)) (account *awslab.Account, bucket, address string) {
	account = w.accounts[int(w.buckets.Add(1))%len(w.accounts)]
	bucket = uniqueName()
	_, err := account.S3.CreateBucket(w.t.Context(), &s3.CreateBucketInput{Bucket: &bucket})
	must(w.t, err)
	if versioned {
		_, err = account.S3.PutBucketVersioning(w.t.Context(), &s3.PutBucketVersioningInput{
			Bucket: &bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
		})
		must(w.t, err)
	}
	return account, bucket, l.serveHTTP(account.URL, succeeded)
}

// startBackend puts the schedule's backend behind a link.
func (w *world) startBackend() *backend {
	// Terraform sets no deadline on its requests, so only a reset ends its wait.
	l := &link{t: w.t, resetAfter: 10 * time.Second, note: w.note}
	b := &backend{link: l, isAlive: w.isAlive}
	switch w.schedule.Backend {
	case httpServer:
		server := testlab.HTTPBackend(w.t)
		b.block = strings.ReplaceAll(server.Block(), server.URL(), l.serveHTTP(server.URL(), b.sawHTTP)+"/state")
	case s3LockFile, dynamoDB:
		locking := map[backendKind]string{s3LockFile: "use_lockfile = true", dynamoDB: fmt.Sprintf("dynamodb_table = %q", awslab.Table)}
		account, bucket, address := w.newBucket(l, true, b.sawAWS)
		b.setDigest = func(digest string) { account.SetDigest(w.t, bucket+"/"+stateKey, digest) }
		b.block = testlab.S3Block(address, bucket, stateKey, locking[w.schedule.Backend])
	case pg:
		// Advisory locks are shared by all of a database's schemas.
		database := uniqueName()
		w.sql(w.t, "postgres", "CREATE DATABASE "+database+" TEMPLATE "+stateTemplate)
		w.t.Cleanup(func() { w.sql(w.t, "postgres", "DROP DATABASE "+database+" WITH (FORCE)") })
		address := l.servePostgres(w.postgres.Host, b.sawPostgres)
		b.block = fmt.Sprintf("terraform {\n  backend \"pg\" {\n    conn_str = \"postgres://%s/%s?sslmode=disable\"\n  }\n}\n", address, database)
		b.readVersions = func() []stateVersion { return w.sql(w.t, database, "SELECT writer, data FROM versions ORDER BY id") }
	}
	return b
}

// stateTemplate is a database with the pg backend's table, which keeps each version of the state.
const stateTemplate = "states"

const keepVersions = `
CREATE TABLE versions (id serial, writer text DEFAULT session_user, data text);
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.versions (data) VALUES (NEW.data); RETURN NEW; END';
CREATE SCHEMA terraform_remote_state;
CREATE TABLE terraform_remote_state.states (id bigserial PRIMARY KEY, name text UNIQUE, data text);
CREATE TRIGGER keep AFTER INSERT OR UPDATE ON terraform_remote_state.states FOR EACH ROW EXECUTE FUNCTION keep()`

// startStore puts the schedule's store behind a link, and returns the variables that lead to it.
func (w *world) startStore() (*link, []string) {
	l := &link{t: w.t, note: w.note}
	switch w.schedule.Store {
	case s3Store:
		_, bucket, address := w.newBucket(l, false, func(exchange) {})
		return l, []string{"TFSAFE_STORE=s3://" + bucket + "/tfsafe", "AWS_ENDPOINT_URL_S3=" + address}
	case postgresStore:
		address := l.servePostgres(w.postgres.Host, func(string, []byte) {})
		return l, []string{"TFSAFE_STORE=postgres://" + address + "/postgres?sslmode=disable&schema=" + uniqueName()}
	}
	return l, []string{"TFSAFE_STORE=" + filepath.Join(w.dir, "store")}
}
