package statelock

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// ReadState implements [StateReader]. Terraform too takes 204 and 404 to mean that there is no state.
func (h *httpInspector) ReadState(ctx context.Context) ([]byte, error) {
	resp, err := h.request(ctx, http.MethodGet, h.backend.Setting("address", "TF_HTTP_ADDRESS"), nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return io.ReadAll(resp.Body)
	case http.StatusNoContent, http.StatusNotFound:
		return nil, nil
	}
	return nil, fmt.Errorf("the state's address answered HTTP %d", resp.StatusCode)
}
