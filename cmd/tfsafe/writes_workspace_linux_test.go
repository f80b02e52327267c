package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/backendlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	blueState = "env:/blue/terraform.tfstate"
	blueLock  = blueState + ".tflock"
)

// A workspaceBucket has the workspace blue, which the http backend cannot have.
type workspaceBucket struct {
	backendlab.Server
	t         *testing.T
	proxy     string
	intercept atomic.Pointer[httpbackend.Interceptor]
	writes    atomic.Int32
}

var terraformsAgent = regexp.MustCompile(`Terraform/|OpenTofu/`)

// onABucket moves the project to the workspace blue, applies it there, and selects the default one again.
func onABucket(p *project) (stateServer, safeapply.Options) {
	b := &workspaceBucket{Server: backendlab.S3(p.t), t: p.t}
	target, err := url.Parse(b.URL)
	if err != nil {
		p.t.Fatal(err)
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.notice(r)
		forward.ServeHTTP(w, r)
	}))
	p.t.Cleanup(proxy.Close)
	b.proxy = proxy.URL
	p.Write("main.tf", strings.Replace(p.Read("main.tf"), p.backend.Block(), b.block(), 1))
	p.Init().Terraform("workspace", "new", "blue")
	p.Terraform("apply", "-auto-approve")
	p.Terraform("workspace", "select", "default")
	return b, safeapply.Options{
		Backend: statelock.S3, Workspace: "blue",
		BackendConfig: map[string]string{
			"bucket": backendlab.Bucket, "key": "terraform.tfstate", "region": "us-east-1",
			"use_lockfile": "true", "use_path_style": "true", "endpoints": `{ s3 = "` + b.proxy + `" }`,
		},
	}
}

// Terraform unlocks a workspace before it deletes it. So its last read under the lock stands for its write.
func (b *workspaceBucket) notice(r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, blueState) || !terraformsAgent.MatchString(r.UserAgent()) {
		return
	}
	if r.Method == http.MethodPut || r.Method == http.MethodDelete {
		b.writes.Add(1)
	}
	if intercept := b.intercept.Load(); intercept != nil && r.Method == http.MethodGet && b.LockID() != "" {
		(*intercept)(http.MethodPost, nil)
	}
}

func (b *workspaceBucket) block() string {
	return testlab.S3Block(b.proxy, backendlab.Bucket, "terraform.tfstate", "use_lockfile = true")
}

func (b *workspaceBucket) Intercept(f httpbackend.Interceptor) { b.intercept.Store(&f) }

func (b *workspaceBucket) written() int { return int(b.writes.Load()) }

func (b *workspaceBucket) SetLock(record []byte) {
	if err := b.Objects.Put(b.t.Context(), blueLock, record); err != nil {
		b.t.Fatal(err)
	}
}

func (b *workspaceBucket) LockID() string {
	var lock struct{ ID string }
	record, _ := b.Objects.Get(b.t.Context(), blueLock) // no record, no ID
	_ = json.Unmarshal(record, &lock)
	return lock.ID
}
