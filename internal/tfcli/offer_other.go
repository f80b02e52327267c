//go:build !unix

package tfcli

import "os"

func offer(path string, data []byte) (withdraw func(), err error) {
	return func() {}, os.WriteFile(path, data, 0o600)
}
