//! What the sampled texts' vectors give: their places on the map, and which are typical.

use anyhow::Result;
use cctop_clustering::describe::projection::layout_2d;
use cctop_clustering::linalg::most_typical_first;
use cctop_common::Context;
use cctop_common::job::Job;
use cctop_common::model::EncoderSpec;
use cctop_common::options::Precision;
use ndarray::Array2;

use super::counts::ReportData;
use crate::client::JobInputs;
use crate::client::Session;
use crate::data::predictions::unit_vectors;

pub struct Projection {
    /// Two coordinates for each sampled text.
    pub places: Array2<f32>,
    /// For each topic, its sampled texts that are not unknown, the most typical first.
    pub typical: Vec<Vec<usize>>,
}

impl Projection {
    pub(super) fn new(
        data: &ReportData,
        encoder: &EncoderSpec,
        precision: Precision,
        session: &mut Session,
        context: &Context,
    ) -> Result<Self> {
        let texts = Vec::from_iter(data.sampled_texts.iter().map(|sampled| &*sampled.text));
        let vectors = embed(&texts, encoder.clone(), precision, session, context)?;
        let mut members = vec![Vec::new(); data.model.topics.len()];
        for (number, sampled) in data.sampled_texts.iter().enumerate() {
            if !sampled.unknown {
                members[sampled.topic].push(number);
            }
        }
        let typical = |members: &Vec<usize>| most_typical_first(vectors.view(), members);
        Ok(Self {
            places: match texts.is_empty() {
                true => Array2::zeros((0, 2)),
                false => layout_2d(vectors.view()),
            },
            typical: members.iter().map(typical).collect(),
        })
    }
}

/// Unit vectors. The encoder's files went up with the predictions' job.
pub fn embed(
    texts: &[&str],
    encoder: EncoderSpec,
    precision: Precision,
    session: &mut Session,
    context: &Context,
) -> Result<Array2<f32>> {
    let (mut job_inputs, width) = (JobInputs::new(context)?, encoder.width());
    let job = Job::Embed {
        encoder,
        shards: job_inputs.add_texts(texts.iter().copied())?,
        precision,
    };
    let outputs = session.run(&job, &job_inputs)?;
    unit_vectors(session, &outputs, width)
}
