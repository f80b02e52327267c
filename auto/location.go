package auto

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tfsafe/tfsafe/internal/settings"
)

// notAPath matches a URL, or PostgreSQL's other syntax. One letter before a colon is a Windows drive.
var notAPath = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+:|://|(^|\s)(host|dbname|password)\s*=`)

// anchor makes a store's relative path start from dir.
func anchor(location, dir string) (string, error) {
	switch {
	case location != strings.TrimSpace(location):
		return "", settings.Complaint("has a space at one end; remove it")
	case strings.HasPrefix(location, "$"):
		return "", settings.Complaint("cannot hold a variable; write the location out, or start it with ~/")
	case location == "", notAPath.MatchString(location), filepath.IsAbs(location), strings.HasPrefix(location, "~"):
		return location, nil
	}
	return filepath.Join(dir, location), nil
}

// expandHome expands a leading ~, as a shell would. A literal ~ would name a store that nobody else finds.
func expandHome(location string, getenv func(string) string) (string, error) {
	if !strings.HasPrefix(location, "~") {
		return location, nil
	}
	first, rest, _ := strings.Cut(filepath.ToSlash(location), "/")
	home := cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
	if first != "~" || home == "" {
		return "", errors.New("cannot tell whose home directory ~ stands for; write the whole path")
	}
	return filepath.Join(home, rest), nil
}
