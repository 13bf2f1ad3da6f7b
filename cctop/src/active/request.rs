//! What every way of asking starts from: the options, the texts and the answers so far.

use cctop_common::options::Questions;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cctop_common::model::Model;
use cctop_common::{Context, InputError};
use cctop_tables::TableInput;
use cctop_tables::pairs::{AnswerRow, Layout};
use cctop_tables::table::TableAppender;
use cctop_tables::texts::{Corpus, Source};

use crate::client::Client;
use crate::data::corpus::{final_answers, read_pairs, report_corpus};
use crate::data::replay_buffer::ReplayBuffer;
use crate::encoders::{CleaningOptions, EncoderOptions};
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
        match &options.model {
            Some(model) => options
                .texts
                .inherit_columns(&Model::read(model, &context.files)?.columns, context),
            None if options.audit.is_some() => {
                return Err(InputError::new("an audit measures a model", "pass --model").into());
            }
            None => {}
        }
        let corpus = Corpus::read(&options.texts, context)?;
        report_corpus(&corpus, context);
        if corpus.texts.len() < 2 {
            return Err(InputError::new("a question needs two distinct texts", "add texts").into());
        }
        Ok((
            Self {
                options,
                client: client.clone(),
                context: context.clone(),
            },
            corpus,
        ))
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
            .filter_map(TableInput::path);
        self.options
            .texts
            .paths()
            .chain([&*self.options.answers])
            .chain(others)
    }

    pub fn answers_so_far(&self, corpus: &mut Corpus) -> Result<Vec<AnswerRow>> {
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
        let mut answers = final_answers(pairs, corpus, context);
        replay_buffer.withdraw_forgotten(corpus);
        answers.retain(|pair| !corpus.is_forgotten(pair.a) && !corpus.is_forgotten(pair.b));
        Ok(answers)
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
