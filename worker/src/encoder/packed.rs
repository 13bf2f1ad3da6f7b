//! A batch with no padding: flat token ids plus offsets.

use tch::{Device, Kind, Tensor};

use super::Tokens;
use crate::tensors::indices;

pub struct Packed {
    /// For each token: its id, its position and the number of its text.
    pub ids: Tensor,
    pub positions: Tensor,
    pub owners: Tensor,
    /// Each text's first token, and then the number of tokens: on the host, and as int32 on the device.
    pub starts: Vec<usize>,
    pub device_starts: Tensor,
    pub longest: usize,
}

impl Packed {
    pub fn new(tokens: &Tokens, texts: &[usize], first_position: usize, device: Device) -> Self {
        let lengths = || texts.iter().map(|&text| tokens.of(text).len());
        let mut starts = vec![0];
        lengths().for_each(|length| starts.push(starts[starts.len() - 1] + length));
        let total = starts[texts.len()] as i64;

        let ids = texts
            .iter()
            .flat_map(|&text| tokens.of(text))
            .map(|&id| id as usize);
        let positions = lengths().flat_map(|length| first_position..first_position + length);
        let owners = lengths()
            .enumerate()
            .flat_map(|(owner, length)| std::iter::repeat_n(owner, length));
        // One transfer for all four.
        let all = indices(
            ids.chain(positions)
                .chain(owners)
                .chain(starts.iter().copied()),
            device,
        );
        Self {
            ids: all.narrow(0, 0, total),
            positions: all.narrow(0, total, total),
            owners: all.narrow(0, 2 * total, total),
            device_starts: all
                .narrow(0, 3 * total, starts.len() as i64)
                .to_kind(Kind::Int),
            starts,
            longest: lengths().max().unwrap_or(0),
        }
    }

    pub fn texts(&self) -> i64 {
        self.starts.len() as i64 - 1
    }

    pub fn firsts(&self) -> Tensor {
        self.device_starts.narrow(0, 0, self.texts())
    }

    /// A column of each text's number of tokens.
    pub fn lengths(&self) -> Tensor {
        (self.device_starts.narrow(0, 1, self.texts()) - self.firsts()).unsqueeze(1)
    }
}

/// Cuts `items` into runs of about equal cost, none over `budget` unless one item is.
pub fn runs_within<T>(
    mut items: &[T],
    budget: usize,
    cost: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    let mut left: usize = items.iter().map(&cost).sum();
    std::iter::from_fn(move || {
        let even = left.div_ceil(left.div_ceil(budget).max(1));
        let (mut count, mut spent) = (1, cost(items.first()?));
        while let Some(next) = items
            .get(count)
            .map(&cost)
            .filter(|next| spent < even && spent + next <= budget)
        {
            (count, spent) = (count + 1, spent + next);
        }
        left -= spent;
        items.split_off(..count)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn runs_keep_every_item_and_the_budget(costs in prop::collection::vec(1..60usize, 0..80), budget in 1..200usize) {
            let runs: Vec<&[usize]> = runs_within(&costs, budget, |&cost| cost).collect();
            prop_assert_eq!(&runs.concat(), &costs);
            prop_assert!(runs.iter().all(|run| run.len() == 1 || run.iter().sum::<usize>() <= budget));
        }
    }

    #[test]
    fn a_little_over_budget_gives_two_halves_and_no_crumb() {
        let lengths: Vec<usize> = runs_within(&[10; 11], 100, |&cost| cost)
            .map(<[_]>::len)
            .collect();
        assert_eq!(lengths, [6, 5]);
    }
}
