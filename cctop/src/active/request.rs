//! What every way of asking starts from: the options, the texts and the answers so far.

use crate::data::classes::ClassOptions;
use crate::data::predictions::scored_texts;
use crate::data::training_set::SAMPLE_TEXTS;
use cctop_common::options::Questions;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cctop_common::model::{ClassList, DEFAULT_MAX_TOKENS, EncoderSpec, Model, TopicResolver};
use cctop_common::{Context, InputError};
use cctop_tables::TableInput;
use cctop_tables::pairs::{Action, AnswerRow, Layout};
use cctop_tables::table::TableAppender;
use cctop_tables::texts::{Corpus, Source};

use crate::client::{Client, JobInputs};
use crate::data::corpus::{final_answers, read_pairs, report_corpus};
use crate::data::replay_buffer::ReplayBuffer;
use crate::encoders::{CleaningOptions, EncoderOptions, load_model, needs_encoder};
use crate::output::Privacy;

/// Which texts to ask about, and where the answers go.
#[derive(Clone, Debug, Default)]
pub struct AskOptions {
    pub texts: Source,
    /// The file that holds the answers so far, and gets the new ones. It need not exist yet.
    pub answers: PathBuf,
    /// Further answers, which are only read.
    pub other_answers: Vec<TableInput>,
    /// A model to carry on from, whose encoder is used in place of `encoder`. The first questions are about
    /// what fits none of its topics.
    pub model: Option<PathBuf>,
    /// Asks only about the texts in this topic or group of the model.
    pub topic: Option<String>,
    /// The topics to offer from the start, if there is no model.
    pub classes: ClassOptions,
    /// Measures the model instead, with random questions, until there are this many answers to them.
    pub audit: Option<usize>,
    /// The kinds of question. By default, people at a page get both, and everybody else gets pairs.
    pub questions: Option<Questions>,
    pub encoder: EncoderOptions,
    /// A model brings its own.
    pub cleaning: CleaningOptions,
    /// Whether the encoder is fine-tuned between rounds. By default it is if there is a GPU.
    pub tune: Option<bool>,
    pub seed: u64,
}

/// The options, with where to compute and where to report.
#[derive(Clone)]
pub(super) struct AskRequest {
    pub options: AskOptions,
    pub class_list: Option<ClassList>,
    /// The model's topics that the questions are aimed at, if they are.
    pub aim: Vec<u32>,
    /// Whether a pick can name no new topic.
    pub is_closed: bool,
    pub client: Client,
    pub context: Context,
}

impl AskRequest {
    /// Reads the texts, with the labels in `label_column`.
    pub fn read(
        client: &Client,
        mut options: AskOptions,
        label_column: Option<String>,
        context: &Context,
    ) -> Result<(Self, Corpus)> {
        options.texts.columns.label = label_column;
        let refusal = match &options {
            AskOptions {
                model: None,
                audit: Some(_),
                ..
            } => Some(("an audit measures a model", "pass --model")),
            AskOptions {
                model: None,
                topic: Some(_),
                ..
            } => Some(("a topic belongs to a model", "pass --model")),
            AskOptions {
                audit: Some(_),
                topic: Some(_),
                ..
            } => Some(("an audit measures all the topics", "leave out --topic")),
            AskOptions {
                model: Some(_),
                classes,
                ..
            } if classes.list.is_some() => {
                Some(("a model brings its own classes", "leave out --classes"))
            }
            _ => None,
        };
        if let Some((message, hint)) = refusal {
            return Err(InputError::new(message, hint).into());
        }
        if options.texts.vectors.is_some() {
            let needed = options.classes.list.as_ref().map(|_| "a list of classes");
            if let Some(what) = needed.or((options.tune == Some(true)).then_some("tuning")) {
                return Err(needs_encoder(what).into());
            }
            options.tune = Some(false);
        }
        let class_list = options.classes.read(options.texts.encoding, context)?;
        let (mut aim, mut is_closed) = (Vec::new(), options.classes.closed);
        if let Some(folder) = &options.model {
            let model = Model::read(folder, &context.files)?;
            options.texts.inherit_columns(&model.columns, context);
            is_closed = model.origin.closed;
            if let Some(topic) = &options.topic {
                aim = model.topics_under(TopicResolver::new(&model).of_topic_or_group(topic)?);
            }
        }
        let corpus = Corpus::read(&options.texts, context)?;
        report_corpus(&corpus, context);
        if corpus.texts.len() < 2 {
            return Err(InputError::new("a question needs two distinct texts", "add texts").into());
        }
        Ok((
            Self {
                options,
                class_list,
                aim,
                is_closed,
                client: client.clone(),
                context: context.clone(),
            },
            corpus,
        ))
    }

    /// The encoder for a session without a model.
    pub fn load_encoder(&self, corpus: &Corpus, inputs: &mut JobInputs) -> Result<EncoderSpec> {
        let (options, context, mut chosen) =
            (&self.options, &self.context, self.options.encoder.clone());
        if let Some(given) = chosen.given(&options.texts, &options.cleaning, inputs, context)? {
            return Ok(given);
        }
        let cleaning = options.cleaning.learn(corpus, true, context)?;
        chosen.suit(corpus, cleaning.as_ref(), context)?;
        Ok(EncoderSpec {
            cleaning,
            ..chosen.load_to_learn(DEFAULT_MAX_TOKENS, inputs, context)?
        })
    }

