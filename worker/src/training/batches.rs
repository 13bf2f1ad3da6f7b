//! Which examples a step holds, and which of them a rank takes.

use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Example {
    Pair {
        a: usize,
        b: usize,
        same: bool,
    },
    Text {
        text: usize,
        class: usize,
        weight: f32,
    },
}

impl Example {
    pub fn texts(&self) -> impl Iterator<Item = usize> + use<> {
        let (first, second) = match *self {
            Self::Pair { a, b, .. } => (a, Some(b)),
            Self::Text { text, .. } => (text, None),
        };
        std::iter::once(first).chain(second)
    }
}

/// Every epoch is its own shuffle, so any step can be found without the ones before it.
pub struct Batches {
    size: usize,
    seed: u64,
    order: Vec<usize>,
    epoch: Option<u64>,
}

impl Batches {
    pub fn new(examples: usize, size: usize, seed: u64) -> Self {
        Self {
            size,
            seed,
            order: vec![0; examples],
            epoch: None,
        }
    }

    pub fn at(&mut self, step: u64) -> &[usize] {
        let per_epoch = self.order.len().div_ceil(self.size) as u64;
        let epoch = step / per_epoch;
        if self.epoch.replace(epoch) != Some(epoch) {
            self.order = (0..self.order.len()).collect();
            self.order.shuffle(&mut generator([self.seed, 0, epoch, 0]));
        }
        self.order
            .chunks(self.size)
            .nth((step % per_epoch) as usize)
            .expect("an epoch has that many batches")
    }
}

pub fn dropout_seed(seed: u64, step: u64, rank: usize) -> i64 {
    generator([seed, 1, step, rank as u64]).random_range(0..i64::MAX)
}

fn generator(key: [u64; 4]) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(bytemuck::cast(key.map(u64::to_le)))
}

/// A rank's run of the batch. Runs are about equal in cost, and one may be empty.
pub fn share<T>(batch: &[T], cost: impl Fn(&T) -> usize, rank: usize, ranks: usize) -> &[T] {
    let total: usize = batch.iter().map(&cost).sum();
    // An item belongs to the rank whose stretch of the total holds its middle.
    let owners: Vec<usize> = batch
        .iter()
        .scan(0, |before, item| {
            let twice_middle = 2 * *before + cost(item);
            *before += cost(item);
            Some(twice_middle * ranks / (2 * total))
        })
        .collect();
    &batch[owners.partition_point(|&owner| owner < rank)
        ..owners.partition_point(|&owner| owner <= rank)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Batches, share};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn shares_cover_the_batch_evenly(costs in prop::collection::vec(1..100usize, 1..50), ranks in 1..9usize) {
            let shares: Vec<&[usize]> = (0..ranks).map(|rank| share(&costs, |&cost| cost, rank, ranks)).collect();
            prop_assert_eq!(&shares.concat(), &costs);
            let fair = costs.iter().sum::<usize>() / ranks + costs.iter().max().unwrap();
            prop_assert!(shares.iter().all(|share| share.iter().sum::<usize>() <= fair));
        }

        #[test]
        fn an_epoch_holds_each_example_once_and_a_step_needs_no_history(examples in 1..60usize, size in 1..20usize, seed: u64) {
            let per_epoch = examples.div_ceil(size) as u64;
            let mut batches = Batches::new(examples, size, seed);
            let walked: Vec<Vec<usize>> = (0..2 * per_epoch).map(|step| batches.at(step).to_vec()).collect();
            let mut second = walked[per_epoch as usize..].concat();
            second.sort_unstable();
            prop_assert_eq!(second, (0..examples).collect::<Vec<_>>());
            prop_assert_eq!(&Batches::new(examples, size, seed).at(2 * per_epoch - 1).to_vec(), walked.last().unwrap());
        }
    }
}
