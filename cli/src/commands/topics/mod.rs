//! `cctop topics`.

mod listing;

use std::path::PathBuf;

use anyhow::Result;
use cctop::{Client, Context, LocalOptions, NamingOptions, Source, TopicEdit};
use clap::ArgGroup;

use crate::args::{HardwareArgs, LlmArgs, SourceArgs, texts_as_flag};
use crate::stdout::{print_json, print_prompts};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the tree of topics, with each one's name, size and typical texts
    List {
        /// Typical texts to show for each topic; a model keeps five
        #[arg(long, value_name = "N", default_value_t = 3)]
        examples: usize,
        #[command(flatten)]
        target: Target,
    },
    /// Look inside a topic or a group: its typical, varied and borderline texts, and its nearest topics
    #[command(mut_arg("files", texts_as_flag), mut_arg("json", |json| json.help("Print all this as one JSON object")))]
    Show {
        #[command(flatten)]
        target: Target,
        /// Its id or name
        topic: String,
        /// Texts to show of each kind
        #[arg(long, value_name = "N", default_value_t = 5)]
        examples: usize,
        #[command(flatten)]
        texts: Texts,
    },
    /// Divide a topic into several, or split off the subject of a few examples
    #[command(mut_arg("files", texts_as_flag), group = ArgGroup::new("how").args(["into", "by"]).required(true))]
    Split {
        #[command(flatten)]
        target: Target,
        /// Its id or name
        topic: String,
        /// The number of parts; the largest keeps the topic's id and name
        #[arg(long, value_name = "N")]
        into: Option<usize>,
        /// The ids of some texts of one subject, which becomes a topic; eight is usual
        #[arg(long, value_name = "ID", num_args = 1..)]
        by: Vec<String>,
        /// That topic's name [default: its phrases]
        #[arg(long, conflicts_with = "into")]
        name: Option<String>,
        #[command(flatten)]
        texts: Texts,
    },
    /// Put texts in a topic. Other texts of their subject follow them
    #[command(mut_arg("files", texts_as_flag))]
    Move {
        #[command(flatten)]
        target: Target,
        /// The texts' ids
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
        /// The topic's id or name
        #[arg(long, value_name = "TOPIC")]
        to: String,
        /// Make a new topic of that name
        #[arg(long)]
        new: bool,
        /// Move these texts and no others
        #[arg(long)]
        only: bool,
        #[command(flatten)]
        texts: Texts,
    },
    /// Put topics or groups in a group, or have cctop propose groups for all the topics
    #[command(mut_arg("files", texts_as_flag))]
    Group {
        #[command(flatten)]
        target: Target,
        /// The group, which is made if there is none of that name
        #[arg(required_unless_present = "auto", requires = "topics")]
        name: Option<String>,
        /// The ids or names of what goes in it
        #[arg(value_name = "TOPIC")]
        topics: Vec<String>,
        /// Make N groups of the topics that lie closest together
        #[arg(long, value_name = "N", conflicts_with = "name")]
        auto: Option<usize>,
        #[command(flatten)]
        texts: Texts,
    },
    /// Take topics or groups out of their groups
    Ungroup {
        #[command(flatten)]
        target: Target,
        /// Their ids or names
        #[arg(value_name = "TOPIC", required = true)]
        topics: Vec<String>,
    },
    /// Name and describe many topics and groups at once, from a file or with a language model
    #[command(mut_arg("files", texts_as_flag), group = ArgGroup::new("from").args(["file", "llm"]).required(true))]
    Name {
        #[command(flatten)]
        target: Target,
        /// A table with a column `topic` of ids or present names, and `name`, `description` or both
        file: Option<PathBuf>,
        #[command(flatten)]
        texts: Texts,
        #[command(flatten)]
        llm: LlmArgs,
    },
    /// Give a topic or a group a name, which it keeps through updates
    Rename {
        #[command(flatten)]
        target: Target,
        /// Its id or name
        topic: String,
        /// The new name
        name: String,
    },
    /// Make several topics one. The other ids go on resolving to the one that is kept
    Merge {
        #[command(flatten)]
        target: Target,
        /// Their ids or names
        #[arg(value_name = "TOPIC", required = true)]
        topics: Vec<String>,
        /// The topic whose id and name are kept [default: the first]
        #[arg(long, value_name = "TOPIC")]
        into: Option<String>,
    },
    /// Stop predicting a topic. Its texts become unknown, and get the nearest other topic
    Retire {
        #[command(flatten)]
        target: Target,
        /// Its id or name
        topic: String,
    },
    /// Take back the latest edit, even one from before an update
    Undo {
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The model, which an edit changes in place
    model: PathBuf,
    /// Print every topic, the former ones and the edits as one JSON object
    #[arg(long)]
    json: bool,
}

