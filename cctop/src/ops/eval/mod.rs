//! Scores a model, or another tool's predictions, against labels or answers.

mod answers;
mod labels;
mod options;

use anyhow::Result;
use cctop_common::model::Model;
use cctop_common::{Context, InputError};

use crate::client::Client;
pub use answers::AnswerScores;
pub(crate) use answers::score as score_answers;
pub(crate) use labels::Classes;
pub use labels::{Confusion, LabelScores};
pub use options::EvalOptions;

/// The scores, by what they were measured against.
pub enum Evaluation {
    Labels(Box<LabelScores>),
    Answers(Box<AnswerScores>),
}

/// Scores against the options' answers if there are any, and otherwise against the texts' labels.
pub fn evaluate(
    client: &Client,
    mut options: EvalOptions,
    context: &Context,
) -> Result<Evaluation> {
    if options.texts.inputs.is_empty() || (options.model.is_none() && options.predictions.is_none())
    {
        return Err(InputError::new(
            "there are no texts to score",
            "run `cctop eval MODEL TEXTS`",
        )
        .into());
    }
    if let Some(folder) = &options.model {
        let remembered = Model::read(folder, &context.files)?.columns;
        options.texts.inherit_columns(&remembered, context);
        if options.answers.is_empty() {
            options.texts.columns.label = options.texts.columns.label.take().or(remembered.label);
        }
    }
    match &options.model {
        Some(model) if !options.answers.is_empty() => Ok(Evaluation::Answers(
            answers::score(client, &options, model, context)?.into(),
        )),
        _ if options.texts.columns.label.is_none() => Err(InputError::new(
            "there is nothing to score against",
            "pass --label-column NAME, or --pairs PAIRS",
        )
        .into()),
        _ => {
            labels::score(client, &options, context).map(|scores| Evaluation::Labels(scores.into()))
        }
    }
}
