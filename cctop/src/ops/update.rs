//! Makes the next model from a model and new texts or answers. Old topics keep their ids.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cctop_common::cleaning::Cleaner;
use cctop_common::error::excerpt;
use cctop_common::job::update::{Parent, UpdateJob};
use cctop_common::job::{Job, TrainJob};
use cctop_common::model::{
    DEFAULT_MAX_TOKENS, EXAMPLE_CHARACTERS, EncoderSpec, HeadKind, Model, TOPICS_FILE,
};
use cctop_common::options::{Learning, Precision, Recipe, Tuning};
use cctop_common::text::normalize_text;
use cctop_common::{Context, Digest, InputError};
use cctop_proto::Texts;
use cctop_tables::TableInput;
use cctop_tables::table::Table;
use cctop_tables::texts::{Corpus, Source};

use crate::client::{Client, JobInputs};
use crate::data::corpus::{
    read_pairs, report_annotators, report_checks, report_corpus, report_truncated,
};
use crate::data::replay_buffer::{self, ForgetRequest, ReplayBuffer};
use crate::encoders::{CleaningOptions, EncoderOptions, load_model, needs_encoder};
use crate::output::OutputModel;

/// An update is small up to this many new answers and labels, or up to one for this many known texts.
const SMALL_UPDATE: (usize, usize) = (10, 33);

/// What is new, and how to learn it. Whatever is left out is as the model had it.
#[derive(Clone, Debug, Default)]
pub struct UpdateOptions {
    /// The model to start from, which is never changed.
    pub model: PathBuf,
    /// New texts, if any. Their labels are corrections: a topic's name or id, or a new topic's name.
    pub texts: Source,
    /// Tables of answers. Answers that the model has already count once.
    pub answers: Vec<TableInput>,
    /// Takes answers that have only row numbers as being about these texts, even if they do not seem to be.
    pub trust_row_numbers: bool,
    /// Texts to remove from the next model and from the cache.
    pub forget: Vec<Forget>,
    /// Another encoder to move to, as a Hugging Face name or a folder.
    pub encoder: Option<String>,
    pub max_tokens: Option<usize>,
    /// Adds to what the model drops from its texts.
    pub cleaning: CleaningOptions,
    /// Whether the encoder stays fixed.
    pub frozen: Option<bool>,
    pub seed: Option<u64>,
    pub precision: Option<Precision>,
    pub tuning: Tuning,
    /// The folder or object-store URL to write the next model to.
    pub output: PathBuf,
    /// Replaces an existing model, once the new one is complete.
    pub force: bool,
}

/// Names texts that are to be forgotten.
#[derive(Clone, Debug)]
pub enum Forget {
    Ids(Vec<String>),
    /// A table with a column `id` or `text`.
    Table(TableInput),
}

/// The next model, whose `changes` say what happened to the topics, and what it learnt from.
#[derive(Clone, Debug)]
pub struct Updated {
    pub model: Model,
    pub new_answers: usize,
    pub new_labels: usize,
    /// The number of texts that this update forgot.
    pub forgotten: usize,
}

