//! How well topics agree with classes.

use ndarray::Array2;
use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;

/// The most classes, or topics, that are worth matching: it takes cubic time.
pub const MAX_CLASSES: usize = 3000;

/// How many texts of each class fell in each topic.
pub struct ConfusionMatrix {
    counts: Matrix<i64>,
    class_sizes: Vec<f64>,
    topic_sizes: Vec<f64>,
    total: f64,
}

impl ConfusionMatrix {
    /// Takes each text's class and topic, numbered from 0. There must be a text.
    pub fn new(texts: &[(usize, usize)]) -> Self {
        let (classes, topics) = texts.iter().fold((0, 0), |most, &(class, topic)| {
            (most.0.max(class + 1), most.1.max(topic + 1))
        });
        let mut confusion = Self {
            counts: Matrix::new(classes, topics, 0),
            class_sizes: vec![0.0; classes],
            topic_sizes: vec![0.0; topics],
            total: texts.len() as f64,
        };
        for &(class, topic) in texts {
            confusion.counts[(class, topic)] += 1;
            confusion.class_sizes[class] += 1.0;
            confusion.topic_sizes[topic] += 1.0;
        }
        confusion
    }

    /// A row for each class.
    pub fn rows(&self) -> impl Iterator<Item = &[i64]> {
        self.counts.iter()
    }

    /// The one-to-one pairs of class and topic that cover the most texts.
    pub fn matching(&self) -> Vec<(usize, usize)> {
        // The solver needs at least as many columns as rows.
        if self.counts.rows <= self.counts.columns {
            kuhn_munkres(&self.counts)
                .1
                .into_iter()
                .enumerate()
                .collect()
        } else {
            kuhn_munkres(&self.counts.transposed())
                .1
                .into_iter()
                .zip(0..)
                .collect()
        }
    }

    /// The share of texts that the best matching covers: texts in surplus topics are errors.
    pub fn accuracy(&self) -> f64 {
        self.matching()
            .into_iter()
            .map(|cell| self.counts[cell])
            .sum::<i64>() as f64
            / self.total
    }

    /// Mutual information over the arithmetic mean of the two entropies, as in the CC-Top paper.
    pub fn nmi_arithmetic(&self) -> f64 {
        self.nmi(|a, b| (a + b) / 2.0)
    }

    pub fn nmi_geometric(&self) -> f64 {
        self.nmi(|a, b| (a * b).sqrt())
    }

    fn nmi(&self, mean: fn(f64, f64) -> f64) -> f64 {
        let classes = self.entropy(self.class_sizes.iter().copied());
        let topics = self.entropy(self.topic_sizes.iter().copied());
        match (classes > 0.0, topics > 0.0) {
            (true, true) => ((classes + topics - self.entropy(self.cells()))
                / mean(classes, topics))
            .clamp(0.0, 1.0),
            // One class and one topic agree perfectly.
            (false, false) => 1.0,
            _ => 0.0,
        }
    }

    pub fn adjusted_rand_index(&self) -> f64 {
        let pairs = |size: f64| size * (size - 1.0) / 2.0;
        let in_both: f64 = self.cells().map(pairs).sum();
        let [in_class, in_topic] = [&self.class_sizes, &self.topic_sizes]
            .map(|sizes| sizes.iter().copied().map(pairs).sum::<f64>());
        if in_both == in_class && in_both == in_topic {
            return 1.0;
        }
        let by_chance = in_class * in_topic / pairs(self.total);
        (in_both - by_chance) / ((in_class + in_topic) / 2.0 - by_chance)
    }

    /// The topics that hold at least `min_share` of the texts, and at least one.
    pub fn topics_found(&self, min_share: f64) -> usize {
        self.topic_sizes
            .iter()
            .filter(|&&size| size > 0.0 && size / self.total >= min_share)
            .count()
    }

    fn cells(&self) -> impl Iterator<Item = f64> {
        self.counts.values().map(|&count| count as f64)
    }

    fn entropy(&self, sizes: impl Iterator<Item = f64>) -> f64 {
        sizes
            .filter(|&size| size > 0.0)
            .map(|size| size / self.total * (self.total / size).ln())
            .sum()
    }
}

/// The share of held-out answers that these topics agree with. Both kinds of pair weigh alike, however rare one is.
pub fn answer_agreement(
    topic_of_text: &[usize],
    pairs: &[(usize, usize, bool)],
    classes: &[(usize, usize)],
) -> f64 {
    let share = |kind: bool| {
        let own = || pairs.iter().filter(move |pair| pair.2 == kind);
        let right = own().filter(|&&(a, b, same)| same == (topic_of_text[a] == topic_of_text[b]));
        own()
            .next()
            .map(|_| right.count() as f64 / own().count() as f64)
    };
    let shares = Vec::from_iter([true, false].into_iter().filter_map(share));
    let mut right = pairs.len() as f64 * shares.iter().sum::<f64>() / shares.len().max(1) as f64;
    if !classes.is_empty() {
        let both = Vec::from_iter(
            classes
                .iter()
                .map(|&(text, class)| (class, topic_of_text[text])),
        );
        right += classes.len() as f64 * ConfusionMatrix::new(&both).accuracy();
    }
    right / (pairs.len() + classes.len()) as f64
}

/// One less the Brier score of the chance that a pair shares a topic. Unlike accuracy, it shows
/// progress before any text changes its topic. Both kinds of answer weigh alike, however rare one is.
pub fn pair_agreement(chances: &Array2<f32>, pairs: &[(usize, usize, bool)]) -> f64 {
    let error = |kind: bool| {
        let errors: Vec<f64> = (pairs.iter().filter(|pair| pair.2 == kind))
            .map(|&(a, b, same)| f64::from(chances.row(a).dot(&chances.row(b)) - f32::from(same)))
            .collect();
        let squares: f64 = errors.iter().map(|error| error * error).sum();
        (!errors.is_empty()).then(|| squares / errors.len() as f64)
    };
    let errors: Vec<f64> = [true, false].into_iter().filter_map(error).collect();
    1.0 - errors.iter().sum::<f64>() / errors.len().max(1) as f64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_split_class_counts_only_its_larger_part() {
        let confusion = ConfusionMatrix::new(&[(0, 0), (0, 0), (0, 2), (1, 1)]);
        assert_eq!(confusion.accuracy(), 0.75);
        assert_eq!(
            [0.25, 0.26].map(|share| confusion.topics_found(share)),
            [3, 1]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn scores_are_symmetric_and_perfect_for_a_renaming(texts in prop::collection::vec((0..6usize, 0..4usize), 1..60)) {
            let scores = |texts: Vec<(usize, usize)>| {
                let confusion = ConfusionMatrix::new(&texts);
                [confusion.accuracy(), confusion.nmi_arithmetic(), confusion.nmi_geometric(), confusion.adjusted_rand_index()]
            };
            let swapped = scores(texts.iter().map(|&(class, topic)| (topic, class)).collect());
            let renamed = scores(texts.iter().map(|&(class, _)| (class, 9 - class)).collect());
            prop_assert!(scores(texts).iter().zip(swapped).all(|(a, b)| (a - b).abs() < 1e-9));
            prop_assert!(renamed.iter().all(|score| (score - 1.0).abs() < 1e-9));
        }
    }
}
