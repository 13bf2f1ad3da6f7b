//! One try of a GPU with some kernels: the checks, and the timings that choose among kernels.
//! It runs in a process of its own, since a CUDA error stays with the process that met it.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cctop_common::device::Check;
use cctop_common::digest::json;
use cctop_common::options::Precision;
use serde::{Deserialize, Serialize};
use tch::{Cuda, Device, Kind, Tensor};

use crate::batch::{BatchShape, PackedBatch, Tokens};
use crate::ffi::{catch_panic, cuda};
use crate::kernels::attention::Attention;
use crate::kernels::precision::{AttentionKernels, GpuKernels, PrecisionPolicy};
use crate::train::SelfCheck;

/// Loading CUDA's libraries from a cold network disk takes minutes.
const TIMEOUT: Duration = Duration::from_secs(300);
const TIMED_LENGTHS: [usize; 5] = [16, 32, 64, 128, 256];
const TIMED_TOKENS: usize = 16_384;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuTrial {
    /// As they were asked for, but with attention chosen by its timing.
    pub kernels: GpuKernels,
    pub checks: Vec<Check>,
    /// On most GPUs that are not made for science, float64 is no faster than on a CPU.
    pub has_fast_float64: bool,
}

impl GpuTrial {
    pub fn failure(&self) -> Option<&Check> {
        self.checks.iter().find(|check| !check.ok)
    }

    /// Starts this program again, with the arguments that lead it to [`run_trial`].
    pub fn in_child(index: usize, kernels: GpuKernels) -> Self {
        let output = || -> Result<Self> {
            let mut child = Command::new(std::env::current_exe()?)
                .args(["try-gpu", &index.to_string(), &json(&kernels)])
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .spawn()?;
            let (mut stdout, (sender, printed)) =
                (child.stdout.take().expect("it is piped"), mpsc::channel());
            std::thread::spawn(move || {
                let mut text = String::new();
                sender.send(stdout.read_to_string(&mut text).map(|_| text))
            });
            let printed = printed.recv_timeout(TIMEOUT);
            child.kill()?;
            let status = child.wait()?;
            let printed = printed.context("the check did not end")??;
            serde_json::from_str(&printed).with_context(|| format!("the check ended with {status}"))
        };
        output().unwrap_or_else(|error| Self {
            kernels,
            checks: vec![Check::new("start", Err(error.to_string()))],
            has_fast_float64: false,
        })
    }
}

/// Takes the kernels as JSON, and gives the trial as JSON.
pub fn run_trial(index: usize, kernels: &str) -> Result<String> {
    let (kernels, device): (GpuKernels, _) = (serde_json::from_str(kernels)?, Device::Cuda(index));
    let mut trial = GpuTrial {
        kernels,
        checks: Vec::new(),
        has_fast_float64: false,
    };
    cuda::use_gpu(index);
    let reference = SelfCheck::new()?;
    let [narrow, wide] = [Precision::Fast, Precision::Float32]
        .map(|precision| PrecisionPolicy::on_gpu(device, kernels, precision));
    trial.checks = reference.checks(narrow);
    if wide != narrow {
        trial.checks.extend(reference.checks(wide));
    }
    let timed = catch_panic(|| {
        let has_choice = matches!(kernels.attention, AttentionKernels::FlashFrom(1..));
        if has_choice && narrow.matmul_kind == Kind::BFloat16 {
            trial.kernels.attention = AttentionKernels::FlashFrom(flash_from(narrow));
        }
        trial.has_fast_float64 = 2.0 * float64_seconds(device) < float64_seconds(Device::Cpu);
        trial.kernels.to_string()
    });
    trial.checks.push(Check::new("choice of kernels", timed));
    Ok(json(&trial))
}

/// The least of the timed lengths from which flash attention is always the faster.
fn flash_from(policy: PrecisionPolicy) -> usize {
    const HEADS: usize = 12;
    let shape = [TIMED_TOKENS as i64, 3 * 64 * HEADS as i64];
    let input = Tensor::randn(shape, (policy.matmul_kind, policy.device));
    let flash_is_faster = |&length: &usize| {
        let (mut tokens, texts) = (Tokens::default(), vec![0; TIMED_TOKENS / length]);
        tokens.push(&vec![0; length]);
        let batch = PackedBatch::new(
            &tokens,
            &texts,
            BatchShape::of(&tokens, &texts),
            0,
            policy.device,
        );
        let [flash, efficient] = [0, usize::MAX].map(|from| {
            let policy = policy.with_attention(AttentionKernels::FlashFrom(from));
            best_seconds(policy.device, || {
                let attention =
                    Attention::forward(input.shallow_clone(), &batch, HEADS, 0.0, None, policy);
                attention.backward(&batch, &attention.context, None)
            })
        });
        flash < efficient
    };
    let won = TIMED_LENGTHS.into_iter().rev().take_while(flash_is_faster);
    won.last()
        .unwrap_or(2 * TIMED_LENGTHS[TIMED_LENGTHS.len() - 1])
}

fn float64_seconds(device: Device) -> f64 {
    let matrix = Tensor::ones([768, 768], (Kind::Double, device));
    best_seconds(device, || matrix.mm(&matrix))
}

fn best_seconds(device: Device, work: impl Fn() -> Tensor) -> f64 {
    let once = |_| {
        let start = Instant::now();
        drop(work());
        if let Device::Cuda(index) = device {
            Cuda::synchronize(index as i64);
        }
        start.elapsed().as_secs_f64()
    };
    (0..4).map(once).fold(f64::INFINITY, f64::min)
}
