//! Fetches the predictions or the vectors of a finished job.

use anyhow::{Context as _, Result};
use cctop_clustering::classify::decision::ScoredTexts;
use cctop_clustering::features::OwnedFeatures;
use cctop_clustering::linalg::normalize_rows;
use cctop_clustering::words::WordVectors;
use cctop_common::job::output::{EmbedOutput, InspectOutput, Output, PredictOutput};
use cctop_common::job::{Job, Shard};
use cctop_common::model::{Classifier, Prediction};
use cctop_common::options::Precision;
use cctop_common::word_counts::WordCounts;
use cctop_common::{Context, Digest, arrays};
use ndarray::Array2;

use crate::client::{Client, JobInputs, Session};

/// A finished prediction job, whose results are fetched a shard at a time.
pub struct Predictions {
    pub session: Session,
    pub outputs: Vec<Output>,
    fetched: usize,
    shard: std::vec::IntoIter<Prediction>,
}

/// The job that predicts the topics of the texts in the `shards`.
pub fn prediction_job(classifier: &Classifier, shards: &[Shard], precision: Precision) -> Job {
    Job::Predict {
        classifier: classifier.clone(),
        shards: shards.into(),
        precision,
    }
}

impl Predictions {
    /// Runs a [`prediction_job`].
    pub fn compute(
        client: &Client,
        job: &Job,
        inputs: &JobInputs,
        context: &Context,
    ) -> Result<Self> {
        let mut session = client.session(context)?;
        let outputs = session.run(job, inputs)?;
        Ok(Self::new(session, outputs))
    }

    pub fn new(session: Session, outputs: Vec<Output>) -> Self {
        Self {
            session,
            outputs,
            fetched: 0,
            shard: Default::default(),
        }
    }

    /// The prediction for the next text, in the order in which the texts were sent.
    pub fn take(&mut self) -> Result<Prediction> {
        if let (0, Some(output)) = (self.shard.len(), self.outputs.get(self.fetched)) {
            let blob = self
                .session
                .fetch(output.parse::<PredictOutput>()?.predictions)?;
            self.shard = serde_json::from_slice::<Vec<_>>(&blob)?.into_iter();
            self.fetched += 1;
        }
        self.shard
            .next()
            .context("the job gave fewer predictions than texts")
    }
}

/// The vectors that a job's `outputs` hold, each at length one.
pub fn unit_vectors(
    session: &mut Session,
    outputs: &[Output],
    width: usize,
) -> Result<Array2<f32>> {
    let mut values = Vec::new();
    for output in outputs {
        values.extend(arrays::from_bytes(
            &session.fetch(output.parse::<EmbedOutput>()?.vectors)?,
        ));
    }
    let mut vectors = Array2::from_shape_vec((values.len() / width, width), values)?;
    normalize_rows(&mut vectors);
    Ok(vectors)
}

/// The vectors and the words that a job's `outputs` hold.
pub fn features(session: &mut Session, outputs: &[Output], width: usize) -> Result<OwnedFeatures> {
    let mut counts = WordCounts::default();
    for output in outputs {
        if let Some(blob) = output.parse::<EmbedOutput>()?.words {
            counts.append_bytes(&session.fetch(blob)?)?;
        }
    }
    Ok(OwnedFeatures {
        vectors: unit_vectors(session, outputs, width)?,
        words: WordVectors::new(&counts),
    })
}

/// Has the head score the texts of the `shards`. With `finds_cuts`, it also returns the bytes that
/// the encoder reads of each cleaned text, where that is not all.
pub fn scored_texts(
    session: &mut Session,
    (classifier, precision): (&Classifier, Precision),
    shards: &[Shard],
    finds_cuts: bool,
    inputs: &JobInputs,
) -> Result<(ScoredTexts, Vec<Option<usize>>)> {
    let job = Job::Inspect {
        classifier: classifier.clone(),
        shards: shards.into(),
        precision,
        finds_cuts,
    };
    let outputs = session.run(&job, inputs)?;
    let (mut logits, mut cuts, mut hashes) = (Vec::new(), Vec::new(), Vec::new());
    for output in Output::parse_all::<InspectOutput>(&outputs)? {
        logits.extend(arrays::from_bytes(&session.fetch(output.logits)?));
        if let Some(blob) = output.cuts {
            cuts.extend(serde_json::from_slice::<Vec<Option<usize>>>(
                &session.fetch(blob)?,
            )?);
        }
    }
    for texts in inputs.texts(shards) {
        hashes.extend(texts?.iter().map(Digest::of));
    }
    let columns = classifier.head.topic_of_row.len() + classifier.head.topic_of_score.len();
    let scored = ScoredTexts {
        logits: Array2::from_shape_vec((hashes.len(), columns), logits)
            .context("the model's head does not match its topics")?,
        vectors: unit_vectors(session, &outputs, classifier.encoder.width())?,
        hashes,
    };
    Ok((scored, cuts))
}
