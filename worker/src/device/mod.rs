//! The worker's device, and the arithmetic that a task gets on it.

pub mod fallback;
pub mod gpu;
mod trial;

use crate::ffi::process::keep_freed_memory;
use cctop_common::device::{DeviceChoice, DeviceReport};
use cctop_common::model::Architecture;
use cctop_common::options::Precision;
use cctop_common::{Digest, InputError};
use tch::{Device, Kind};

pub use trial::run_trial;

use crate::ffi::cuda::{self, Gpu};
use crate::kernels::cpu::gemm::Gemm;
use crate::kernels::precision::{GpuKernels, PrecisionPolicy};

/// What a CPU micro-batch may keep for its backward pass.
const CPU_ACTIVATION_BYTES: u64 = 512 << 20;
/// Enough to repay a micro-batch's passes over the weights.
const CPU_MAX_TOKENS: usize = 4096;
const GPU_MAX_TOKENS: usize = 65_536;
pub const GRAPHS_VARIABLE: &str = "CCTOP_CUDA_GRAPHS";
/// NCCL refuses two ranks on one GPU, unless this makes them seem to be on different hosts.
const HOST_ID_VARIABLE: &str = "NCCL_HOSTID";
const CHECK_VARIABLE: &str = "CCTOP_GPU_CHECK";

#[derive(Clone, Debug)]
pub struct Hardware {
    pub(crate) device: Device,
    pub name: String,
    /// Two workers with the same one cannot be in one group. Empty on a CPU.
    pub(crate) gpu_id: String,
    pub(crate) has_fast_float64: bool,
    /// The machine's that this worker could have taken, or 0 for a worker on the CPU.
    pub gpus: usize,
    /// What it had to give up.
    pub warning: Option<String>,
    /// A variable with which the process must start again before it joins a group. Setting it in place is
    /// unsound, since the GPU's driver has started threads.
    pub restart_with: Option<(&'static str, String)>,
    kernels: Option<GpuKernels>,
    activation_bytes: u64,
}

impl Hardware {
    /// The device for worker `local_rank` of the `workers` on this machine. Call it first, on the thread that will
    /// compute.
    pub fn claim(
        choice: DeviceChoice,
        local_rank: usize,
        workers: usize,
    ) -> Result<Self, InputError> {
        keep_freed_memory();
        let cores = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(tch::get_num_threads() as usize);
        tch::set_num_threads((cores / workers).max(1) as i32);
        let claimed = gpu::usable(choice).and_then(|gpus| match gpus.len() {
            0 => Ok(Self::cpu()),
            count => Self::on_gpu(&gpus[local_rank % count], count, local_rank >= count),
        });
        match claimed {
            Err(error) if choice == DeviceChoice::Auto => Ok(Self {
                warning: Some(format!("{error}; using the CPU")),
                ..Self::cpu()
            }),
            claimed => claimed,
        }
    }

    fn on_gpu(gpu: &Gpu, gpus: usize, is_shared: bool) -> Result<Self, InputError> {
        let (mut kernels, mut has_fast_float64, mut warning) =
            (fallback::candidates(gpu)[0], true, None);
        if !is_off(CHECK_VARIABLE) {
            let trials = fallback::cached_trials(gpu);
            let failure = trials.iter().rev().find_map(|trial| trial.failure());
            let failure =
                failure.map(|check| format!("the {} failed its check ({check})", gpu.name));
            let Some(passed) = trials.iter().find(|trial| trial.failure().is_none()) else {
                let hint = "run `cctop doctor`, or pass --device cpu";
                return Err(InputError::new(failure.unwrap_or_default(), hint));
            };
            (kernels, has_fast_float64) = (passed.kernels, passed.has_fast_float64);
            warning = failure.map(|failure| format!("{failure}; going on with {kernels}"));
        }
        kernels.graphs &= !is_off(GRAPHS_VARIABLE);
        let host_id = std::env::var(HOST_ID_VARIABLE).unwrap_or_default();
        let own_host_id = format!("cctop-{}", std::process::id());
        cuda::use_gpu(gpu.index);
        Ok(Self {
            device: Device::Cuda(gpu.index),
            name: gpu.name.clone(),
            gpu_id: gpu.uuid.clone() + &host_id,
            restart_with: (is_shared && host_id != own_host_id)
                .then_some((HOST_ID_VARIABLE, own_host_id)),
            has_fast_float64,
            gpus,
            warning,
            kernels: Some(kernels),
            activation_bytes: cuda::free_memory_bytes() / 4,
        })
    }

    pub(crate) fn cpu() -> Self {
        Self {
            device: Device::Cpu,
            name: "CPU".into(),
            gpu_id: String::new(),
            has_fast_float64: false,
            gpus: 0,
            warning: None,
            restart_with: None,
            kernels: None,
            activation_bytes: CPU_ACTIVATION_BYTES,
        }
    }

    pub fn is_gpu(&self) -> bool {
        self.device.is_cuda()
    }

    pub fn report(&self, with_speed: bool) -> std::io::Result<DeviceReport> {
        let flops = |precision| self.precision_policy(precision).matmul_flops();
        let fastest = self.precision_policy(Precision::Fast);
        let kernels = match self.kernels {
            Some(kernels) => format!("{kernels:?}"),
            None => format!("{fastest:?} {}", Gemm::available(Kind::Float).count()),
        };
        Ok(DeviceReport {
            platform: format!("{} {} {kernels}", Digest::of_program()?, self.name),
            name: self.name.clone(),
            gpus: self.gpus,
            cpu_flops: (with_speed && !self.is_gpu())
                .then(|| (flops(Precision::Float32), flops(Precision::Fast))),
        })
    }

    pub(crate) fn precision_policy(&self, precision: Precision) -> PrecisionPolicy {
        match self.kernels {
            Some(kernels) => PrecisionPolicy::on_gpu(self.device, kernels, precision),
            None => PrecisionPolicy::on_cpu(precision),
        }
    }

    pub(crate) fn prediction_policy(&self, precision: Precision) -> PrecisionPolicy {
        match self.kernels {
            Some(_) => self.precision_policy(precision),
            None => PrecisionPolicy::predicting_on_cpu(precision),
        }
    }

    /// The tokens in a micro-batch, so that its activations fit whatever the batch size.
    pub(crate) fn token_budget(&self, architecture: &Architecture, precision: Precision) -> usize {
        let per_token = self
            .precision_policy(precision)
            .activation_bytes_per_token(architecture);
        let most = if self.is_gpu() {
            GPU_MAX_TOKENS
        } else {
            CPU_MAX_TOKENS
        };
        (self.activation_bytes as usize / per_token).clamp(1, most)
    }
}

fn is_off(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "0")
}
