# Tests against real GPUs.

.PHONY: test-gpu

# For a machine with a real GPU.
test-gpu:
	@packaging/deps.sh build
	$(CARGO_AS_ROOT) test --locked --test black_box hardware:: -- --ignored --nocapture
