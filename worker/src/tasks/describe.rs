//! Makes a model of a trained head, and stores its files.

use anyhow::{Context, Result, ensure};
use cctop_clustering::classify::decision::ScoredTexts;
use cctop_clustering::classify::multi_label::MultiLabelHead;
use cctop_clustering::describe::exemplars::Exemplars;
use cctop_clustering::describe::naming::PhraseNamer;
use cctop_clustering::evolve::initial_model::initial_model;
use cctop_clustering::evolve::next_model::next_model;
use cctop_clustering::evolve::training_run::{TrainedHead, TrainingRun};
use cctop_clustering::evolve::update::Update;
use cctop_clustering::linalg::normalize_rows;
use cctop_common::Digest;
use cctop_common::cleaning::Cleaner;
use cctop_common::job::output::Output;
use cctop_common::job::supervision::{PseudoLabels, Supervision};
use cctop_common::job::task::DescribeTask;
use cctop_common::job::update::ParentPrediction;
use cctop_common::model::{
    self, Curve, GivenVectors, HEAD_FILE, Model, Origin, SAMPLE_FILE, TOPICS_FILE, WEIGHTS_FILE,
};
use cctop_common::options::{Learning, Recipe};
use cctop_tables::records::record;
use cctop_tables::table::{Cell, Column};
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::context::TaskContext;
use crate::models::head::{Head, HeadInput};
use crate::tensors::{from_array, l2_normalize, to_array};

pub fn run(context: &TaskContext, task: &DescribeTask) -> Result<Output> {
    let DescribeTask { job, encoder, .. } = task;
    let mut texts = Vec::new();
    for shard in job.described_shards(task.lineage.is_some()) {
        texts.extend(context.texts(shard)?);
    }
    let (mut model, exemplars, head) = make_model(context, task, &texts)?;
    model.origin.training.extend(curves(context, task)?);
    let ids: Vec<String> = job
        .ids
        .map_or(Ok(Vec::new()), |ids| context.get_json(ids))?;

    let (mut files, small_files) = encoder.folder();
    for (path, content) in small_files {
        let readable = serde_json::to_string_pretty(&content)? + "\n";
        files.insert(path, context.put(readable)?);
    }
    files.extend(job.records.clone());
    let sample = sample_file(&exemplars, &texts, &ids)?;
    if encoder.is_given() {
        let mut tables = vec![sample.clone().into()];
        for &blob in job.records.values() {
            tables.push(context.get(blob)?);
        }
        let mut given = GivenVectors::read(&context.get(encoder.weights)?)?;
        given.keep_texts_of(&tables)?;
        files.insert(WEIGHTS_FILE.into(), context.put(given.write()?)?);
    }
    files.extend([
        (SAMPLE_FILE.into(), context.put(sample)?),
        (HEAD_FILE.into(), context.put(head.write()?)?),
        (TOPICS_FILE.into(), context.put(model.to_file())?),
    ]);
    Ok(Output::folder(files))
}

fn make_model(
    context: &TaskContext,
    task: &DescribeTask,
    texts: &[String],
) -> Result<(Model, Exemplars, Head)> {
    let DescribeTask { job, encoder, .. } = task;
    let hashes = texts.iter().map(Digest::of).collect();
    let input = HeadInput {
        hashes,
        ..context.head_input(encoder, &task.vectors, &task.words)?
    };
    let parent_vectors =
        (task.parent_vectors.as_ref()).map(|(width, blobs)| context.vectors(blobs, *width));
    let mut parent_vectors = parent_vectors.transpose()?;
    parent_vectors.iter_mut().for_each(normalize_rows);
    let supervision: Supervision = context.get_json(job.supervision)?;
    ensure!(!texts.is_empty(), "there are no texts to describe");
    let pseudo_labels = task.pseudo_labels.map(|blob| context.get_json(blob));
    let mut pseudo_labels: Option<PseudoLabels> = pseudo_labels.transpose()?;
    if let Some((labels, frozen)) = pseudo_labels.as_mut().zip(task.frozen_pseudo_labels) {
        let frozen: PseudoLabels = context.get_json(frozen)?;
        let gain = task.trial.map_or(0.0, |trial| trial.tuned - trial.frozen) as f32;
        let accuracy = labels.mean_confidence.zip(frozen.mean_confidence);
        labels.mean_confidence = accuracy.map(|(tuned, frozen)| tuned.min(frozen + gain));
        labels.reliability = frozen.reliability;
    }
    let unit_vectors = to_array(&l2_normalize(&input.vectors));
    let has_support = (encoder.cleaning.is_some() || encoder.is_given())
        && job.learning.recipe == Recipe::Default;
    let unmapped = has_support.then(|| to_array(&l2_normalize(&input.unmapped)));
    let cleaner = Cleaner::new(&encoder.cleaning.clone().unwrap_or_default())?;
    let cleaned: Vec<String> = texts
        .par_iter()
        .map(|text| cleaner.clean(text).kept.into())
        .collect();
    let run = TrainingRun {
        id: task.id,
        columns: job.columns.clone(),
        origin: origin(task, &supervision),
        texts,
        vectors: unit_vectors.view(),
        supervision: &supervision,
        pseudo_labels,
        cleaned: &cleaned,
        unmapped: unmapped.as_ref().map(|vectors| vectors.view()),
        namer: &PhraseNamer,
        parent_vectors: parent_vectors.as_ref().map(|vectors| vectors.view()),
    };
    let Some(lineage) = task.lineage else {
        let kind = task.head_kind.context("there is no head to keep")?;
        let head = context.head(task.head, kind, encoder)?;
        let mut applied = AppliedHead { head, input };
        let (model, exemplars) = initial_model(run, &mut applied, kind)?;
        return Ok((model, exemplars, applied.head));
    };
    let parent: Model = context.get_json(lineage.topics)?;
    let kind = task.head_kind.unwrap_or(parent.head.kind);
    let predictions: Vec<ParentPrediction> = context.get_json(lineage.parent_predictions)?;
    let forgets =
        (supervision.update.as_ref()).is_some_and(|update| update.forgotten != parent.forgotten);
    let update = Update::new(parent, &predictions, &supervision)?;
    let mut head = context.head(task.head, kind, encoder)?;
    if forgets {
        head.words
            .iter_mut()
            .for_each(|words| words.keep_words_of(&input.words));
        head.words.take_if(|words| words.vocabulary.ids.is_empty());
    }
    let mut applied = AppliedHead { head, input };
    let (model, exemplars) = next_model(run, &update, &mut applied, task.head_kind)?;
    Ok((model, exemplars, applied.head))
}