/// Learns from what is new, and writes the next model.
pub fn update(client: &Client, mut options: UpdateOptions, context: &Context) -> Result<Updated> {
    let mut job_inputs = JobInputs::new(context)?;
    let (model, mut classifier) =
        load_model(&options.model, &options.texts, &mut job_inputs, context)?;
    let inputs = [options.model.clone(), options.model.join(TOPICS_FILE)];
    let output = OutputModel::apart_from(&options.model, &options.output, options.force, context)?
        .made_from(
            (inputs.iter().map(PathBuf::as_path))
                .chain(options.texts.paths())
                .chain(options.answers.iter().filter_map(TableInput::path)),
        )?;
    let request = read_request(&options.forget, context)?;
    let mut corpus = read_texts(&mut options.texts, &model, context)?;
    let mut replay_buffer = ReplayBuffer::read(&options.model, &model, &mut corpus, context)?;
    let pairs = read_pairs(
        &options.answers,
        options.texts.encoding,
        &mut corpus,
        context,
    )?;
    if !options.forget.is_empty() {
        request.apply(&mut corpus, context)?;
    }
    let sample = replay_buffer.sample.clone();
    let gone = replay_buffer.withdraw_forgotten(&mut corpus);
    let (parent, lost_names) = replay_buffer.scrub(&model, &sample, &gone, &corpus);
    let is_news = |text: &&usize| !model.forgotten.contains(&corpus.texts[**text].hash);
    let forgotten = gone.iter().filter(is_news).count();
    let to_remove = Texts {
        texts: (gone
            .iter()
            .map(|&text| &corpus.texts[text].text)
            .chain(&request.texts))
        .flat_map(|text| [text.clone(), excerpt(text, EXAMPLE_CHARACTERS)])
        .collect(),
        names: lost_names,
    };
    let answers = replay_buffer.joined_with(pairs.rows, &corpus, context)?;
    report_checks(&answers.all, context);
    replay_buffer::warn_of_edits(&corpus, &answers.all, context);
    replay_buffer.take_picks(&answers, Some(&model), context)?;
    let corrections = replay_buffer.take_labels(&mut corpus, Some(&model), context)?;
    let learning = learning(&options, &model, corrections, context)?;
    let mut training_set =
        replay_buffer.training_set(&corpus, &answers, Some(&model), learning.recipe);
    if options.trust_row_numbers {
        training_set.supervision.unconfirmed.clear();
    }
    if training_set.texts.is_empty() {
        return Err(
            InputError::new("no text would be left in the model", "delete it instead").into(),
        );
    }
    context.info(format!(
        "Read {} new answers and {corrections} new labels, beside the model's {} answers.",
        answers.new_to_train_on(),
        answers.old
    ));
    training_set.warn_of_omissions(context);

    if let Some(cleaning) = classifier
        .encoder
        .cleaning
        .as_mut()
        .filter(|_| forgotten > 0)
    {
        let left = training_set
            .texts
            .iter()
            .map(|&text| corpus.texts[text].text.as_str());
        *cleaning = Cleaner::new(cleaning)?.keep_boilerplate_of(left);
    }
    let mut encoder = encoder(
        &options,
        &classifier.encoder,
        &learning,
        &mut job_inputs,
        context,
    )?;
    encoder.cleaning = classifier.encoder.cleaning.clone();
    if encoder.is_given()
        && (learning.tunes_encoder() || options.cleaning != CleaningOptions::default())
    {
        return Err(needs_encoder("tuning or cleaning").into());
    }
    if classifier.encoder.is_given() {
        // The job is given the vectors of these too.
        job_inputs
            .forgotten_texts
            .extend(gone.iter().map(|&text| corpus.texts[text].text.clone()));
    }
    if options.cleaning != CleaningOptions::default() {
        encoder.cleaning = Some(
            options
                .cleaning
                .added_to(encoder.cleaning.unwrap_or_default(), context)?,
        );
    }
    let moves = options.encoder.is_some()
        || encoder.cleaning != classifier.encoder.cleaning
        || encoder.max_tokens != classifier.encoder.max_tokens;
    let unfreezes = learning.tunes_encoder() && !model.origin.learning.tunes_encoder();
    // The head's row for such a topic is made of forgotten texts alone.
    let topics_of =
        |sample: &[(usize, Option<u32>)]| BTreeSet::from_iter(sample.iter().map(|row| row.1));
    let empties_a_topic = topics_of(&sample) != topics_of(&replay_buffer.sample);
    let learns = answers.have_changed || corrections > 0 || moves || unfreezes || empties_a_topic;
    if let Some(update) = &mut training_set.supervision.update {
        let known = update.known.iter().filter(|&&known| known).count();
        let limit = SMALL_UPDATE.0.max(known / SMALL_UPDATE.1);
        update.is_small =
            !(moves || unfreezes || empties_a_topic || options.tuning != Tuning::default())
                && model.head.kind == HeadKind::Prototypes
                && replay_buffer.names_no_new_topic()
                && training_set.supervision.picks.is_empty()
                && update.unsupervised_labels.is_none()
                && answers.new_to_train_on() + corrections <= limit
                && model.head.pinned_rows + corrections <= 2 * limit;
    }
    if !learns {
        context.info("With nothing new to learn, the topics stay as they are.");
    }
    let picks = answers.all.iter().filter(|row| row.is_pick() && !row.test);
    let job = Job::Update(Box::new(UpdateJob {
        next: TrainJob {
            // An update's supervision holds its picks as labels.
            answers: training_set.supervision.answers.len() + picks.count(),
            encoder_source: options
                .encoder
                .clone()
                .unwrap_or(model.origin.encoder.clone()),
            columns: options.texts.columns.clone(),
            records: replay_buffer.records(&corpus, &answers.all, &mut job_inputs)?,
            ..training_set.job(&corpus, &encoder, &learning, &mut job_inputs)?
        },
        parent: Parent {
            encoder: classifier.encoder,
            head: classifier.head_weights,
            topics: without_examples(parent, &mut job_inputs)?,
        },
        learns,
    }));
    let new_answers = answers.new_to_train_on();
    drop((corpus, answers, training_set, replay_buffer));

    if forgotten > 0 || !options.forget.is_empty() {
        let removed = client.session(context)?.forget(&to_remove)?;
        context.info(format!(
            "Forgot {forgotten} texts, and removed {removed} files from the cache. `{}` and your own files still hold them.",
            options.model.display()
        ));
    }
    output.produce(job.id(), || {
        let mut session = client.session(context)?;
        let files = session.run(&job, &job_inputs)?.remove(0).files;
        Ok(move |folder: &Path| session.fetch_files(&files, folder))
    })?;
    let next = Model::read(&options.output, &context.files)?;
    report_truncated(
        next.origin.cut_texts,
        next.origin.sampled_texts,
        encoder.max_tokens,
        context,
    );
    if learns {
        report_annotators(&next, context);
    }
    Ok(Updated {
        model: next,
        new_answers,
        new_labels: corrections,
        forgotten,
    })
}

