fn main() -> std::process::ExitCode {
    gpu_ebpf_bridge::run_stalls(std::env::args_os().skip(1))
}