    pub fn questions(&self) -> Questions {
        self.options.questions.unwrap_or(Questions::Pairs)
    }

    /// The files of texts and of answers.
    pub fn input_paths(&self) -> impl Iterator<Item = &Path> {
        let others = self
            .options
            .other_answers
            .iter()
            .chain(&self.options.classes.list)
            .filter_map(TableInput::path);
        self.options
            .texts
            .paths()
            .chain([&*self.options.answers])
            .chain(others)
    }

    pub fn answers_so_far(&self, corpus: &mut Corpus) -> Result<Vec<AnswerRow>> {
        Ok(self.answers_and_skips(corpus)?.0)
    }

    /// The answers that stand, and the rows of skipped questions.
    pub fn answers_and_skips(
        &self,
        corpus: &mut Corpus,
    ) -> Result<(Vec<AnswerRow>, Vec<AnswerRow>)> {
        let Self {
            options, context, ..
        } = self;
        let mut replay_buffer = ReplayBuffer::default();
        if let Some(folder) = &options.model {
            let model = Model::read(folder, &context.files)?;
            corpus.forgotten.extend(&model.forgotten);
            if options.audit.is_none() {
                // The model's texts join the corpus here, where the session will find them.
                replay_buffer = ReplayBuffer::read(folder, &model, corpus, context)?;
            }
        }
        let mut tables = options.other_answers.clone();
        match context.files.is_vacant(&options.answers) {
            true => context.info(format!(
                "`{}` holds no answers yet.",
                options.answers.display()
            )),
            false => tables.insert(0, (&options.answers).into()),
        }
        let mut pairs = read_pairs(&tables, options.texts.encoding, corpus, context)?;
        replay_buffer.recognise(&mut pairs.rows, corpus, context)?;
        let skips = pairs
            .rows
            .iter()
            .filter(|row| row.action == Some(Action::Skip))
            .cloned()
            .collect();
        let mut answers = final_answers(pairs, corpus, context);
        replay_buffer.withdraw_forgotten(corpus);
        answers.retain(|pair| !corpus.is_forgotten(pair.a) && !corpus.is_forgotten(pair.b));
        if let Some(model) = options.model.as_ref().filter(|_| options.topic.is_some()) {
            self.withdraw_other_topics(model, corpus)?;
        }
        Ok((answers, skips))
    }

    /// Leaves only those rows of a sample that the model puts in the topics which are aimed at.
    fn withdraw_other_topics(&self, model: &Path, corpus: &mut Corpus) -> Result<()> {
        let (mut inputs, context) = (JobInputs::new(&self.context)?, &self.context);
        let (model, classifier) = load_model(model, &self.options.texts, &mut inputs, context)?;
        let sample = corpus.sample(SAMPLE_TEXTS);
        let shards =
            inputs.add_texts(sample.iter().map(|&text| corpus.texts[text].text.as_str()))?;
        let settings = (&classifier, model.origin.learning.precision);
        let (scored, _) = scored_texts(
            &mut self.client.session(context)?,
            settings,
            &shards,
            false,
            &inputs,
        )?;
        let inside = sample
            .into_iter()
            .zip(scored.topics(&model.head))
            .filter(|(_, topic)| self.aim.contains(topic));
        let inside = HashSet::<usize>::from_iter(inside.map(|(text, _)| text));
        if inside.len() < 2 {
            return Err(InputError::new(
                format!(
                    "that topic has {} of these texts, which is too few to ask about",
                    inside.len()
                ),
                "add texts",
            )
            .into());
        }
        context.info(format!(
            "The questions are about the {} texts in that topic.",
            inside.len()
        ));
        (0..corpus.texts.len())
            .filter(|text| !inside.contains(text))
            .for_each(|text| corpus.withdraw(text));
        Ok(())
    }

    /// Locks the answers file. It can be read after this, even if a crash had torn it.
    pub fn open_answers(&self, layout: Layout) -> Result<TableAppender> {
        let path = &self.options.answers;
        let is_new = self.context.files.is_vacant(path);
        let file = TableAppender::open(path, layout.columns())?;
        let privacy = Privacy::default()
            .and(self.options.texts.paths())
            .and(&self.options.model);
        if is_new {
            privacy.apply(path)?;
        }
        if let Some(aside) = &file.set_aside {
            privacy.and([path]).apply(aside)?;
            let (path, aside) = (path.display(), aside.display());
            self.context.warn(format!(
                "the last row of `{path}` was cut short, and is now in `{aside}`"
            ));
        }
        Ok(file)
    }

    /// Adds the columns that the answers file lacks.
    pub fn widen(&self, file: TableAppender) -> Result<TableAppender> {
        if !file.lacking().is_empty() {
            let (names, path) = (file.lacking().join(", "), self.options.answers.display());
            self.context.info(format!(
                "Adding columns to the header of `{path}`: {names}."
            ));
        }
        file.widen()
    }
}

pub(super) fn audit_needs_people() -> InputError {
    InputError::new(
        "a language model cannot answer an audit, which measures what people think",
        "leave out --audit",
    )
}
