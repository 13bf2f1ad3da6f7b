//! Finds groups of texts that fit none of a model's topics.

use cctop_common::cleaning::Cleaner;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use cctop_clustering::describe::phrases::distinctive_phrases;
use cctop_clustering::novelty::{NovelCluster, RowStatus, novel_clusters};
use cctop_common::error::excerpt;
use cctop_common::job::Job;
use cctop_common::model::{EXAMPLE_CHARACTERS, EncoderSpec, Model};
use cctop_common::options::{POSITIVE, Recipe, check_range};
use cctop_common::{Context, Digest};
use cctop_tables::texts::{Corpus, Source};
use serde::Serialize;

use crate::client::{Client, JobInputs};
use crate::data::corpus::report_corpus;
use crate::data::predictions::unit_vectors;
use crate::data::replay_buffer::ReplayBuffer;
use crate::data::training_set::TrainingSet;
use crate::encoders::load_model;

const PHRASES: usize = 5;
const EXAMPLES: usize = 5;

/// Where to look for new topics.
#[derive(Clone, Debug, Default)]
pub struct DiscoverOptions {
    /// The model whose topics are known.
    pub model: PathBuf,
    pub texts: Source,
    /// The score that a group needs. The default is one that ordinary texts seldom reach.
    pub min_score: Option<f64>,
}

/// What is new among some texts.
#[derive(Clone, Debug, Serialize)]
pub struct Discovery {
    /// The model's id.
    pub model: Digest,
    /// The number of texts that were looked at and that the model does not hold.
    pub texts: usize,
    /// The groups, with the highest score first.
    pub groups: Vec<NovelGroup>,
}

/// Texts that resemble each other more than they resemble any topic.
#[derive(Clone, Debug, Serialize)]
pub struct NovelGroup {
    /// The log-likelihood ratio against there being no new topic here.
    pub score: f64,
    pub size: u64,
    pub phrases: Vec<String>,
    pub examples: Vec<String>,
    pub nearest_topic_id: Option<u32>,
    pub nearest_topic_name: Option<String>,
    pub ids: Vec<String>,
}

/// Lists the groups of texts that fit no topic yet.
pub fn discover(
    client: &Client,
    mut options: DiscoverOptions,
    context: &Context,
) -> Result<Discovery> {
    check_range("--min-score", options.min_score, &POSITIVE)?;
    let mut job_inputs = JobInputs::new(context)?;
    let (model, classifier) = load_model(&options.model, &options.texts, &mut job_inputs, context)?;
    options.texts.inherit_columns(&model.columns, context);
    options.texts.columns.label = None;
    let mut corpus = Corpus::read_any(&options.texts, context)?;
    report_corpus(&corpus, context);
    let mut replay_buffer = ReplayBuffer::read(&options.model, &model, &mut corpus, context)?;
    replay_buffer.withdraw_forgotten(&mut corpus);
    let distinct = corpus.texts.iter().filter(|text| text.repeats > 0).count();
    let training_set =
        TrainingSet::with_exemplars(&replay_buffer.exemplars(), &corpus, &[], Recipe::Default);
    if training_set.sampled < distinct {
        context.info(format!(
            "Looking at a sample of {} texts. Pass fewer at a time to find smaller groups.",
            training_set.sampled
        ));
    }

    // Unlike the model's linear map, the encoder has kept the differences that no answer was about.
    let encoder = EncoderSpec {
        dense: None,
        ..classifier.encoder
    };
    let cleaner = Cleaner::new(&encoder.cleaning.clone().unwrap_or_default())?;
    let (learning, width) = (&model.origin.learning, encoder.width());
    let packed = training_set.job(&corpus, &encoder, learning, &mut job_inputs)?;
    let job = Job::Embed {
        shards: packed.shards(),
        encoder,
        precision: learning.precision,
    };
    let mut session = client.session(context)?;
    let outputs = session.run(&job, &job_inputs)?;
    training_set.report_truncated(&packed, &outputs, context);
    let vectors = unit_vectors(&mut session, &outputs, width)?;
    drop(session);

    let rows = replay_buffer.row_statuses(&training_set.texts);
    let groups = novel_clusters(
        vectors.view(),
        &rows,
        options.min_score.map(|score| score as f32),
    );
    Ok(Discovery {
        model: model.id,
        texts: rows.iter().filter(|&&row| row == RowStatus::New).count(),
        groups: describe(&groups, &training_set, &corpus, &model, &cleaner),
    })
}

fn describe(
    groups: &[NovelCluster],
    training_set: &TrainingSet,
    corpus: &Corpus,
    model: &Model,
    cleaner: &Cleaner,
) -> Vec<NovelGroup> {
    let text = |row: usize| &corpus.texts[training_set.texts[row]];
    let mut group_of_row = vec![groups.len(); training_set.texts.len()];
    for (number, group) in groups.iter().enumerate() {
        group
            .rows
            .iter()
            .for_each(|&row| group_of_row[row] = number);
    }
    let texts = Vec::from_iter(
        (0..group_of_row.len()).map(|row| cleaner.clean(&text(row).text).kept.into()),
    );
    let phrases = distinctive_phrases(&texts, &group_of_row, groups.len() + 1, PHRASES);
    let mut repeats: HashMap<usize, Vec<&str>> = HashMap::new();
    for (id, index) in corpus
        .ids()
        .filter(|&(id, index)| id != corpus.texts[index].id)
    {
        repeats.entry(index).or_default().push(id);
    }
    repeats.values_mut().for_each(|ids| ids.sort_unstable());

    let finding = |(group, phrases): (&NovelCluster, _)| {
        let nearest = (group.nearest_topic).and_then(|id| model.topic(model.resolve(id as u32)?));
        let ids = |&row: &usize| {
            let others = repeats.get(&training_set.texts[row]).into_iter().flatten();
            std::iter::once(text(row).id.as_str()).chain(others.copied())
        };
        NovelGroup {
            score: (f64::from(group.score) * 10.0).round() / 10.0,
            size: group
                .rows
                .iter()
                .map(|&row| u64::from(text(row).repeats))
                .sum(),
            phrases,
            examples: (group.rows.iter().take(EXAMPLES))
                .map(|&row| excerpt(&text(row).text, EXAMPLE_CHARACTERS))
                .collect(),
            nearest_topic_id: nearest.map(|topic| topic.id),
            nearest_topic_name: nearest.map(|topic| topic.name.clone()),
            ids: group.rows.iter().flat_map(ids).map(String::from).collect(),
        }
    };
    groups.iter().zip(phrases).map(finding).collect()
}
