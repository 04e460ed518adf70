# Tests that need packages, images or guests.

.PHONY: test-system

test-system: packages gpu-ebpf-bridge-container
	@packaging/deps.sh examples test system
	@$(MAKE) -s fixtures
	$(SUDO) tests/system/run.sh $(SUITES)
