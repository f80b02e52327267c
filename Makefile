# docs/testing.md explains the tiers.

# The binary under test: terraform, terraform-1.9, terraform-1.5 or tofu.
BINARY ?= terraform
# The packages that wait longest start first, so that the others fill their waits.
PACKAGES ?= ./safeapply ./recovery ./examples/aws-verifier ./...
QUICK_TOOLS = local-provider
FULL_TOOLS = $(QUICK_TOOLS) tofu moto_server minio postgres consul etcd kube-apiserver azurite-blob aws-provider random-provider time-provider lab-provider actionlint terragrunt terraform-1.9 fake-gcs-server

# The packages whose tests run the binary, and those of them that test the product itself.
BINARY_PACKAGES = $(sort $(dir $(shell grep -rlwE --include='*_test.go' 'testlab\.(Binary|NewStack|PutBinaryOnPath)' .)))
PRODUCT_PACKAGES = $(filter-out ./examples/% ./internal/testlab/bench/ ./internal/testlab/chaos/,$(BINARY_PACKAGES))

export CHECKPOINT_DISABLE = 1
export TFSAFE_TEST_BINARY = $(BINARY)
# Otherwise every process that a test starts from its own binary lingers for a second.
export GORACE = atexit_sleep_ms=0

.PHONY: demo tools test test-full test-others lint bench chaos

# $(call install,TOOLS). A tool that cannot be installed skips its tests. Under CI it fails.
install = scripts/tool $(BINARY) >/dev/null && for tool in $(1); do scripts/tool $$tool >/dev/null || [ -z "$$CI" ] || exit; done

# $(call go-test,FLAGS) lists such skips at the end. Tests mostly wait, so more run at once than there are cores.
# They start thousands of short Go processes, Terraform above all, and GOGC spares each most of its collections.
go-test = go mod download && skips=$$(mktemp) && { \
	GOGC=400 TFSAFE_TEST_SKIPS=$$skips go test $(1) -vet=off -count=1 -p 3 -parallel 6 -timeout 30m $(TESTFLAGS) $(PACKAGES); \
	status=$$?; sort -u "$$skips"; rm "$$skips"; exit $$status; }

demo:
	@binary=$$(scripts/tool $(BINARY)) && TF_CLI_CONFIG_FILE= go run ./examples/quickstart -binary "$$binary"

tools:
	@$(call install,$(FULL_TOOLS))

test:
	@$(call install,$(QUICK_TOOLS))
	@$(call go-test,-short)

# The race detector makes a property test ten times as slow, and `make test` runs them in full.
test-full: tools
	@export RAPID_CHECKS=20; $(call go-test,-race)

test-others:
	@$(MAKE) --no-print-directory repeat BINARY=tofu PACKAGES='$(BINARY_PACKAGES)'
	@$(MAKE) --no-print-directory repeat BINARY=terraform-1.9 PACKAGES='$(PRODUCT_PACKAGES)' SHORT=-short
	@$(MAKE) --no-print-directory repeat BINARY=terraform-1.5 PACKAGES='$(PRODUCT_PACKAGES)' SHORT=-short

.PHONY: repeat
repeat: tools
	@echo "== $(BINARY)"
	@export TFSAFE_TEST_REPEAT=1; $(call go-test,$(SHORT))

# golangci-lint includes go vet for this system.
lint:
	"$$(scripts/tool golangci-lint)" run --timeout 20m ./...
	go run -exec 'env GOOS=darwin' scripts/vet.go ./...
	go run -exec 'env GOOS=windows' scripts/vet.go ./...

bench:
	@go mod download
	@for tool in $(BINARY) moto_server postgres terragrunt random-provider time-provider aws-provider; do scripts/tool $$tool >/dev/null || exit; done
	go test -p 1 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 2h ./internal/testlab/bench ./recovery

# docs/campaign.md explains these. Schedules mostly wait, so many run at once.
SCHEDULES ?= 100
FIRST_SEED ?= 1
AT_ONCE ?= 16
chaos:
	@for tool in terraform tofu lab-provider postgres; do scripts/tool $$tool >/dev/null || exit; done
	go test -count=1 -timeout 0 -parallel $(AT_ONCE) -v -run '^TestCampaign$$' ./internal/testlab/chaos \
		-schedules $(SCHEDULES) -first-seed $(FIRST_SEED) -results '$(abspath $(RESULTS))' -batch-time $(or $(BATCH_TIME),0)

# Archives for every system, and their checksums. Without VERSION, git names the release.
.PHONY: dist
dist:
	go run ./scripts/dist
