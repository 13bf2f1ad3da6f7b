//! The worker's device, and the arithmetic that a task gets on it.

use cctop_common::InputError;
use cctop_common::device::{DeviceChoice, DeviceReport};
use cctop_common::model::Architecture;
use cctop_common::options::Precision;
use tch::{Cuda, Device, Kind};

use crate::bridge::cuda;
use crate::encoder::Products;

/// What a CPU micro-batch may keep for its backward pass.
const CPU_ACTIVATION_BYTES: u64 = 512 << 20;
/// Enough to repay a micro-batch's passes over the weights.
const CPU_MOST_TOKENS: usize = 4096;
const GPU_MOST_TOKENS: usize = 65_536;

#[derive(Clone, Debug)]
pub struct Hardware {
    pub(crate) device: Device,
    pub(crate) name: String,
    has_bfloat16: bool,
    activation_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Arithmetic {
    pub device: Device,
    /// For matrix products and the activations between them.
    pub product: Kind,
    /// For embeddings, LayerNorm and the residual stream. A GPU is bound by memory there; a CPU is
    /// not, and its LayerNorm sums gradients in the input's own type.
    pub stream: Kind,
    /// Whether our own CPU kernels stand in for libtorch's operators.
    pub own_kernels: bool,
    /// Whether they round float32 operands to whole numbers, for the products alone.
    pub rounds_to_int16: bool,
}

impl Hardware {
    /// The device for worker `place` of the `workers` on this machine. Call it first, on the thread that will compute.
    pub fn claim(choice: DeviceChoice, place: usize, workers: usize) -> Result<Self, InputError> {
        keep_freed_memory();
        let cores = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(tch::get_num_threads() as usize);
        tch::set_num_threads((cores / workers).max(1) as i32);
        let gpus = if choice == DeviceChoice::Cpu {
            0
        } else {
            Cuda::device_count() as usize
        };
        let index = match choice {
            DeviceChoice::Cpu | DeviceChoice::Auto if gpus == 0 => return Ok(Self::cpu()),
            DeviceChoice::Gpu(index) if index < gpus => index,
            DeviceChoice::Auto | DeviceChoice::AnyGpu if gpus > 0 => place % gpus,
            _ => {
                let message = format!("there is no device `{choice}`: libtorch sees {gpus} GPUs");
                return Err(InputError::new(
                    message,
                    "check the driver with nvidia-smi, or pass --device cpu",
                ));
            }
        };
        if place >= gpus || (place > 0 && matches!(choice, DeviceChoice::Gpu(_))) {
            // NCCL refuses two ranks on one GPU, unless they seem to be on different hosts.
            // SAFETY: the worker has started no thread of its own yet.
            unsafe { std::env::set_var("NCCL_HOSTID", format!("cctop-{}", std::process::id())) };
        }
        let gpu = cuda::use_gpu(index);
        Ok(Self {
            device: Device::Cuda(index),
            name: gpu.name,
            // Ampere brought both bfloat16 and flash attention.
            has_bfloat16: gpu.major_version >= 8,
            activation_bytes: gpu.memory_bytes / 4,
        })
    }

    pub(crate) fn cpu() -> Self {
        #[cfg(target_arch = "x86_64")]
        let has_bfloat16 = is_x86_feature_detected!("avx512bf16");
        #[cfg(not(target_arch = "x86_64"))]
        let has_bfloat16 = false;
        Self {
            device: Device::Cpu,
            name: "CPU".into(),
            has_bfloat16,
            activation_bytes: CPU_ACTIVATION_BYTES,
        }
    }

    /// The machine's, or 0 for a worker on the CPU.
    pub fn gpus(&self) -> usize {
        if self.device.is_cuda() {
            Cuda::device_count() as usize
        } else {
            0
        }
    }

    pub fn report(&self, with_speed: bool) -> DeviceReport {
        let flops = |precision| self.arithmetic(precision).product_flops();
        DeviceReport {
            name: self.name.clone(),
            gpus: self.gpus(),
            cpu_flops: (with_speed && !self.device.is_cuda())
                .then(|| (flops(Precision::Float32), flops(Precision::Fast))),
        }
    }

    pub(crate) fn arithmetic(&self, precision: Precision) -> Arithmetic {
        let on_gpu = self.device.is_cuda();
        let narrow = match precision {
            Precision::Fast => self.has_bfloat16,
            Precision::Auto => self.has_bfloat16 && on_gpu,
            Precision::Float32 | Precision::Int16 => false,
            Precision::Bfloat16 => true,
        };
        let wants_int16 = match precision {
            Precision::Fast => !narrow && Products::are_fastest_in_int16(),
            asked => asked == Precision::Int16,
        };
        let product = if narrow { Kind::BFloat16 } else { Kind::Float };
        Arithmetic {
            device: self.device,
            product,
            stream: if on_gpu { product } else { Kind::Float },
            own_kernels: !on_gpu,
            rounds_to_int16: wants_int16 && !on_gpu && Products::of(Kind::Int16).count() > 0,
        }
    }

    /// The tokens in a micro-batch, so that its activations fit whatever the batch size.
    pub(crate) fn token_budget(&self, architecture: &Architecture, precision: Precision) -> usize {
        // A layer keeps nine vectors of its width and two of its feed-forward's.
        let numbers =
            architecture.layers * (9 * architecture.width + 2 * architecture.feed_forward);
        let per_token = numbers * self.arithmetic(precision).product.elt_size_in_bytes();
        let most = if self.device.is_cuda() {
            GPU_MOST_TOKENS
        } else {
            CPU_MOST_TOKENS
        };
        most.min(self.activation_bytes as usize / per_token)
    }
}

impl Arithmetic {
    pub fn has_flash_attention(self) -> bool {
        self.device.is_cuda() && self.product != Kind::Float
    }

    pub fn precision(self) -> Precision {
        match self.product {
            _ if self.rounds_to_int16 => Precision::Int16,
            Kind::Float => Precision::Float32,
            _ => Precision::Bfloat16,
        }
    }
}

/// glibc returns large blocks to the kernel, and every step would fault its activations in anew.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only changes thresholds, under the allocator's lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
    }
}
