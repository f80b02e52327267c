package testlab

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// An Instance is an EC2 instance in [Moto].
type Instance struct {
	ID      string `xml:"instancesSet>item>instanceId"`
	Account string `xml:"ownerId"`
	Region  string

	t    testing.TB
	moto string
}

// RunInstance starts an instance.
func RunInstance(t testing.TB, moto, region string) *Instance {
	t.Helper()
	i := &Instance{Region: region, t: t, moto: moto}
	i.call("Action=RunInstances&ImageId=ami-12c6146b&MinCount=1&MaxCount=1", i)
	return i
}

// Stop stops the instance at once.
func (i *Instance) Stop() { i.call("Action=StopInstances&InstanceId.1="+i.ID, &struct{}{}) }

// Terminate terminates the instance at once.
func (i *Instance) Terminate() { i.call("Action=TerminateInstances&InstanceId.1="+i.ID, &struct{}{}) }

func (i *Instance) call(form string, answer any) {
	i.t.Helper()
	req, err := http.NewRequestWithContext(i.t.Context(), http.MethodPost, i.moto, strings.NewReader(form+"&Version=2016-11-15"))
	if err != nil {
		i.t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Moto takes the service and the region from here, and checks no signature.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20300101/"+i.Region+"/ec2/aws4_request, SignedHeaders=host, Signature=0")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		i.t.Fatal(err)
	}
	defer resp.Body.Close()
	if err := xml.NewDecoder(resp.Body).Decode(answer); err != nil || resp.StatusCode != http.StatusOK {
		i.t.Fatalf("%s: %s, %v", form, resp.Status, err)
	}
}

// Env starts a loopback stand-in for the instance's metadata service, and returns the
// environment of a program that runs on it. The service requires IMDSv2.
func (i *Instance) Env() map[string]string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const ttl = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
		switch {
		case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
			w.Header().Set(ttl, r.Header.Get(ttl))
			fmt.Fprint(w, "token")
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != "token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/latest/dynamic/instance-identity/document":
			fmt.Fprintf(w, `{"instanceId":%q,"region":%q,"accountId":%q}`, i.ID, i.Region, i.Account)
		default:
			http.NotFound(w, r)
		}
	}))
	i.t.Cleanup(server.Close)
	return map[string]string{"AWS_EC2_METADATA_DISABLED": "false", "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.URL}
}
