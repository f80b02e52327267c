package chaos

import (
	"net/http/httptest"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/s3store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

func TestTheS3StandInPassesWhatTheOtherServersPass(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		server := httptest.NewServer(newS3Server())
		t.Cleanup(server.Close)
		client, _ := (&awslab.Account{URL: server.URL}).Clients(server.Client())
		opened, err := s3store.New(client, "bucket", "prefix", nil)
		must(t, err)
		return opened
	})
}
