# Tests that need packages, images or guests.

.PHONY: test-system test-cluster system-fixtures

system-fixtures: gpu-ebpf-bridge-container
	@packaging/deps.sh examples test system
	@$(MAKE) -s fixtures

# The upgrade test starts from the first release.
$(TARGET)/system/released.deb: | packages
	tests/tools/released-package.sh 81bf304 $@

test-system: packages system-fixtures $(TARGET)/system/released.deb
	PACKAGE_ARCH=aarch64 packaging/container/build.sh
	$(SUDO) tests/system/run.sh $(SUITES)

# Too slow for every run.
test-cluster: system-fixtures
	$(SUDO) tests/system/run.sh cluster
