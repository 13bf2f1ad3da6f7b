//! Learns a model from texts and answers.

use crate::data::classes::ClassOptions;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cctop_common::duration::format_duration;
use cctop_common::error::excerpt;
use cctop_common::job::{Job, TrainJob, Validation};
use cctop_common::model::{EncoderSpec, Model, Pooling};
use cctop_common::options::{Learning, MAX_TOPICS, Recipe, Tuning};
use cctop_common::{Context, InputError};
use cctop_tables::TableInput;
use cctop_tables::pairs::AnswerRow;
use cctop_tables::texts::{Corpus, Source};

use super::estimate;
use crate::client::{Client, JobInputs};
use crate::data::corpus::{
    read_answers, report_annotators, report_checks, report_corpus, report_names, report_truncated,
};
use crate::data::replay_buffer;
use crate::data::training_set::{self, TrainingSet};
use crate::data::validation::{self, MIN_TO_VALIDATE};
use crate::encoders::{CleaningOptions, EncoderOptions, needs_encoder};
use crate::output::OutputModel;

/// What to learn from, how, and where to put the model.
#[derive(Clone, Debug, Default)]
pub struct TrainOptions {
    pub texts: Source,
    /// Tables of answers, to pairs and to picks. Without answers or labels, the model is unsupervised.
    pub answers: Vec<TableInput>,
    /// Takes answers that have only row numbers as being about these texts, even if they do not seem to be.
    pub trust_row_numbers: bool,
    pub classes: ClassOptions,
    pub encoder: EncoderOptions,
    pub cleaning: CleaningOptions,
    pub learning: Learning,
    /// The folder or object-store URL to write the model to.
    pub output: PathBuf,
    /// Replaces an existing model, once the new one is complete.
    pub force: bool,
}

/// Learns topics, writes the model, and returns its taxonomy.
pub fn train(client: &Client, mut options: TrainOptions, context: &Context) -> Result<Model> {
    let has_labels = options.texts.columns.label.is_some();
    if options.texts.vectors.is_some() {
        let learning = &mut options.learning;
        if options.classes.list.is_some() {
            return Err(needs_encoder("a list of classes").into());
        } else if !matches!(learning.recipe, Recipe::Default | Recipe::Kmeans) {
            return Err(needs_encoder(&format!("the {} recipe", learning.recipe)).into());
        }
        learning.frozen = true;
    }
    let class_list = options.classes.read(options.texts.encoding, context)?;
    if class_list.is_some() {
        let learning = &mut options.learning;
        if learning.recipe != Recipe::Default || learning.num_topics.is_some() {
            let hint =
                "leave out --recipe and --num-topics; --closed allows only the listed topics";
            return Err(InputError::new("a list of classes works only with the default recipe, which counts the topics itself", hint).into());
        }
        learning.frozen |=
            options.answers.is_empty() && !has_labels && learning.tuning == Tuning::default();
    }
    resolve_learning(
        &mut options.learning,
        !options.answers.is_empty(),
        has_labels,
        context,
    )?;
    let inputs = options.texts.paths().chain(
        options
            .answers
            .iter()
            .chain(&options.classes.list)
            .filter_map(TableInput::path),
    );
    let output = OutputModel::open(&options.output, options.force, context)?.made_from(inputs)?;
    output.check_spares(options.encoder.name().as_ref())?;
    let mut corpus = Corpus::read(&options.texts, context)?;
    // The model remembers the column of dates, so a fault in it should show now.
    options.texts.dates(context)?;
    report_corpus(&corpus, context);
    let answers = read_answers(
        &options.answers,
        options.texts.encoding,
        &mut corpus,
        context,
    )?;
    report_checks(&answers, context);
    replay_buffer::warn_of_edits(&corpus, &answers, context);
    report_names(
        answers
            .iter()
            .flat_map(AnswerRow::topics)
            .map(String::as_str),
        context,
    );
    let mut training_set = TrainingSet::choose(&corpus, &answers, options.learning.recipe);
    if options.trust_row_numbers {
        training_set.supervision.unconfirmed.clear();
    }
    check(
        &options.answers,
        &options.texts,
        &options.learning,
        &training_set,
        context,
    )?;

    let labels = training_set::labels(&corpus);
    training_set.add_label_sets(&answers, training_set::by_text(&labels));
    class_list
        .map(|list| training_set.add_classes(list, &mut corpus))
        .transpose()?;
    let mut job_inputs = JobInputs::new(context)?;
    let validation = validation(
        &mut options.learning,
        &training_set,
        &mut job_inputs,
        context,
    )?;
    let learning = &options.learning;
    let (chosen, cleaning) = (&mut options.encoder, &options.cleaning);
    let encoder = match chosen.given(&options.texts, cleaning, &mut job_inputs, context)? {
        Some(given) => given,
        None => load_encoder(
            chosen,
            cleaning,
            &corpus,
            learning,
            &mut job_inputs,
            context,
        )?,
    };
    let train_job = TrainJob {
        validation,
        encoder_source: options.encoder.name().into(),
        columns: options.texts.columns.clone(),
        records: training_set::records(&corpus, &answers, &labels, &mut job_inputs)?,
        ..training_set.job(&corpus, &encoder, learning, &mut job_inputs)?
    };
    let job = Job::Train(train_job.clone());

    output.produce(job.id(), move || {
        let mut session = client.session(context)?;
        if let Some(seconds) =
            estimate::tuning_seconds(&train_job, &training_set, &corpus, &session.device)
                .filter(|_| learning.tunes_encoder())
        {
            let quicker = if learning.recipe == Recipe::Default {
                "--frozen"
            } else {
                "The default recipe with --frozen"
            };
            context.info(format!(
                "Tuning the encoder on the CPU will take roughly {}. {quicker} is quicker.",
                format_duration(seconds)
            ));
        }
        drop((corpus, answers, training_set));
        let files = session.run(&job, &job_inputs)?.remove(0).files;
        Ok(move |folder: &Path| session.fetch_files(&files, folder))
    })?;
    let model = Model::read(&options.output, &context.files)?;
    report_truncated(
        model.origin.cut_texts,
        model.origin.sampled_texts,
        encoder.max_tokens,
        context,
    );
    report_outcome(&model, context);
    Ok(model)
}