/// The model's columns of labels and dates are read only where the files have them, and stay remembered.
fn read_texts(source: &mut Source, model: &Model, context: &Context) -> Result<Corpus> {
    let names_dates = source.columns.date.is_some();
    source.inherit_columns(&model.columns, context);
    if names_dates {
        source.dates(context)?;
    }
    let remembered = model.columns.label.clone();
    let label = (source.columns.label.clone()).or(remembered.clone());
    if source.columns.label.is_none() {
        source.columns.label = remembered.filter(|name| source.has_column(name, context));
    }
    let mut corpus = Corpus::default();
    if !source.inputs.is_empty() {
        corpus = Corpus::read_any(source, context)?;
        report_corpus(&corpus, context);
    }
    source.columns.label = label;
    if source.columns.date.is_none() {
        source.columns.date = model.columns.date.clone();
        source.columns.date_format = model.columns.date_format.clone();
    }
    Ok(corpus)
}

fn read_request(forget: &[Forget], context: &Context) -> Result<ForgetRequest> {
    let mut request = ForgetRequest::default();
    for item in forget {
        let table = match item {
            Forget::Ids(ids) => {
                request
                    .ids
                    .extend(ids.iter().map(|id| id.trim().to_owned()));
                continue;
            }
            Forget::Table(input) => Table::open(input, None, &["id"], context)?,
        };
        let hint =
            "a file to forget has a column `id` or `text`, or is a .txt with an id on each line";
        let text = if table.is_bare() {
            None
        } else {
            table.find("text")?
        };
        let id = match text {
            Some(_) => table.find("id")?,
            None => Some(table.require("id", hint)?),
        };
        for row in table {
            let cells = row?.cells;
            match text
                .map(|column| normalize_text(&cells[column]))
                .filter(|text| !text.is_empty())
            {
                Some(text) => request.texts.push(text),
                None => request
                    .ids
                    .extend(id.map(|column| cells[column].trim().to_owned())),
            }
        }
    }
    request.ids.retain(|id| !id.is_empty());
    Ok(request)
}

fn learning(
    options: &UpdateOptions,
    model: &Model,
    corrections: usize,
    context: &Context,
) -> Result<Learning, InputError> {
    let mut learning = model.origin.learning.continued();
    if learning.recipe == Recipe::CcTop
        && (options.encoder.is_some() || options.frozen == Some(true) || corrections > 0)
    {
        context.info("The cc-top recipe cannot do that, so the default recipe takes over.");
        learning = Learning {
            seed: learning.seed,
            precision: learning.precision,
            ..Learning::default()
        };
    }
    learning.frozen = options.frozen.unwrap_or(learning.frozen);
    learning.tuning = match learning.frozen {
        true => options.tuning.clone(),
        false => options.tuning.or(&learning.tuning),
    };
    learning.seed = options.seed.unwrap_or(learning.seed);
    learning.precision = options.precision.unwrap_or(learning.precision);
    learning.check(true, false)?;
    Ok(learning)
}

fn encoder(
    options: &UpdateOptions,
    old: &EncoderSpec,
    learning: &Learning,
    job_inputs: &mut JobInputs,
    context: &Context,
) -> Result<EncoderSpec> {
    if let Some(name) = &options.encoder {
        let chosen = EncoderOptions {
            name: Some(name.clone()),
            max_tokens: options.max_tokens,
        };
        return chosen.load_to_learn(
            if old.is_given() {
                DEFAULT_MAX_TOKENS
            } else {
                old.max_tokens
            },
            job_inputs,
            context,
        );
    }
    let mut encoder = EncoderSpec {
        dense: None,
        normalize: old.normalize || learning.recipe == Recipe::Default,
        ..old.clone()
    };
    encoder.limit_tokens(options.max_tokens, old.max_tokens)?;
    Ok(encoder)
}

/// The update finds its own, and an old one may be a text that is to be forgotten.
fn without_examples(mut model: Model, job_inputs: &mut JobInputs) -> Result<Digest> {
    for topic in model.all_topics_mut() {
        (topic.examples, topic.phrases) = Default::default();
    }
    job_inputs.add(model.to_file())
}