/// For the edits that learn from texts.
#[derive(clap::Args)]
#[command(mut_arg("label_column", |column| column.hide(true)))]
pub struct Texts {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(command: Command, context: &Context) -> Result<()> {
    let (target, edit, texts) = match command {
        Command::List { target, examples } => {
            let model = cctop::read_model(&target.model, context)?;
            return if target.json {
                listing::as_json(&model)
            } else {
                listing::list(&model, examples)
            };
        }
        Command::Show {
            target,
            topic,
            examples,
            texts,
        } => {
            let view = cctop::show_topic(
                &texts.hardware.client()?,
                &target.model,
                &topic,
                examples,
                &texts.source.into(),
                context,
            )?;
            return if target.json {
                print_json(&view)
            } else {
                listing::show(&view)
            };
        }
        Command::Split {
            target,
            topic,
            into,
            by,
            name,
            texts,
        } => match into {
            Some(into) => (target, TopicEdit::Split { topic, into }, Some(texts)),
            None => (
                target,
                TopicEdit::SplitBy {
                    topic,
                    ids: by,
                    name,
                },
                Some(texts),
            ),
        },
        Command::Move {
            target,
            ids,
            to,
            new,
            only,
            texts,
        } => (target, TopicEdit::Move { ids, to, new, only }, Some(texts)),
        Command::Group {
            target,
            name,
            topics,
            auto,
            texts,
        } => match auto {
            Some(count) => (target, TopicEdit::AutoGroup { count }, Some(texts)),
            None => (
                target,
                TopicEdit::Group {
                    name: name.unwrap_or_default(),
                    topics,
                },
                None,
            ),
        },
        Command::Ungroup { target, topics } => (target, TopicEdit::Ungroup { topics }, None),
        Command::Name {
            target,
            file,
            texts,
            llm,
        } => match llm.options() {
            Some(options) => {
                let client = texts.hardware.client()?;
                let options = NamingOptions {
                    model: &target.model,
                    texts: texts.source.into(),
                    llm: options,
                };
                if llm.dry_run {
                    return print_prompts(
                        &cctop::naming_prompts(&client, &options, context)?,
                        target.json,
                    );
                }
                let model = cctop::name_topics(&client, &options, context)?;
                return if target.json {
                    listing::as_json(&model)
                } else {
                    listing::list(&model, 0)
                };
            }
            None => (
                target,
                cctop::read_names(
                    &file.unwrap_or_default().into(),
                    texts.source.encoding,
                    context,
                )?,
                None,
            ),
        },
        Command::Rename {
            target,
            topic,
            name,
        } => (target, TopicEdit::Rename { topic, name }, None),
        Command::Merge {
            target,
            topics,
            into,
        } => (target, TopicEdit::Merge { topics, into }, None),
        Command::Retire { target, topic } => (target, TopicEdit::Retire { topic }, None),
        Command::Undo { target } => (target, TopicEdit::Undo, None),
    };
    let (client, texts) = match texts {
        Some(Texts { source, hardware }) => (hardware.client()?, source.into()),
        None => (Client::local(LocalOptions::default())?, Source::default()),
    };
    let model = cctop::edit_topics(&client, &target.model, &edit, &texts, context)?;
    if target.json {
        listing::as_json(&model)
    } else {
        Ok(())
    }
}
