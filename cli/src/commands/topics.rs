use std::path::PathBuf;

use anyhow::Result;
use cctop_common::error::excerpt;
use cctop_common::model::Model;
use serde_json::json;

use crate::output::{print, print_json};

const LINE_WIDTH: usize = 100;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each topic's name, size and typical texts
    List {
        model: PathBuf,
        /// Typical texts to show for each topic; a model keeps five
        #[arg(long, value_name = "N", default_value_t = 3)]
        examples: usize,
        /// Print every topic, with its phrases, as one JSON object
        #[arg(long)]
        json: bool,
    },
}

pub fn run(
    Command::List {
        model,
        examples,
        json,
    }: Command,
) -> Result<()> {
    let model = Model::read(&model)?;
    if json {
        return print_json(&json!({"model": model.id, "topics": model.topics}));
    }
    let (filled, empty): (Vec<_>, Vec<_>) = model.topics.iter().partition(|topic| topic.size > 0);
    for topic in filled {
        let share = 100.0 * topic.size as f64 / model.origin.texts as f64;
        print(&format!(
            "{:>4}  {}  ({} texts, {share:.1}%)",
            topic.id,
            excerpt(&topic.name, LINE_WIDTH),
            topic.size
        ))?;
        for example in topic.examples.iter().take(examples) {
            print(&format!("        {}", excerpt(example, LINE_WIDTH)))?;
        }
    }
    if !empty.is_empty() {
        eprintln!(
            "{} more topics hold none of the training texts; --json lists them.",
            empty.len()
        );
    }
    Ok(())
}
