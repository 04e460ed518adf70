# Tests against real GPUs, and against captures of them. docs/real-gpu.md describes both.

.PHONY: gpu-bundle test-gpu test-bundle test-captures test-machines replay

BUNDLE := dist/gpu-bundle-$(ARCH)

gpu-bundle: portable-binary $(BUILT)/nvml-names.h
	tests/hardware/bundle.sh $(BUNDLE) $(BUILT)

# For a machine with a real GPU.
test-gpu: gpu-bundle
	$(SUDO) $(BUNDLE)/gpu-report --output=dist/gpu-report.txt

# `make test` runs the same tests on a debug build.
test-bundle: gpu-bundle
	@packaging/deps.sh examples test
	@$(MAKE) -s fixtures
	GPU_BUNDLE=$(abspath $(BUNDLE)) $(CARGO_AS_ROOT) test --locked --test black_box hardware::

# What $CAPTURES may hold:
#   NAME/cardN/, NAME/kfd/topology/    files of /sys/class/drm/cardN/ and of KFD, such as the snapshots of LACT
#   amd-*-kfd/topology.txt             a host's KFD topology, each file after a line "==> path <=="
#   amd-gpu-metrics/, fdinfo/, kmsg/   a gpu_metrics table, a client's fdinfo, or lines of the kernel log in each file
#   nvidia-smi-q/                      what `nvidia-smi -q` or `-q -x` printed
#   nvidia-smi/                        captures in the form of nvidia_gpu_exporter's, for the bundle's comparison too
#   dcgm-exporter/                     its dashboard and its default counters
# A replay is an ignored test, in a module named "captures", that reads its own sub-folder of $CAPTURES. test-machines runs
# only those that find recorded machines by themselves, in a folder of any layout.
test-machines: REPLAYS := any_machine
test-captures test-machines:
	@test -d "$(CAPTURES)" || { echo "usage: make $@ CAPTURES=FOLDER; see tests/hardware/goals.mk" >&2; exit 2; }
	@packaging/deps.sh build examples test monitoring
	@$(MAKE) -s fixtures $(BUILT)/prometheus
	CAPTURES="$$(realpath "$(CAPTURES)")" $(CARGO_AS_ROOT) test --locked --no-fail-fast --test black_box captures::$(REPLAYS) -- --ignored

# Plays the machine on which `nvidia-smi -q` or `-q -x` printed that file. FLAGS replaces --check.
replay: gpu-ebpf-bridge
	@test -f "$(RECORDING)" || { echo "usage: make $@ RECORDING=FILE; see docs/real-gpu.md" >&2; exit 2; }
	@packaging/deps.sh test
	@$(MAKE) -s $(BUILT)/simulator.so
	cargo run --quiet --locked --example recorded-machine "$(RECORDING)" $(BUILT)/simulator.so $(TARGET)/replay
	$(SUDO) ./gpu-ebpf-bridge --mode=real --kernel-log=none --nvml-library-path=$(TARGET)/replay/libnvidia-ml.so.1 $(or $(FLAGS),--check)

fixtures: $(addprefix $(BUILT)/,gpu-report cuda-load cuda-stand-in.so nvml-timer.so drm-client intel-stand-in.so)

HARDWARE_C := tests/hardware/programs

$(BUILT)/gpu-report: $(wildcard tests/hardware/report/*.rs tests/recording/*.rs) | $(BUILT)
	cargo build --locked --example gpu-report
	install $(TARGET)/debug/examples/gpu-report $@

$(BUILT)/nvml-names.h: ffi/nvml.rs | $(BUILT)
	sed -n 's/.* = \(nvml[A-Za-z0-9_]*\)(.*/FORWARD(\1)/p' $< | sort -u >$@
	test -s $@

$(BUILT)/nvml-timer.so: $(HARDWARE_C)/nvml-timer.c $(BUILT)/nvml-names.h
	$(CC) $(C_FLAGS) -shared -fPIC -I$(BUILT) $< -ldl -o $@

$(BUILT)/cuda-load: $(HARDWARE_C)/cuda-load.c $(HARDWARE_C)/cuda.h | $(BUILT)
	$(CC) $(C_FLAGS) -pthread $< -ldl -o $@

$(BUILT)/cuda-stand-in.so: $(HARDWARE_C)/cuda-stand-in.c $(HARDWARE_C)/cuda.h | $(BUILT)
	$(CC) $(C_FLAGS) -shared -fPIC $< -o $@

$(BUILT)/drm-client: $(HARDWARE_C)/drm-client.c | $(BUILT)
	$(CC) $(C_FLAGS) -pthread $< -o $@

$(BUILT)/intel-stand-in.so: $(HARDWARE_C)/intel-stand-in.c | $(BUILT)
	$(CC) $(C_FLAGS) -shared -fPIC $< -o $@
