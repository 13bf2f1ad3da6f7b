//! Answers that follow from others: what holds for a text holds for those that are the same as it.
//!
//! Chosen questions pair texts that are already close, which teaches an encoder little. The ends of
//! a chain of them are far apart.

use crate::params::constraints::MAX_CHAIN_LENGTH;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use crate::constraints::answers::{Answer, Pick};

/// For each pick, a pair with another of its class and a pair with one of another class, as far as there are such.
pub fn pairs_of_picks(picks: &[Pick], seed: u64) -> Vec<Answer> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut sorted = picks.to_vec();
    sorted.sort_by_key(|pick| pick.class);
    let (mut pairs, mut start) = (Vec::new(), 0);
    for class in sorted.chunk_by(|a, b| a.class == b.class) {
        let others = sorted.len() - class.len();
        for (place, pick) in class.iter().enumerate() {
            pairs.push(Answer::new(
                pick.row,
                class[(place + 1) % class.len()].row,
                true,
            ));
            if others > 0 {
                let other = (start + class.len() + rng.random_range(0..others)) % sorted.len();
                pairs.push(Answer::new(pick.row, sorted[other].row, false));
            }
        }
        start += class.len();
    }
    pairs.retain(|pair| pair.a != pair.b);
    pairs
}

/// Up to `count` of the `answers`, each with both ends moved along "same" answers.
pub fn implied_answers(answers: &[Answer], count: usize, seed: u64) -> Vec<Answer> {
    let rows = answers
        .iter()
        .map(|answer| answer.a.max(answer.b) + 1)
        .max()
        .unwrap_or(0);
    let mut mates = vec![Vec::new(); rows];
    for answer in answers.iter().filter(|answer| answer.same) {
        mates[answer.a].push(answer.b);
        mates[answer.b].push(answer.a);
    }
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut walk = |mut here: usize, mut before: usize| {
        for _ in 0..rng.random_range(0..=MAX_CHAIN_LENGTH) {
            let onward = mates[here].iter().filter(|&&mate| mate != before);
            let Some(&next) = onward.choose(&mut rng) else {
                break;
            };
            (before, here) = (here, next);
        }
        here
    };
    let moved = answers
        .iter()
        .cycle()
        .take(count)
        .map(|&answer @ Answer { a, b, .. }| Answer {
            a: walk(a, b),
            b: walk(b, a),
            ..answer
        });
    moved.filter(|answer| answer.a != answer.b).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_imply_true_pairs_of_both_kinds() {
        let picks = Vec::from_iter((0..9).map(|row| Pick {
            by_model: false,
            row,
            class: row / 4,
            annotator: 0,
        }));
        let pairs = pairs_of_picks(&picks, 0);
        assert!(
            pairs
                .iter()
                .all(|pair| pair.same == (pair.a / 4 == pair.b / 4))
        );
        assert_eq!(
            (pairs.len(), pairs.iter().filter(|pair| pair.same).count()),
            (17, 8)
        );
    }

    #[test]
    fn implied_answers_are_true_and_reach_the_ends_of_chains() {
        // Rows 0 to 4 are one chain, rows 5 to 9 another, and one answer parts them.
        let chains = (0..9).map(|a| Answer::new(a, a + 1, a != 4));
        let implied = implied_answers(&chains.collect::<Vec<_>>(), 500, 0);
        assert!(
            implied
                .iter()
                .all(|answer| answer.same == (answer.a / 5 == answer.b / 5))
        );
        for (a, b, same) in [(0, 4, true), (0, 9, false)] {
            assert!(implied.contains(&Answer::new(a, b, same)));
        }
        assert_eq!(implied_answers(&[], 10, 0), []);
    }
}
