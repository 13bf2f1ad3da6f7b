//! A GPU's 16-bit stream and its layouts for attention, on CPU kernels.

use tch::{Device, Kind};

use super::*;
use crate::ffi::attention::register_reference_kernels;
use crate::kernels::precision::{AttentionKernels, GpuKernels};

const ATTENTIONS: [AttentionKernels; 3] = [
    AttentionKernels::FlashFrom(0),
    AttentionKernels::FlashFrom(usize::MAX),
    AttentionKernels::Padded,
];

fn as_on_a_gpu(attention: AttentionKernels, precision: Precision) -> PrecisionPolicy {
    register_reference_kernels();
    let kernels = GpuKernels {
        graphs: false,
        attention,
        half_precision: true,
        is_ampere_or_later: true,
    };
    PrecisionPolicy::on_gpu(Device::Cpu, kernels, precision)
}

fn error(found: &Tensor, expected: &Tensor) -> f64 {
    ((found - expected).norm() / expected.norm()).double_value(&[])
}

/// The heads are 10 wide, so they are padded too.
#[test]
fn each_layout_and_precision_gives_float32s_gradients() {
    FAMILIES.into_iter().for_each(assert_float32s_gradients);
}

fn assert_float32s_gradients(family: &str) {
    let gradients = |mut trainer: Trainer| {
        drop(first_grads(&mut trainer));
        trainer.parameters.grads().0
    };
    let expected = gradients(trainer_of(
        family,
        1000,
        PrecisionPolicy::on_cpu(Precision::Float32),
    ));
    for attention in ATTENTIONS {
        for (precision, bound) in [
            (Precision::Float32, 1e-4),
            (Precision::Float16, 0.02),
            (Precision::Bfloat16, 0.1),
        ] {
            let found = gradients(trainer_of(family, 1000, as_on_a_gpu(attention, precision)));
            for (tensor, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let error = error(found, expected);
                assert!(
                    error < bound,
                    "{family}, {attention:?}, {precision}, tensor {tensor}: {error}"
                );
            }
        }
    }
}

#[test]
fn the_start_up_check_passes_what_is_right() {
    let (_alone, reference) = (DROPOUT.lock(), SelfCheck::new().unwrap());
    for (attention, precision) in [
        (AttentionKernels::FlashFrom(64), Precision::Bfloat16),
        (AttentionKernels::Padded, Precision::Float32),
    ] {
        let checks = reference.checks(as_on_a_gpu(attention, precision));
        assert!(
            checks.len() == 3 && checks.iter().all(|check| check.ok),
            "{checks:?}"
        );
    }
}

#[test]
fn a_step_that_overflows_float16_is_redone_with_a_lower_scale() {
    let [mut scaled, mut plain] = [Precision::Float16, Precision::Float32].map(|precision| {
        let mut trainer = trainer_with(1000, as_on_a_gpu(ATTENTIONS[0], precision));
        // The last LayerNorm. Short vectors have steep cosines.
        trainer
            .weights
            .tensors
            .iter_mut()
            .rev()
            .take(2)
            .for_each(|tensor| *tensor /= 4096.0);
        trainer.load(&trainer.state(Device::Cpu)).unwrap();
        trainer
    });
    assert_eq!(scaled.policy.matmul_kind, Kind::Half);
    (0..2000).for_each(|_| scaled.loss_scale.after_good_step());
    let highest = scaled.loss_scale.factor();
    let [found, expected] = [&mut scaled, &mut plain].map(first_grads);
    let error = error(&found.0, &expected.0);
    assert!(scaled.loss_scale.factor() < highest, "nothing overflowed");
    assert!(error < 0.01, "{error}");
}
