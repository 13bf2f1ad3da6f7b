//! What a finished training hands over, so that a model can be made of it.

use crate::classify::decision::ScoredTexts;
use anyhow::Result;
use cctop_common::Digest;
use cctop_common::columns::Columns;
use cctop_common::job::supervision::{PseudoLabels, Supervision};
use cctop_common::model::{AnnotatorRecord, HeadConfig, HeadKind, Origin};
use ndarray::{Array2, ArrayView2, Axis};

use crate::classify::calibration::calibrated_head;
use crate::classify::support::Support;
use crate::describe::naming::Namer;

/// The texts that a head was trained on, and what is known about them.
pub struct TrainingRun<'a> {
    /// The id of the model to be made.
    pub id: Digest,
    pub columns: Columns,
    /// How the model was made, without its noise rate and its training curves.
    pub origin: Origin,
    /// There is at least one text.
    pub texts: &'a [String],
    /// What the encoder read of each.
    pub cleaned: &'a [String],
    /// Each text's unit vector, in the space of the head's input.
    pub vectors: ArrayView2<'a, f32>,
    /// The unit vectors from before the linear map, if the head is to record where they lie.
    pub unmapped: Option<ArrayView2<'a, f32>>,
    /// In an update to another encoder, the unit vectors that the parent's encoder gives the texts.
    pub parent_vectors: Option<ArrayView2<'a, f32>>,
    pub supervision: &'a Supervision,
    /// The result of topic inference, if the recipe has that stage.
    pub pseudo_labels: Option<PseudoLabels>,
    /// Names the topics that have neither a label nor an earlier name.
    pub namer: &'a dyn Namer,
}

/// A head, applied to the texts of a [`TrainingRun`]. It keeps tensors out of this crate.
pub trait TrainedHead {
    /// The number of logits that it gives a text.
    fn rows(&self) -> usize;
    /// Each text's best row, with how well the text fits.
    fn best_rows(&self) -> Vec<(usize, f32)>;
    /// Each text's topic, if the rows lead to topics as `record` says.
    fn predict(&self, record: &HeadConfig) -> Result<Vec<u32>>;
    /// The texts with their logits.
    fn scored(&self) -> ScoredTexts;
    /// The encoder's unit vectors of the texts.
    fn unmapped(&self) -> Array2<f32>;
    /// The softmax temperature at which the texts have this mean confidence.
    fn temperature(&self, mean_confidence: f32) -> f32;
    /// The unit rows of a head of prototypes.
    fn prototypes(&self) -> Array2<f32>;
    /// What the words of these texts add to their cosine with each row.
    fn word_leans(&self, texts: &[usize]) -> Array2<f32>;
    /// Replaces the rows of a head of prototypes. The last are new, and each takes the words of an `overruled` one.
    fn set_prototypes(&mut self, prototypes: ArrayView2<f32>, overruled: &[usize]);
    /// Gives it the centres of a [`Support`].
    fn set_centres(&mut self, centres: ArrayView2<f32>);
    /// Gives it a score for each of so many `topics`, fitted to these rows' sets of topics, in place of any it had.
    fn fit_scores(&mut self, sets: &[(usize, Vec<usize>)], topics: usize);
}

impl TrainingRun<'_> {
    /// Calibrates a new `head` on these `texts`. `best_rows` is what it gave all texts.
    pub(crate) fn calibrate(
        &self,
        head: &mut impl TrainedHead,
        kind: HeadKind,
        topic_of_row: Vec<u32>,
        best_rows: &[(usize, f32)],
        texts: &[usize],
    ) -> HeadConfig {
        let (rows, mut fits): (Vec<usize>, Vec<f32>) =
            texts.iter().map(|&text| best_rows[text]).unzip();
        // A head has memorised its texts, so it is made as confident as inference expects it to be right.
        let target = (self.pseudo_labels.as_ref()).and_then(|labels| labels.mean_confidence);
        let temperature = target.map_or(1.0, |mean_confidence| head.temperature(mean_confidence));
        if let Some(vectors) = self.unmapped {
            let support = Support::fit(vectors.select(Axis(0), texts).view(), &rows);
            head.set_centres(support.centres.view());
            fits.iter_mut()
                .zip(support.left_out)
                .for_each(|(fit, more)| *fit += more);
        }
        calibrated_head(kind, topic_of_row, fits, temperature)
    }

    /// How the model was made, with what inference has learnt about the answers.
    pub(crate) fn origin(&self) -> Origin {
        let Some(estimates) = &self.pseudo_labels else {
            return self.origin.clone();
        };
        let Supervision {
            annotators,
            origins,
            picks,
            ..
        } = self.supervision;
        let given_by = || {
            origins
                .iter()
                .map(|one| one.annotator)
                .chain(picks.iter().map(|one| one.annotator))
        };
        let record =
            |(annotator, (name, &reliability)): (usize, (&String, &f32))| AnnotatorRecord {
                name: name.clone(),
                answers: given_by().filter(|&other| other == annotator).count(),
                reliability,
            };
        let mut annotators = Vec::from_iter(
            annotators
                .iter()
                .zip(&estimates.reliability)
                .enumerate()
                .map(record),
        );
        annotators.retain(|one| one.answers > 0);
        Origin {
            estimated_wrong_share: estimates.wrong_share,
            annotators: if annotators.len() > 1
                || annotators.iter().any(|one| one.reliability == 0.0)
            {
                annotators
            } else {
                Vec::new()
            },
            ..self.origin.clone()
        }
    }

    /// How many of the input's rows each text stands for. A text outside the sample stands for none.
    pub(crate) fn sample_weights(&self) -> Vec<f64> {
        let repeats = || self.supervision.repeats.iter().copied().map(f64::from);
        let scale = self.supervision.texts as f64 / repeats().sum::<f64>();
        let mut weights: Vec<f64> = repeats().map(|count| count * scale).collect();
        weights.resize(self.texts.len(), 0.0);
        weights
    }
}
