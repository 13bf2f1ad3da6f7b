//! The loop that grouping and choosing share: cut micro-clusters, group them, place the texts, refit the space.

use ndarray::{ArrayView2, Axis};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::constraints::answers::Constraints;
use crate::constraints::sampling::{Balance, SamplingScheme};
use crate::features::Features;
use crate::graph::linkage::geometric_linkages;
use crate::graph::micro_clusters::MicroClusters;
use crate::graph::regression::Regression;
use crate::infer::aggregate::AggregatedConstraints;
use crate::infer::granularity::{coarsest_fit, share_truly_same};
use crate::infer::noise::{NoiseRates, fit_prior};
use crate::infer::partition::{MergeRule, Partition};
use crate::infer::posterior::Posterior;
use crate::infer::previous::{self, PreviousLabel, PreviousModel};
use crate::infer::prior::Prior;
use crate::infer::sample::Sample;
use crate::infer::unnamed::limit_unnamed_topics;
use crate::linalg::{group_centres, group_count, nearest};
use crate::params::inference::{
    ANSWERED_SHRINKAGE, GUESSED_SHRINKAGE, MERGE_MARGIN, MIN_UNCERTAINTY, NOVEL_UNCERTAINTY,
    PICKED_MERGE_BONUS,
};

/// A bounded sample of the rows, and what has been learnt about it so far.
pub(crate) struct InferenceState {
    pub sample: Sample,
    /// How much each text needs a micro-cluster near it.
    uncertainty: Vec<f32>,
    pub(super) prior: Prior,
    pub noise_rates: NoiseRates,
    /// The share of texts that the latest placement expects to have right, if answered texts can tell.
    pub expected_accuracy: Option<f32>,
    /// If the pairs were balanced to have a surplus of "same".
    pub balance: Option<Balance>,
    /// Whether labels outnumber the answers.
    is_from_labels: bool,
    rng: ChaCha8Rng,
    previous: Option<PreviousModel>,
}

/// The sample cut into micro-clusters, which are grouped as far as the evidence confirms.
pub(crate) struct InitialPartition {
    pub micro_clusters: MicroClusters,
    pub confirmed: Partition,
    pub micro_cluster_of_row: Vec<usize>,
    /// Each micro-cluster's; none without a previous model.
    pub previous_labels: Vec<PreviousLabel>,
    pub(super) label_of_micro_cluster: Vec<Option<usize>>,
    pub(super) regression: Regression,
}

impl InferenceState {
    /// Samples the `constrained_rows`, which are in ascending order, and the first other rows. With a `previous`,
    /// old and new rows may stand apart, so the others are taken at random.
    pub fn new(
        features: Features,
        constraints: &Constraints,
        constrained_rows: &[usize],
        previous: Option<PreviousModel>,
        seed: u64,
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let sample = Sample::new(
            features,
            constrained_rows,
            previous.is_some().then_some(&mut rng),
        );
        Self {
            uncertainty: vec![1.0; sample.rows.len()],
            sample,
            prior: Prior::default(),
            noise_rates: NoiseRates::default(),
            expected_accuracy: None,
            balance: SamplingScheme::of(features.vectors, constraints).balance(),
            is_from_labels: constraints.labels.iter().flatten().count()
                > constraints.answers.len() + constraints.picks.len(),
            rng,
            previous,
        }
    }

