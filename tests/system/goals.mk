# Tests that need packages, images or guests.

.PHONY: test-system

# The upgrade test starts from the first release.
$(TARGET)/system/released.deb: | packages
	tests/tools/released-package.sh 81bf304 $@

test-system: packages gpu-ebpf-bridge-container $(TARGET)/system/released.deb
	@packaging/deps.sh examples test system
	@$(MAKE) -s fixtures
	$(SUDO) tests/system/run.sh $(SUITES)
