//! Loads and attaches the BPF program. Only descriptors hold it, so it goes with the process however that ends.

use crate::trace::Losses;
use crate::trace::record::{LOST_THREADS, LOST_TURNS, TurnRecord};
use aya::maps::{Array, HashMap, MapData, RingBuf};
use aya::programs::{BtfTracePoint, RawTracePoint};
use aya::{Btf, Ebpf, EbpfLoader, VerifierLogLevel};
use gpu_ebpf_bridge::common::privilege;
use gpu_ebpf_bridge::common::{Problem, clock};
use std::error::Error;
use std::io;
use std::path::Path;

const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

type Failure = Box<dyn Error>;

pub struct Tracer {
    programs: Ebpf,
    kernel_types: Btf,
    threads: HashMap<MapData, u32, TurnRecord>,
    hints: Array<MapData, u64>,
    turns: RingBuf<MapData>,
    losses: Array<MapData, u64>,
    refused_threads: u64,
}

/// Says what is missing before anything is tried, because the kernel's own errors do not.
pub fn check_requirements() -> Result<(), Problem> {
    if !privilege::may_trace() {
        return Err(Problem::new(
            "missing privilege to trace the scheduler",
            "run it with sudo, or with CAP_BPF and CAP_PERFMON (in a container: privileged)",
        ));
    }
    if !Path::new(KERNEL_BTF).metadata().is_ok_and(|file| file.len() > 0) {
        return Err(Problem::new(
            format!("the kernel's BTF is missing: there is no {KERNEL_BTF}"),
            "use a kernel that was built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys",
        ));
    }
    Ok(())
}

impl Tracer {
    pub fn load(pin_dir: &Path) -> Result<Self, Problem> {
        privilege::raise_memlock_limit();
        Self::try_load(pin_dir).map_err(|failure| explain("load the BPF program", &*failure))
    }

    fn try_load(pin_dir: &Path) -> Result<Self, Failure> {
        let kernel_types = Btf::from_sys_fs()?;
        let mut programs = EbpfLoader::new()
            .btf(Some(&kernel_types))
            .default_map_pin_directory(pin_dir)
            .verifier_log_level(VerifierLogLevel::DEBUG)
            .load(aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/stalls.bpf.o")))?;
        let mut map = |name| programs.take_map(name).ok_or("a map is missing");
        let (threads, turns) = (map("stalls_threads")?.try_into()?, map("stalls_turns")?.try_into()?);
        let (hints, losses) = (map("stalls_hints")?.try_into()?, map("stalls_losses")?.try_into()?);
        Ok(Self { programs, kernel_types, threads, hints, turns, losses, refused_threads: 0 })
    }

    pub fn attach(&mut self) -> Result<(), Problem> {
        self.try_attach().map_err(|failure| explain("attach the BPF program", &*failure))
    }

    fn try_attach(&mut self) -> Result<(), Failure> {
        // Exits come first, so that no CPU seems to stay in an interrupt.
        self.attach_raw("stalls_timer_out", &["hrtimer_expire_exit"])?;
        self.attach_raw("stalls_timer_in", &["hrtimer_expire_entry"])?;
        self.attach_raw("stalls_soft_out", &["softirq_exit"])?;
        self.attach_raw("stalls_soft_in", &["softirq_entry"])?;
        // Before 5.12, disk requests can complete in an interrupt from another CPU, which x86 traces apart.
        if cfg!(target_arch = "x86_64") && privilege::kernel_is_older_than(5, 12) {
            self.attach_raw("stalls_irq_out", &["irq_handler_exit", "call_function_single_exit"])?;
            self.attach_raw("stalls_irq_in", &["irq_handler_entry", "call_function_single_entry"])?;
        } else {
            self.attach_raw("stalls_irq_out", &["irq_handler_exit"])?;
            self.attach_raw("stalls_irq_in", &["irq_handler_entry"])?;
        }
        for (name, tracepoint) in [
            ("stalls_fork", "sched_process_fork"),
            ("stalls_waking", "sched_waking"),
            ("stalls_switch", "sched_switch"),
        ] {
            let program: &mut BtfTracePoint = self.programs.program_mut(name).ok_or(name)?.try_into()?;
            program.load(tracepoint, &self.kernel_types)?;
            program.attach()?;
        }
        Ok(())
    }

    fn attach_raw(&mut self, name: &'static str, tracepoints: &[&str]) -> Result<(), Failure> {
        let program: &mut RawTracePoint = self.programs.program_mut(name).ok_or(name)?.try_into()?;
        program.load()?;
        for tracepoint in tracepoints {
            program.attach(tracepoint)?;
        }
        Ok(())
    }

    /// Its later threads and children are watched too.
    pub fn watch(&mut self, pid: u32, tid: u32) {
        if self.threads.get(&tid, 0).is_ok_and(|turn| turn.distance == 0) {
            return;
        }
        // Equal times mean that it has not been seen yet, and may be running or not.
        let now_ns = clock::boot_ns();
        let turn = TurnRecord { pid, tid, ran_at_ns: now_ns, left_at_ns: now_ns, ..TurnRecord::default() };
        let watched = self.hints.set(tid % self.hints.len(), 1, 0).and_then(|()| self.threads.insert(tid, turn, 0));
        self.refused_threads += u64::from(watched.is_err());
    }

    pub fn next_turn(&mut self) -> Option<TurnRecord> {
        TurnRecord::from_bytes(&self.turns.next()?)
    }

    pub fn unfinished_turns(&self) -> Vec<TurnRecord> {
        self.threads.iter().flatten().map(|(_, turn)| turn).collect()
    }

    /// The maps can still be read afterwards.
    pub fn detach(&mut self) {
        for name in ["stalls_switch", "stalls_waking", "stalls_fork"] {
            if let Some(Ok(program)) = self.programs.program_mut(name).map(<&mut BtfTracePoint>::try_from) {
                // If this fails, the program goes when the process ends.
                let _ = program.unload();
            }
        }
    }

    pub fn losses(&self) -> Losses {
        let count = |loss| self.losses.get(&loss, 0).unwrap_or(0);
        Losses { context_switches: count(LOST_TURNS), threads: count(LOST_THREADS) + self.refused_threads, stacks: 0 }
    }
}

fn explain(action: &str, failure: &(dyn Error + 'static)) -> Problem {
    let chain: Vec<&(dyn Error + 'static)> = std::iter::successors(Some(failure), |&error| error.source()).collect();
    let system_error = chain.iter().find_map(|error| error.downcast_ref::<io::Error>());
    if let Some(error) = system_error.filter(|error| matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM))) {
        return privilege::explain(action, error);
    }
    // The verifier's log is long, and ends with its reason.
    let ending = |error: &&(dyn Error + 'static)| {
        let text = error.to_string();
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(4)..].join(" ")
    };
    Problem::new(
        format!("cannot {action}: {}", chain.iter().map(ending).collect::<Vec<_>>().join(": ")),
        format!(
            "it needs Linux 5.10 or later with CONFIG_BPF_EVENTS=y, and no lockdown (this is {})",
            privilege::kernel_release()
        ),
    )
}
