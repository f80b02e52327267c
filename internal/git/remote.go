package git

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	remoteURL = lazy.MustCompile(`(?i)^url\s*=\s*"?([^"]+)`)
	// server matches "scheme://user:password@host:port", and "user@host:" as scp writes it.
	server = lazy.MustCompile(`^([a-z0-9+.-]+::)?([a-z0-9+.-]+://(.*@)?[^/]*|[^/]*:)`)
)

// remotesIn returns a digest for each remote in a repository's config file. A fork's
// clone often has its upstream as a second remote, so all of them count.
func remotesIn(config string) []string {
	var digests []string
	inRemote := false
	for line := range strings.Lines(config) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inRemote = strings.HasPrefix(line, "[remote ")
		}
		match := remoteURL().FindStringSubmatch(line)
		if !inRemote || match == nil {
			continue
		}
		if name := repositoryName(match[1]); name != "" {
			sum := sha256.Sum256([]byte(name))
			digests = append(digests, hex.EncodeToString(sum[:8]))
		}
	}
	slices.Sort(digests)
	return slices.Compact(digests)
}

// repositoryName returns "owner/name". The rest of a URL may hold a credential, and
// differs between ssh and https, between aliases of a host, and between mirrors.
func repositoryName(url string) string {
	path := server().ReplaceAllString(strings.ToLower(strings.ReplaceAll(url, `\`, "/")), "")
	path, _, _ = strings.Cut(path, "?")
	segments := slices.DeleteFunc(strings.Split(path, "/"), func(segment string) bool {
		// Azure DevOps has _git in its https URLs, and not in those for ssh.
		return segment == "" || segment == ".git" || segment == "_git"
	})
	return strings.TrimSuffix(strings.Join(segments[max(0, len(segments)-2):], "/"), ".git")
}
