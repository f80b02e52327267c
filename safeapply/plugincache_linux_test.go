package safeapply_test

import (
	"archive/zip"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// packedMirror returns a CLI configuration whose provider has to be unpacked, as one from a registry has.
func packedMirror(t *testing.T) string {
	unpacked, mirror := testlab.Tool(t, "local-provider"), t.TempDir()
	platforms, _ := filepath.Glob(filepath.Join(unpacked, "*/hashicorp/local/*/*"))
	parts := strings.Split(strings.TrimPrefix(platforms[0], unpacked+"/"), "/")
	dir := filepath.Join(mirror, filepath.Join(parts[:3]...))
	must(t, os.MkdirAll(dir, 0o700))
	file, err := os.Create(filepath.Join(dir, fmt.Sprintf("terraform-provider-local_%s_%s.zip", parts[3], parts[4])))
	must(t, err)
	archive, config := zip.NewWriter(file), filepath.Join(mirror, "rc")
	// Under the race detector, compressing a provider takes a minute.
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.NoCompression) })
	must(t, errors.Join(archive.AddFS(os.DirFS(platforms[0])), archive.Close(), file.Close(),
		os.WriteFile(config, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror), 0o600)))
	return config
}

func TestAProviderInUseInASharedCacheIsLeftAloneOrNamed(t *testing.T) {
	testlab.Slow(t, "it packs and unpacks a provider")
	s := newSite(t)
	busy, opts := s.blockedCheckout()
	opts.Env = map[string]string{"TF_CLI_CONFIG_FILE": packedMirror(t), "TF_PLUGIN_CACHE_DIR": t.TempDir()}
	run := busy.start(opts)
	busy.awaitBlockedProvider()

	provider, _ := testlab.Mirrored(t, "local")
	if _, err := s.localCheckout(provider + testlab.Blocking("file")).start(opts).wait(); err != nil {
		wantText(t, err.Error(), "do not share TF_PLUGIN_CACHE_DIR")
		t.Log(err)
	}
	busy.Read("pipe")
	_, err := run.wait()
	must(t, err)
}
