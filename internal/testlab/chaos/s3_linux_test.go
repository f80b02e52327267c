package chaos

import (
	"bytes"
	"crypto/md5"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// An s3Server is as much of S3 as Terraform and tfsafe use, since moto would take more CPU time than both.
// Every bucket exists and is versioned, and a listing has one page.
type s3Server struct {
	mu sync.Mutex
	// versions are by BUCKET/KEY, oldest first. A version's ID is its index.
	versions map[string][]s3Version
}

type s3Version struct {
	data     []byte
	metadata http.Header
	modified time.Time
	deleted  bool
}

func (v s3Version) etag() string { return fmt.Sprintf(`"%x"`, md5.Sum(v.data)) }

func newS3Server() *s3Server { return &s3Server{versions: map[string][]s3Version{}} }

func (s *s3Server) put(path string, data []byte, metadata http.Header) s3Version {
	v := s3Version{data: data, metadata: metadata, modified: time.Now().UTC().Truncate(time.Second)}
	s.versions[path] = append(s.versions[path], v)
	return v
}

func (s *s3Server) latest(path string) s3Version {
	if versions := s.versions[path]; len(versions) > 0 {
		return versions[len(versions)-1]
	}
	return s3Version{deleted: true}
}

func s3Error(w http.ResponseWriter, status int, code string) {
	http.Error(w, "<Error><Code>"+code+"</Code><Message>"+code+"</Message></Error>", status)
}

func (s *s3Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := strings.TrimPrefix(r.URL.Path, "/")
	bucket, key, _ := strings.Cut(path, "/")
	v, match := s.latest(path), r.Header.Get("If-Match")
	if id, err := strconv.Atoi(r.URL.Query().Get("versionId")); err == nil && id < len(s.versions[path]) {
		v = s.versions[path][id]
	}
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case key == "" && (r.URL.Query().Has("list-type") || r.URL.Query().Has("versions")):
		s.list(w, r, bucket)
	case key == "" || r.Method == http.MethodPost:
		s3Error(w, http.StatusNotImplemented, "NotImplemented")
	case v.deleted && (reads || match != ""):
		s3Error(w, http.StatusNotFound, "NoSuchKey")
	case match != "" && match != v.etag(), r.Header.Get("If-None-Match") == "*" && !v.deleted:
		s3Error(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case reads:
		maps.Copy(w.Header(), v.metadata)
		w.Header().Set("ETag", v.etag())
		http.ServeContent(w, r, "object.json", v.modified, bytes.NewReader(v.data))
	case r.Method == http.MethodDelete:
		s.versions[path] = append(s.versions[path], s3Version{deleted: true})
		w.WriteHeader(http.StatusNoContent)
	default:
		data, _ := io.ReadAll(r.Body) // the link has read it once
		metadata := r.Header.Clone()
		maps.DeleteFunc(metadata, func(name string, _ []string) bool { return !strings.HasPrefix(name, "X-Amz-Meta-") })
		w.Header().Set("ETag", s.put(path, data, metadata).etag())
	}
}

type s3Entry struct {
	Key, ETag    string
	VersionID    int `xml:"VersionId"`
	LastModified time.Time
	Size         int
}

func (s *s3Server) list(w http.ResponseWriter, r *http.Request, bucket string) {
	var listing struct {
		XMLName           xml.Name `xml:"ListBucketResult"`
		Name              string
		IsTruncated       bool
		Contents, Version []s3Entry
	}
	listing.Name = bucket
	query := r.URL.Query()
	for _, path := range slices.Sorted(maps.Keys(s.versions)) {
		rest, found := strings.CutPrefix(path, bucket+"/"+query.Get("prefix"))
		if !found || query.Has("delimiter") && strings.Contains(rest, query.Get("delimiter")) {
			continue
		}
		for id, v := range slices.Backward(s.versions[path]) {
			entry := s3Entry{query.Get("prefix") + rest, v.etag(), id, v.modified, len(v.data)}
			switch {
			case v.deleted:
			case query.Has("versions"):
				listing.Version = append(listing.Version, entry)
			case id == len(s.versions[path])-1:
				listing.Contents = append(listing.Contents, entry)
			}
		}
	}
	_ = xml.NewEncoder(w).Encode(listing) // the client may be gone
}
