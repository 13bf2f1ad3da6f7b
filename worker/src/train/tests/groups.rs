//! Ranks that sum, fail and abort.

use cctop_common::model::Architecture;
use std::cell::Cell;
use std::sync::Barrier;

use super::*;
use crate::collectives::{Confirmed, Transport};
use crate::tensors::to_vec;

struct Threads<'a> {
    rank: usize,
    buffers: &'a [Mutex<Vec<f32>>],
    barrier: &'a Barrier,
}

impl GradientReducer for Threads<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.buffers.len()
    }

    /// At once, so that a bucket which is sent before it is complete gives a wrong sum.
    fn start_sum(&mut self, buffer: &Tensor) {
        *self.buffers[self.rank].lock().unwrap() = to_vec(buffer);
        self.barrier.wait();
        let parts = self
            .buffers
            .iter()
            .map(|part| Tensor::from_slice(&part.lock().unwrap()));
        (buffer.shallow_clone()).copy_(&parts.reduce(|a, b| a + b).unwrap());
        self.barrier.wait();
    }

    fn finish_sums(&mut self) -> Result<()> {
        Ok(())
    }
}

#[test]
fn the_number_of_ranks_changes_no_loss() {
    assert_ranks_agree(Precision::Float32, 1e-4);
    // A weight's gradient is rounded by the length over a rank's own tokens.
    assert_ranks_agree(Precision::Int16, 2e-3);
}

fn assert_ranks_agree(precision: Precision, bound: f64) {
    let alone = losses(trainer(1000, precision), &mut LoneRank(1));
    assert!(
        alone[44..].iter().sum::<f64>() < alone[..6].iter().sum::<f64>(),
        "it learns"
    );
    for ranks in [2, 3] {
        let buffers: Vec<_> = (0..ranks).map(|_| Mutex::default()).collect();
        let (buffers, barrier, alone) = (&buffers[..], &Barrier::new(ranks), &alone);
        std::thread::scope(|scope| {
            for rank in 0..ranks {
                scope.spawn(move || {
                    tch::set_num_threads(1);
                    assert_agree(
                        &losses(
                            trainer(1000, precision),
                            &mut Threads {
                                rank,
                                buffers,
                                barrier,
                            },
                        ),
                        alone,
                        bound,
                    );
                });
            }
        });
    }
}

/// Fails one sum, which goes on writing to its buffer afterwards, as Gloo's does.
#[derive(Default)]
struct LateWriter {
    abandoned: Vec<Tensor>,
    has_failed: bool,
}

impl GradientReducer for LateWriter {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn start_sum(&mut self, part: &Tensor) {
        if !self.has_failed {
            self.abandoned.push(part.shallow_clone());
        }
    }

    fn finish_sums(&mut self) -> Result<()> {
        ensure!(
            std::mem::replace(&mut self.has_failed, true),
            "a peer froze"
        );
        self.abandoned
            .iter_mut()
            .for_each(|part| drop(part.fill_(7.0)));
        Ok(())
    }
}

#[test]
fn a_failed_sum_and_a_copied_state_change_nothing() {
    let [mut uninterrupted, mut interrupted, mut copy] =
        [(); 3].map(|()| trainer(1000, Precision::Fast));
    take_steps(&mut uninterrupted, &mut LoneRank(1), 10);
    let mut late_writer = LateWriter::default();
    assert!(interrupted.step(&mut late_writer).is_err());
    take_steps(&mut interrupted, &mut late_writer, 5);
    assert_ne!(copy.fingerprint(), interrupted.fingerprint());
    copy.load(&interrupted.state(tch::Device::Cpu)).unwrap();
    take_steps(&mut copy, &mut LoneRank(1), 5);
    assert_eq!(
        (copy.losses(), copy.fingerprint()),
        (uninterrupted.losses(), uninterrupted.fingerprint())
    );
}

/// One of two ranks whose equal shares make each sum twice its own. From the exchange at which the other aborts,
/// it gets noise and no error, as from NCCL.
struct Survivor {
    exchanges_before_abort: Cell<usize>,
}

impl Transport for Survivor {
    fn exchange(&self, tensor: &Tensor, _: Option<usize>) -> Result<(), String> {
        let left = self.exchanges_before_abort.get();
        self.exchanges_before_abort.set(left.saturating_sub(1));
        let mut tensor = tensor.shallow_clone();
        tensor += if left > 0 {
            tensor.copy()
        } else {
            tensor.ones_like()
        };
        Ok(())
    }
}

impl GradientReducer for Confirmed<Survivor> {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        2
    }

    fn start_sum(&mut self, part: &Tensor) {
        self.exchange(part, None);
    }

    fn finish_sums(&mut self) -> Result<()> {
        self.confirm().map_err(anyhow::Error::msg)
    }
}

#[test]
fn noise_from_an_aborted_rank_never_becomes_a_step() {
    let after_abort_at = |exchanges: usize, steps| {
        let survivor = Survivor {
            exchanges_before_abort: exchanges.into(),
        };
        let mut reducer = Confirmed::new(Ok(survivor), 2, 1, tch::Device::Cpu);
        let mut trainer = trainer(1000, Precision::Float32);
        (0..steps).for_each(|_| drop(trainer.step(&mut reducer)));
        (trainer.steps_done(), trainer.fingerprint())
    };
    // Two buckets and the confirmation.
    const EXCHANGES_IN_A_STEP: usize = 3;
    for exchanges in 0..3 * EXCHANGES_IN_A_STEP {
        let whole_steps = exchanges / EXCHANGES_IN_A_STEP;
        let expected = after_abort_at(usize::MAX, whole_steps);
        assert_eq!(expected.0, whole_steps as u64);
        assert_eq!(after_abort_at(exchanges, 4), expected);
    }
}

#[test]
fn the_buckets_cover_the_sums_once_at_any_depth() {
    let config = serde_json::json!({"model_type": "bert", "hidden_size": 1, "intermediate_size": 1, "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 1});
    let bert = Architecture::from_config(&config).unwrap();
    for layers in 1..=25 {
        let tensors: Vec<Tensor> = (0..5 + 12 * layers).map(|_| Tensor::from(1.0)).collect();
        let parameters = Parameters::new(
            &tensors,
            &tensors[..2],
            PrecisionPolicy::on_cpu(Precision::Float32),
        );
        let buckets = parameters.buckets(&Architecture {
            layers,
            ..bert.clone()
        });
        assert_eq!(
            (buckets[buckets.len() - 1].start, buckets[0].end),
            (0, parameters.buffer.numel() as i64)
        );
        assert!(
            buckets
                .windows(2)
                .all(|two| two[1].end == two[0].start && !two[1].is_empty())
        );
    }
}
