# build and test need only Go. docs/contributing.md says what the others need.

GO ?= go
# Extra flags for test and e2e, such as -race or -run=Keys.
TESTFLAGS ?=
# Flags for the benchmark; BENCHFLAGS=-h lists them.
BENCHFLAGS ?=
# Flags for the fault runs; FAULTFLAGS=-h lists them.
FAULTFLAGS ?=
# Flags for overload and soak; OVERLOADFLAGS=-h lists them.
OVERLOADFLAGS ?=
# Flags for outage; OUTAGEFLAGS=-h lists them.
OUTAGEFLAGS ?=
# Flags for transactions; TRANSACTIONFLAGS=-h lists them.
TRANSACTIONFLAGS ?=
# How long fuzz runs each target.
FUZZTIME ?= 3m
# What vet, lint and e2e cover, written from the root: ./handlers/... ./e2e/harness
# test and fuzz use only the ones in the root module.
PACKAGES ?= ./... ./e2e/... ./bench/...

# Where build and release put the binary.
BINARY ?= bin/gateway
# What dist builds for.
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

VERSION := $(shell sed -n 's/^const version = "\(.*\)"/\1/p' cmd/gateway/version.go)
# These tags leave out code of gRPC and validator that calls methods by name. With that code, the linker
# must keep every exported method of every type, and the binary grows by 10 MB. e2e/harness and .ci/run read this line.
BUILD_TAGS := grpcnotrace,validator_novalidatefn
# Every target uses them, so that no package is compiled twice.
override GOFLAGS := $(shell $(GO) env GOFLAGS) -tags=$(BUILD_TAGS)
export GOFLAGS

GOLANGCI_LINT_VERSION := v2.12.2
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mqgateway
GOLANGCI_LINT := $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# e2e and bench are modules of their own, so their packages are named from inside them.
packages_in = $(patsubst ./$(1)%,.%,$(filter ./$(1) ./$(1)/%,$(PACKAGES)))
root_packages = $(filter-out ./e2e ./e2e/% ./bench ./bench/%,$(PACKAGES))
in_module = $(if $(2),cd $(1) && $(3) $(2))
define in_each_module
$(call in_module,.,$(root_packages),$(1))
$(call in_module,e2e,$(call packages_in,e2e),$(1))
$(call in_module,bench,$(call packages_in,bench),$(1))
endef

# Without cgo, as releases are built, these share one set of compiled packages.
vet lint e2e e2e-all bench faults outage transactions overload soak: export CGO_ENABLED := 0

.PHONY: build release dist test fuzz vet lint e2e e2e-all bench faults outage transactions overload soak

# -buildvcs keeps the commit in the binary, whatever GOFLAGS says.
build:
	CGO_ENABLED=0 $(GO) build -buildvcs=auto -trimpath -o $(BINARY) ./cmd/gateway

# The binary of the archives and the container image: build, without debug information.
release:
	CGO_ENABLED=0 $(GO) build -buildvcs=auto -trimpath -ldflags='-s -w' -o $(BINARY) ./cmd/gateway

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=gateway_$(VERSION)_$$platform; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(MAKE) release BINARY=dist/$$name/gateway; \
		cp -R README.md openapi.yaml deploy docs examples dist/$$name; \
		COPYFILE_DISABLE=1 tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

test:
	$(GO) test $(TESTFLAGS) $(root_packages)

# go test fuzzes only one target at a time.
fuzz:
	@set -e; packages=$$($(GO) list $(root_packages)); for package in $$packages; do \
		listed=$$($(GO) test -list '^Fuzz' $$package); \
		for target in $$(echo "$$listed" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $(TESTFLAGS) $$package; \
		done; \
	done

vet:
	$(call in_each_module,$(GO) vet)

# The linter caches findings by content, but with absolute paths. In a cache that
# checkouts share, it would look for nolint comments in another checkout's files.
lint: export GOLANGCI_LINT_CACHE := $(CACHE)/lint$(CURDIR)
lint: $(GOLANGCI_LINT)
	$(call in_each_module,"$(GOLANGCI_LINT)" run --config "$(CURDIR)/.golangci.yml")

# -count=1: the test cache cannot see that the gateway's source changed.
# -p=1: the other languages' compilers would stall the tests that have deadlines.
e2e:
	$(call in_module,e2e,$(call packages_in,e2e),$(GO) test -count=1 -p=1 -timeout=30m -v $(TESTFLAGS))
	$(call in_module,bench,$(call packages_in,bench),$(GO) test $(TESTFLAGS))

# e2e, with the tests that CI has no time for.
e2e-all:
	$(MAKE) e2e TESTFLAGS='-tags=$(BUILD_TAGS),slow $(TESTFLAGS)'

bench:
	cd bench && $(GO) run . $(BENCHFLAGS)

faults:
	cd e2e && $(GO) run ./faults $(FAULTFLAGS)

outage:
	cd e2e && $(GO) run ./outage $(OUTAGEFLAGS)

transactions:
	cd e2e && $(GO) run ./transactions $(TRANSACTIONFLAGS)

overload:
	cd e2e && $(GO) run ./overload $(OVERLOADFLAGS)

soak:
	cd e2e && $(GO) run ./overload -soak 15m $(OVERLOADFLAGS)

$(GOLANGCI_LINT):
	GOBIN="$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
