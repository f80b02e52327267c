package statelock_test

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/statelock"
)

const holderRecord = `{"ID":"3f2a9c1e-77b0-4d5e-8a16-0c9d4e2b7f31","Operation":"OperationTypeApply","Info":"","Who":"ci@runner-7",` +
	`"Version":"1.9.8","Created":"2026-03-04T05:06:07.123456789Z","Path":"acme-states/prod/network.tfstate"}`

func TestParseLock(t *testing.T) {
	if lock, err := statelock.ParseLock([]byte(holderRecord)); err != nil || *lock != holder {
		t.Errorf("got %+v, %v", lock, err)
	}
	for _, record := range []string{"", "null", "{}", `{"ID":7}`, "<html>" + secret, holderRecord + strings.Repeat(" ", 1<<20)} {
		if lock, err := statelock.ParseLock([]byte(record)); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%.20q: got %+v, %v", record, lock, err)
		}
	}
}