/// One loss curve for each training stage.
fn curves(context: &TaskContext, task: &DescribeTask) -> Result<Vec<Curve>> {
    let curve = |rounds: &[(String, Digest)]| {
        let losses = rounds.iter().map(|round| context.get_json(round.1));
        let losses = losses.collect::<Result<Vec<Vec<f32>>>>()?;
        Ok(Curve::new(&rounds[0].0, &losses.concat()))
    };
    let stages = task.losses.chunk_by(|a, b| a.0 == b.0);
    stages.map(curve).collect()
}

/// A head, with the texts as its input.
struct AppliedHead {
    head: Head,
    input: HeadInput,
}

impl TrainedHead for AppliedHead {
    fn rows(&self) -> usize {
        self.head.rows()
    }

    fn best_rows(&self) -> Vec<(usize, f32)> {
        self.head.best_rows(&self.input)
    }

    fn predict(&self, record: &model::HeadConfig) -> Result<Vec<u32>> {
        let predictions = self.head.predict(&self.input, record, 0)?;
        Ok(predictions.iter().map(|one| one.topic).collect())
    }

    fn scored(&self) -> ScoredTexts {
        self.head.scored(&self.input, 0, usize::MAX)
    }

    fn unmapped(&self) -> Array2<f32> {
        to_array(&l2_normalize(&self.input.unmapped))
    }

    fn fit_scores(&mut self, sets: &[(usize, Vec<usize>)], topics: usize) {
        self.head.multi_label = (topics > 0)
            .then(|| MultiLabelHead::fit(self.unmapped().view(), &self.input.words, sets, topics));
    }

    fn temperature(&self, mean_confidence: f32) -> f32 {
        self.head.temperature(&self.input, mean_confidence)
    }

    fn prototypes(&self) -> Array2<f32> {
        to_array(&l2_normalize(&self.head.tensors[0]))
    }

    fn word_leans(&self, texts: &[usize]) -> Array2<f32> {
        let mut leans = Array2::zeros((texts.len(), self.rows()));
        if let Some((words, scale)) = self.head.words.as_ref().zip(self.head.scale) {
            for (mut lean, &text) in leans.outer_iter_mut().zip(texts) {
                lean.assign(&(words.logits(self.input.words.of(text)) / scale));
            }
        }
        leans
    }

    fn set_prototypes(&mut self, prototypes: ArrayView2<f32>, overruled: &[usize]) {
        self.head.tensors[0] = from_array(prototypes);
        if let Some(columns) = self
            .head
            .words
            .as_mut()
            .map(|words| &mut words.column_of_row)
        {
            columns.truncate(prototypes.nrows() - overruled.len());
            overruled.iter().for_each(|&row| columns.push(columns[row]));
        }
    }

    fn set_centres(&mut self, centres: ArrayView2<f32>) {
        self.head.centres = Some(from_array(centres));
    }
}

fn origin(task: &DescribeTask, supervision: &Supervision) -> Origin {
    let job = &task.job;
    Origin {
        cctop_version: env!("CARGO_PKG_VERSION").into(),
        encoder: job.encoder_source.clone(),
        // Updates follow this, so they do not tune where tuning did not help.
        learning: Learning {
            frozen: job.learning.frozen || task.trial.is_some_and(|trial| !trial.helps()),
            ..job.learning.clone()
        },
        annotators: Vec::new(),
        tuning_trial: task.trial,
        texts: supervision.texts,
        sampled_texts: supervision.repeats.len(),
        cut_texts: task.cut,
        answers: job.answers,
        classes: 0,
        closed: false,
        estimated_wrong_share: None,
        training: Vec::new(),
        exported: false,
    }
}

/// The content of the model's file of exemplars.
fn sample_file(exemplars: &Exemplars, texts: &[String], ids: &[String]) -> Result<Vec<u8>> {
    let columns = vec![
        Column::Text("id".into()),
        Column::Text("text".into()),
        Column::Integer("topic_id".into()),
    ];
    record(SAMPLE_FILE, columns, |table| {
        exemplars.iter().try_for_each(|(text, topic)| {
            table.write(&[
                Cell::Text(ids.get(text).map_or("", String::as_str)),
                Cell::Text(&texts[text]),
                Cell::Integer(topic.into()),
            ])
        })
    })
}
