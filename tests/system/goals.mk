# Tests that need packages, images or guests.

.PHONY: test-system test-service test-pytorch test-cluster test-monitoring test-recipes system-fixtures

system-fixtures: gpu-ebpf-bridge-container
	@packaging/deps.sh examples test system
	@$(MAKE) -s fixtures

# The upgrade tests start from each earlier release.
RELEASED := $(foreach commit,81bf304 51af1ac 9446079,$(TARGET)/system/released/$(commit)/gpu-ebpf-bridge.deb)
$(RELEASED): $(TARGET)/system/released/%/gpu-ebpf-bridge.deb: | packages
	tests/tools/released-package.sh $* $(@D)

test-system: packages system-fixtures
	PACKAGE_ARCH=aarch64 packaging/container/build.sh
	$(SUDO) tests/system/run.sh $(SUITES)

# These three are too slow for every run.
test-service: packages system-fixtures $(RELEASED)
	$(CARGO_AS_ROOT) test --locked --test black_box releases:: -- --ignored
	$(SUDO) tests/system/run.sh $(or $(SUITES),hosts rpm-upgrade workloads slurm stalls stalls-timer drm manual)

test-pytorch: packages system-fixtures
	$(SUDO) tests/system/run.sh pytorch

test-cluster: system-fixtures
	$(SUDO) tests/system/run.sh cluster

# Unpacked rather than installed, so that no service starts.
$(BUILT)/prometheus: | $(BUILT)
	tests/tools/debian-fetch.sh bookworm main prometheus,prometheus-node-exporter $@

test-monitoring: $(BUILT)/prometheus
test-monitoring test-recipes: test-%:
	@packaging/deps.sh build examples test $*
	@$(MAKE) -s fixtures
	$(CARGO_AS_ROOT) test --locked --test black_box $*:: -- --include-ignored --skip captures::
