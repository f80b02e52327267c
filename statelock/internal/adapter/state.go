package adapter

import (
	"fmt"
	"io"

	"github.com/tfsafe/tfsafe/internal/httpapi"
)

// ReadState reads and closes a state's download, and returns what [statelock.StateReader] promises.
func ReadState(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	data, err := io.ReadAll(body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("downloading the state: %w", httpapi.WithoutURL(err))
	case len(data) == 0:
		return nil, nil
	}
	return data, nil
}