/// Holds answers out if the encoder is to be tuned without the user having said how. With too few for that, the
/// encoder stays frozen.
fn validation(
    learning: &mut Learning,
    training_set: &TrainingSet,
    job_inputs: &mut JobInputs,
    context: &Context,
) -> Result<Option<Validation>> {
    if learning.recipe != Recipe::Default || learning.frozen || learning.tuning != Tuning::default()
    {
        return Ok(None);
    }
    if validation::evidence(&training_set.supervision) < MIN_TO_VALIDATE {
        context.info(format!(
            "With under {MIN_TO_VALIDATE} answers, nothing could show that tuning helps, so the encoder stays frozen."
        ));
        learning.frozen = true;
        return Ok(None);
    }
    validation::hold_out(&training_set.supervision, learning.seed, job_inputs).map(Some)
}

/// Says what became of the tuning, of each annotator's answers, and of labels that have no topic of their own.
fn report_outcome(model: &Model, context: &Context) {
    if let Some(trial) = model.origin.tuning_trial {
        let (tuned, frozen) = (100.0 * trial.tuned, 100.0 * trial.frozen);
        let outcome = if trial.helps() {
            "The tuned one is kept"
        } else {
            "That is no clear gain, so the frozen one is kept"
        };
        context.info(format!(
            "Of {} held-out answers, the tuned encoder agrees with {tuned:.0}% and the frozen one with {frozen:.0}%. {outcome}.",
            trial.answers
        ));
    }
    report_annotators(model, context);
    for topic in model.topics.iter().filter(|topic| topic.labels.len() > 1) {
        let labels = Vec::from_iter(
            topic
                .labels
                .iter()
                .map(|label| format!("`{}`", excerpt(label, 60))),
        );
        context.warn(format!(
            "{} have become one topic, {}.",
            labels.join(" and "),
            topic.id
        ));
    }
}