    /// Cuts a micro-cluster around each of the `constrained_rows` and `free` more, and groups them on the evidence.
    pub fn initial_partition(
        &mut self,
        vectors: ArrayView2<f32>,
        constraints: &Constraints,
        constrained_rows: &[usize],
        free: usize,
    ) -> InitialPartition {
        let (constrained_points, anchor_texts): (Vec<usize>, Vec<usize>) = constrained_rows
            .iter()
            .filter_map(|&row| Some((row, self.sample.text_of_row[row]?)))
            .unzip();
        let is_novel = |row: usize| {
            self.previous
                .as_ref()
                .is_some_and(|previous| previous.novel[row])
        };
        let uncertainty: Vec<f32> = (self.uncertainty.iter().zip(&self.sample.rows))
            .map(|(&uncertainty, &row)| {
                uncertainty
                    * if is_novel(row) {
                        NOVEL_UNCERTAINTY
                    } else {
                        1.0
                    }
            })
            .collect();
        let micro_clusters = MicroClusters::cut(
            &self.sample.seen,
            &self.sample.smooth,
            &anchor_texts,
            free,
            &uncertainty,
            &mut self.rng,
        );
        let micro_cluster_of_row = self.micro_cluster_of_rows(vectors, &micro_clusters);
        let mut aggregated = AggregatedConstraints::gather(
            constraints,
            &micro_cluster_of_row,
            &constrained_points,
            micro_clusters.len(),
        );
        let previous_labels = (self.previous.as_ref()).map_or_else(Vec::new, |previous| {
            previous.previous_labels(&micro_cluster_of_row, micro_clusters.len())
        });
        for (judged, previous_label) in aggregated.judged.iter_mut().zip(&previous_labels) {
            *judged |= matches!(previous_label, PreviousLabel::Of(_));
        }

        let subjects = match micro_clusters.constrained {
            0 => group_centres(
                self.sample.plain.view(),
                &micro_clusters.of_text,
                micro_clusters.len(),
            ),
            _ => self
                .sample
                .plain
                .select(Axis(0), &micro_clusters.representatives),
        };
        let regression = Regression::new(subjects.view(), &aggregated.judged);
        let linkages = geometric_linkages(
            &micro_clusters,
            &self.sample.neighbours,
            &regression.pulls(subjects.view()),
        );
        let mut confirmed = Partition::new(
            linkages,
            &micro_clusters,
            aggregated.judged.clone(),
            self.prior,
        );
        if let Some(noise_rates) = aggregated.noise_rates(&confirmed) {
            self.noise_rates = noise_rates;
        }
        previous::link(&mut confirmed, &previous_labels);
        aggregated.apply(&mut confirmed, &self.noise_rates, self.balance);
        self.prior = fit_prior(&confirmed);
        confirmed.prior = self.prior;
        InitialPartition {
            micro_clusters,
            confirmed,
            micro_cluster_of_row,
            previous_labels,
            label_of_micro_cluster: aggregated.label_of_micro_cluster,
            regression,
        }
    }

    /// Rows outside the sample join the nearest micro-cluster.
    fn micro_cluster_of_rows(
        &self,
        vectors: ArrayView2<f32>,
        micro_clusters: &MicroClusters,
    ) -> Vec<usize> {
        if self.sample.rows.len() == vectors.nrows() {
            return micro_clusters.of_text.clone();
        }
        let closest = nearest(
            self.sample.whitening.view(vectors).view(),
            micro_clusters.vectors.view(),
        );
        (self.sample.text_of_row.iter().zip(closest))
            .map(|(text, (micro_cluster, _))| {
                text.map_or(micro_cluster, |text| micro_clusters.of_text[text])
            })
            .collect()
    }

    /// The likeliest topics: the vectors decide what the evidence left open.
    pub fn topics(
        &self,
        vectors: ArrayView2<f32>,
        constraints: &Constraints,
        initial_partition: &InitialPartition,
    ) -> Partition {
        if initial_partition.micro_clusters.constrained == 0 {
            let same_share = (self.balance.map(|balance| balance.same_share))
                .or_else(|| share_truly_same(vectors, constraints, self.noise_rates.overall));
            return coarsest_fit(&initial_partition.confirmed, same_share);
        }
        let mut topics = initial_partition.confirmed.clone();
        // A wrong merger loses a whole topic, while a missed one loses the lesser part of one.
        topics.prior = if self.is_from_labels && self.previous.is_none() {
            // Labels may leave classes out, and a prior that was fitted to them expects none that they lack.
            Prior::default().shifted(-MERGE_MARGIN)
        } else {
            let classes = initial_partition.label_of_micro_cluster.iter().flatten();
            let picked =
                classes.count() as f32 / initial_partition.micro_clusters.constrained as f32;
            let share = if self.is_from_labels {
                0.0
            } else {
                picked.min(1.0)
            };
            topics
                .prior
                .shifted(share * PICKED_MERGE_BONUS - (1.0 - share) * MERGE_MARGIN)
        };
        topics.settle(MergeRule::Likely);
        topics.fold_fragments();
        if self.previous.is_none() {
            limit_unnamed_topics(&mut topics, constraints, vectors.nrows());
        }
        topics
    }

    /// Fits the space to the topics that the texts are now believed to have.
    pub fn refit(
        &mut self,
        constraints: &Constraints,
        initial_partition: &InitialPartition,
        posteriors: &[Posterior],
    ) {
        let topic_of: Vec<usize> = self
            .sample
            .rows
            .iter()
            .map(|&row| posteriors[row].topic())
            .collect();
        let mut shrink = ANSWERED_SHRINKAGE;
        if initial_partition.micro_clusters.constrained > 0 {
            self.uncertainty = self
                .sample
                .rows
                .iter()
                .map(|&row| 1.0 + MIN_UNCERTAINTY - posteriors[row].certainty())
                .collect();
        } else {
            // Whitening by guessed topics would erase the very directions that part two merged ones.
            let topics = group_count(&topic_of);
            shrink +=
                6.0 * GUESSED_SHRINKAGE * topics as f32 / (1 + constraints.same_count()) as f32;
        }
        self.sample.whiten(&topic_of, shrink);
    }
}
