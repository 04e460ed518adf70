//! NVML's failures, sorted by what the caller does next.

use crate::backend::failure::{Failure, Next};
use crate::ffi;
use crate::model::Condition;
use crate::support::problem::Problem;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    pub call: &'static str,
    /// SUCCESS here means that the call claimed success and gave an impossible answer.
    pub code: ffi::Return,
}

impl Error {
    pub fn nonsense(call: &'static str) -> Self {
        Self { call, code: ffi::SUCCESS }
    }

    pub fn next(self) -> Next {
        use ffi::{
            ARGUMENT_VERSION_MISMATCH, DEPRECATED, DRIVER_NOT_LOADED, FUNCTION_NOT_FOUND, GPU_IS_LOST, GPU_NOT_FOUND,
            INSUFFICIENT_POWER, IRQ_ISSUE, LIB_RM_VERSION_MISMATCH, NO_PERMISSION, NOT_READY, NOT_SUPPORTED,
            OPERATING_SYSTEM, RESET_REQUIRED, UNINITIALIZED,
        };
        match self.code {
            NOT_SUPPORTED | NO_PERMISSION | FUNCTION_NOT_FOUND | ARGUMENT_VERSION_MISMATCH | DEPRECATED => Next::Absent,
            // OPERATING_SYSTEM is a device cgroup's refusal, which a new session would only meet again.
            GPU_IS_LOST | RESET_REQUIRED | INSUFFICIENT_POWER | IRQ_ISSUE | OPERATING_SYSTEM => Next::DeviceLost,
            UNINITIALIZED | DRIVER_NOT_LOADED | LIB_RM_VERSION_MISMATCH | NOT_READY | GPU_NOT_FOUND => Next::NewSession,
            _ => Next::Retry,
        }
    }

    pub fn is_absent(self) -> bool {
        self.next() == Next::Absent
    }

    /// What it says about a GPU that cannot be read. Trouble with the driver or with access is no verdict on the GPU.
    fn condition(self) -> Condition {
        match self.code {
            ffi::RESET_REQUIRED => Condition::ResetRequired,
            ffi::GPU_NOT_FOUND => Condition::Lost,
            ffi::NO_PERMISSION | ffi::OPERATING_SYSTEM => Condition::Unknown,
            _ if self.next() == Next::NewSession => Condition::Unknown,
            _ => Condition::Lost,
        }
    }

    /// `subject` says what could not be done.
    pub fn problem(self, subject: &str) -> Problem {
        Failure::from(self).problem(subject)
    }

    fn remedy(self) -> &'static str {
        match self.code {
            ffi::DRIVER_NOT_LOADED => "load the NVIDIA kernel module (modprobe nvidia) and see that nvidia-smi works",
            ffi::LIB_RM_VERSION_MISMATCH => "reboot, or reload the NVIDIA kernel module, to finish the driver upgrade",
            ffi::NO_PERMISSION | ffi::OPERATING_SYSTEM => "give this process access to /dev/nvidia*",
            ffi::FUNCTION_NOT_FOUND => "use the libnvidia-ml.so.1 of an NVIDIA driver",
            ffi::RESET_REQUIRED => "send SIGUSR1, run nvidia-smi --gpu-reset, then send SIGUSR2",
            ffi::GPU_IS_LOST => {
                "see NVRM lines in dmesg, drain the node and reboot it; if it happens again, replace the GPU"
            }
            _ => "look at nvidia-smi and at NVRM lines in dmesg",
        }
    }

    fn meaning(self) -> &'static str {
        match self.code {
            ffi::SUCCESS => "impossible answer",
            ffi::UNINITIALIZED => "not initialized",
            ffi::INVALID_ARGUMENT => "invalid argument",
            ffi::NOT_SUPPORTED => "not supported",
            ffi::NO_PERMISSION => "no permission",
            ffi::NOT_FOUND => "not found",
            ffi::INSUFFICIENT_SIZE => "buffer too small",
            ffi::INSUFFICIENT_POWER => "insufficient external power",
            ffi::DRIVER_NOT_LOADED => "driver not loaded",
            ffi::TIMEOUT => "timed out",
            ffi::IRQ_ISSUE => "interrupt problem",
            ffi::FUNCTION_NOT_FOUND => "function not found",
            ffi::GPU_IS_LOST => "GPU is lost",
            ffi::RESET_REQUIRED => "GPU needs a reset",
            ffi::OPERATING_SYSTEM => "blocked by the operating system",
            ffi::LIB_RM_VERSION_MISMATCH => "driver/library version mismatch",
            ffi::NO_DATA => "no data",
            ffi::NOT_READY => "not ready",
            ffi::GPU_NOT_FOUND => "no GPU found",
            ffi::UNKNOWN => "unknown error",
            _ => "failed",
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            call: error.call,
            meaning: error.meaning(),
            code: (error.code != ffi::SUCCESS).then_some(("NVML", error.code)),
            remedy: error.remedy(),
            next: error.next(),
            condition: error.condition(),
        }
    }
}