/// Checks the options against each other, and freezes an encoder that has nothing to be tuned on.
pub(crate) fn resolve_learning(
    learning: &mut Learning,
    has_pairs: bool,
    has_labels: bool,
    context: &Context,
) -> Result<(), InputError> {
    learning.check(has_pairs, has_labels)?;
    if learning.tunes_encoder() && !has_pairs && !has_labels {
        context.info(
            "With no answers or labels to tune on, this is a first map on the frozen encoder.",
        );
        learning.frozen = true;
    }
    Ok(())
}

/// Loads the encoder that suits the corpus, pooled and cleaning as the recipe has it.
pub(crate) fn load_encoder(
    options: &mut EncoderOptions,
    cleaning: &CleaningOptions,
    corpus: &Corpus,
    learning: &Learning,
    job_inputs: &mut JobInputs,
    context: &Context,
) -> Result<EncoderSpec> {
    let cleaning = cleaning.learn(corpus, learning.recipe == Recipe::Default, context)?;
    options.suit(corpus, cleaning.as_ref(), context)?;
    let mut encoder = options.load_to_learn(learning.default_max_tokens(), job_inputs, context)?;
    encoder.cleaning = cleaning;
    match learning.recipe {
        Recipe::Default => {}
        Recipe::Kmeans => encoder.pooling = Pooling::Mean,
        Recipe::CcTop | Recipe::Supervised => {
            (encoder.pooling, encoder.normalize) = (Pooling::Cls, false)
        }
    }
    Ok(encoder)
}

/// Refuses what cannot be learnt from, before any work starts.
pub(crate) fn check(
    pairs: &[TableInput],
    source: &Source,
    learning: &Learning,
    training_set: &TrainingSet,
    context: &Context,
) -> Result<(), InputError> {
    let supervision = &training_set.supervision;
    let (same, picks) = (
        supervision.answers.iter().filter(|answer| answer.2).count(),
        supervision.picks.len(),
    );
    let (answers, labels, texts) = (
        supervision.answers.len(),
        supervision.label_names.len(),
        training_set.texts.len(),
    );
    if let ([first, ..], 0) = (pairs, answers + picks) {
        let hint = "fill in the column `same` or `topic`, or leave --pairs out for a first map";
        return Err(InputError::new(
            format!("`{first}` has no answer to train on"),
            hint,
        ));
    }
    if learning.recipe == Recipe::CcTop && picks == 0 && (same == 0 || same == answers) {
        let missing = if same == 0 { "same" } else { "different" };
        return Err(InputError::new(
            format!("no answer says \"{missing}\""),
            "the cc-top recipe needs answers of both kinds",
        ));
    }
    if let Some(column) = &source.columns.label {
        let least = if learning.recipe == Recipe::Supervised {
            2
        } else {
            1
        };
        if !(least..=MAX_TOPICS).contains(&labels) {
            let hint = format!(
                "--label-column takes a column with {least} to {MAX_TOPICS} different labels"
            );
            return Err(InputError::new(
                format!("the column `{column}` has {labels} different labels"),
                hint,
            ));
        }
    }
    if labels > MAX_TOPICS {
        let message =
            format!("the picks name {labels} topics, and a model has {MAX_TOPICS} at most");
        return Err(InputError::new(message, "check the column `topic`"));
    }
    if let Some(topics) = learning.num_topics.filter(|&topics| topics > texts) {
        let message = format!("{texts} distinct texts cannot make {topics} topics");
        return Err(InputError::new(message, "add texts, or lower --num-topics"));
    }
    if picks > 0 {
        let named = BTreeSet::from_iter(supervision.picks.iter().map(|pick| pick.class));
        context.info(format!("Read {picks} picks of {} topics.", named.len()));
    }
    if answers > 0 {
        context.info(format!(
            "Read {answers} answers: {same} same, {} different.",
            answers - same
        ));
    }
    if answers > 0 && picks == 0 && (same == 0 || same == answers) {
        let missing = if same == 0 { "same" } else { "different" };
        context.warn(format!("no answer says \"{missing}\", so little shows where a topic ends; `cctop ask` chooses questions that do."
        ));
    }
    training_set.warn_of_omissions(context);
    Ok(())
}
