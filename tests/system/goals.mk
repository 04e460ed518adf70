# Tests that need packages, images or guests.

.PHONY: test-system test-service test-cluster test-monitoring test-recipes system-fixtures

system-fixtures: gpu-ebpf-bridge-container
	@packaging/deps.sh examples test system
	@$(MAKE) -s fixtures

# The upgrade test starts from the first release.
$(TARGET)/system/released.deb: | packages
	tests/tools/released-package.sh 81bf304 $@

test-system: packages system-fixtures
	PACKAGE_ARCH=aarch64 packaging/container/build.sh
	$(SUDO) tests/system/run.sh $(SUITES)

# These two are too slow for every run.
test-service: packages system-fixtures $(TARGET)/system/released.deb
	$(SUDO) tests/system/run.sh $(or $(SUITES),hosts workloads drm)

test-cluster: system-fixtures
	$(SUDO) tests/system/run.sh cluster

# Unpacked rather than installed, so that no service starts.
$(BUILT)/prometheus: | $(BUILT)
	tests/tools/debian-fetch.sh bookworm main prometheus,prometheus-node-exporter $@

test-monitoring: $(BUILT)/prometheus
test-monitoring test-recipes: test-%:
	@packaging/deps.sh build examples test $*
	@$(MAKE) -s fixtures
	$(CARGO_AS_ROOT) test --locked --test black_box $*:: -- --include-ignored
