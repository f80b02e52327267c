package chaos

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A dynamoServer is a lock table, with the calls and conditions that Terraform and tfsafe use. Any other fails the test.
type dynamoServer struct {
	t     *testing.T
	mu    sync.Mutex
	items map[string]dynamoItem
}

type dynamoItem map[string]struct{ S string }

type dynamoRequest struct {
	Item, Key, ExpressionAttributeValues dynamoItem
	ConditionExpression                  string
}

func (r dynamoRequest) lockID() string { return r.Item["LockID"].S + r.Key["LockID"].S }

func dynamoCall(r *http.Request) string {
	_, call, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	return call
}

func dynamoReply(w http.ResponseWriter, status int, reply any) {
	body, _ := json.Marshal(reply) // it holds only strings
	w.Header().Set("X-Amz-Crc32", strconv.FormatUint(uint64(crc32.ChecksumIEEE(body)), 10))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may be gone
}

func dynamoError(w http.ResponseWriter, code string) {
	dynamoReply(w, http.StatusBadRequest, map[string]string{"__type": "com.amazonaws.dynamodb.v20120810#" + code, "message": code})
}

func (d *dynamoServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request dynamoRequest
	err := json.NewDecoder(r.Body).Decode(&request)
	d.mu.Lock()
	defer d.mu.Unlock()
	reply := map[string]dynamoItem{}
	switch item, call := d.items[request.lockID()], dynamoCall(r); {
	case !d.meets(item, request):
		dynamoError(w, "ConditionalCheckFailedException")
		return
	case call == "GetItem" && item != nil:
		reply["Item"] = item
	case call == "PutItem":
		d.items[request.lockID()] = request.Item
	case call == "DeleteItem":
		delete(d.items, request.lockID())
	case call != "GetItem" || err != nil:
		d.t.Errorf("DynamoDB's stand-in cannot answer %s: %v", call, err)
	}
	dynamoReply(w, http.StatusOK, reply)
}

func (d *dynamoServer) meets(item dynamoItem, request dynamoRequest) bool {
	var name, value string
	switch condition := request.ConditionExpression; condition {
	case "":
		return true
	case "attribute_not_exists(LockID)":
		return item == nil
	default:
		if _, err := fmt.Sscanf(condition, "%s = %s", &name, &value); err != nil {
			d.t.Errorf("DynamoDB's stand-in cannot judge %q", condition)
		}
	}
	return item != nil && item[name] == request.ExpressionAttributeValues[value]
}

func (d *dynamoServer) remove(lockID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.items, lockID)
}
