# Each goal installs what it needs (packaging/deps.sh). Those that use BPF run under sudo unless you are root.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT := $(TARGET)/programs
ARCH := $(shell uname -m)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo -E env "PATH=$(PATH):/usr/sbin:/sbin")
# Cargo builds as you, and runs only the finished tests as root.
RUNNER := --config 'target."cfg(all())".runner = ["sudo", "-E", "env", "PATH=$(PATH):/usr/sbin:/sbin"]'
CARGO_AS_ROOT := cargo $(if $(SUDO),$(RUNNER))
CLANG ?= clang
C_FLAGS := -O2 -g -Wall -Werror
BPF_FLAGS := -target bpf $(C_FLAGS) -Ibpf -idirafter /usr/include/$(ARCH)-linux-gnu \
	-D__TARGET_ARCH_$(subst aarch64,arm64,$(subst x86_64,x86,$(ARCH)))

.PHONY: gpu-ebpf-bridge deps examples fixtures demo test test-programs test-stalls test-torchrun test-probe test-sched-ext bench soak lint generated picture clean
.DELETE_ON_ERROR:

gpu-ebpf-bridge: deps
	cargo build --release --locked
	install $(TARGET)/release/gpu-ebpf-bridge $(TARGET)/release/gpu-stalls .

deps:
	@packaging/deps.sh build

# DEMO_BINARY=path shows a bridge that is built already, and the gpu-stalls beside it.
demo:
	@packaging/deps.sh build examples
	$(if $(DEMO_BINARY),,cargo build --locked --profile demo)
	@$(MAKE) -s examples $(BUILT)/consumer $(BUILT)/gadget.bpf.o
	@$(SUDO) bpf/examples/demo.sh $(or $(DEMO_BINARY),$(TARGET)/demo/gpu-ebpf-bridge) $(BUILT)

SUMMARY := tests/tools/report-skipped.sh
test: test-programs
	$(SUMMARY) $(CARGO_AS_ROOT) test --locked --no-fail-fast

test-programs:
	@packaging/deps.sh build examples test
	cargo test --locked --no-run
	@$(MAKE) -s fixtures

# These need the CPUs to themselves.
test-stalls:
	@packaging/deps.sh build examples test monitoring
	@$(MAKE) -s fixtures
	$(CARGO_AS_ROOT) test --locked --test black_box stall_causes:: -- --ignored --test-threads=1

# TORCHRUN=path names PyTorch's launcher, if it is not on the PATH.
test-torchrun: test-programs
	$(CARGO_AS_ROOT) test --locked --test black_box torchrun:: -- --ignored --test-threads=1

# The probe is a note in the binary, which a linker or strip could drop.
test-system: test-probe
test-probe: packages
	for binary in $(TARGET)/*-unknown-linux-gnu/release/gpu-ebpf-bridge; do \
		readelf --notes $$binary | grep -A1 'Provider: gpu_ebpf_bridge$$' | grep 'Name: event$$' || exit; done

# Not part of test-system: it needs a kernel that Debian has only among its backports.
test-sched-ext: portable-binary
	@packaging/deps.sh examples test system
	@$(MAKE) -s fixtures $(BUILT)/starved-job
	$(SUDO) tests/system/run.sh sched-ext

# PEER=path measures another binary in the same run, and PARTS=NAME,... only those parts.
# They measure the packages' binaries. `cargo bench` would build every optimized crate again, for the harness.
PORTABLE := $(TARGET)/$(ARCH)-unknown-linux-gnu/release
bench soak: portable-binary
	@packaging/deps.sh build examples test
	@$(MAKE) -s fixtures
	BRIDGE_BINARY=$(PORTABLE)/gpu-ebpf-bridge STALLS_BINARY=$(PORTABLE)/gpu-stalls PEER=$(if $(PEER),$(abspath $(PEER))) \
		$(CARGO_AS_ROOT) test --locked --bench $@

lint:
	@packaging/deps.sh build lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	git grep -lE '^#!/bin/(ba)?sh|^# shellcheck shell=' | xargs shellcheck --external-sources

# The completions, the lists of flags in the man pages, and the chart's version.
generated: deps
	WRITE_GENERATED=1 cargo test --locked --lib --bins generated_files

picture: gpu-ebpf-bridge
	@packaging/deps.sh examples test
	@$(MAKE) -s $(BUILT)/simulator.so
	$(SUDO) tests/tools/picture.sh $(BUILT) docs/gpu-stalls.svg

clean:
	rm -rf $(TARGET) dist gpu-ebpf-bridge gpu-stalls

include packaging/goals.mk tests/system/goals.mk tests/hardware/goals.mk

# ---- C programs ----

vpath %.c tests/programs
HEADERS := $(wildcard bpf/*.h tests/programs/*.h) ffi/simulator/phases.h
TEST_OBJECTS := $(patsubst tests/programs/%.c,$(BUILT)/%.o,$(wildcard tests/programs/*.bpf.c))

examples:
	$(MAKE) -C bpf/examples OUT=$(BUILT)

fixtures: examples $(TEST_OBJECTS) $(addprefix $(BUILT)/,consumer workload stalled-job shim.so \
	simulator.so simulator-nodelete.so nvidia-535)

$(BUILT):
	mkdir -p $@

$(BUILT)/%.bpf.o: %.bpf.c $(HEADERS) | $(BUILT)
	$(CLANG) $(BPF_FLAGS) -c $< -o $@

$(BUILT)/consumer: consumer.c $(HEADERS) | $(BUILT)
	$(CC) $(C_FLAGS) $< -lbpf -o $@

$(BUILT)/workload $(BUILT)/starved-job $(BUILT)/stalled-job: $(BUILT)/%: %.c $(HEADERS) | $(BUILT)
	$(CC) $(C_FLAGS) -Iffi/simulator -pthread $< -o $@

$(BUILT)/shim.so: shim.c | $(BUILT)
	$(CC) $(C_FLAGS) -shared -fPIC $< -ldl -o $@

$(BUILT)/nvml.h: | $(BUILT)
	tests/tools/fetch-nvml-header.sh $@

# The second cannot be unloaded, which may also be true of NVIDIA's.
$(BUILT)/simulator.so $(BUILT)/simulator-nodelete.so: $(wildcard ffi/simulator/*) $(BUILT)/nvml.h
	$(CC) $(C_FLAGS) -shared -fPIC -fvisibility=hidden -isystem $(BUILT) $(filter %.c,$^) -ldl -o $@ \
		-Wl,-soname,libnvidia-ml.so.1 $(if $(findstring nodelete,$(@F)),-z nodelete)

# Only Debian has it. Elsewhere the tests that need it say that they cannot run.
$(BUILT)/nvidia-535: | $(BUILT)
	-tests/tools/debian-fetch.sh bookworm non-free libnvidia-ml1 $@
