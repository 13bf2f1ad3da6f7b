//! The operations that put questions, and those that make or withdraw answers.

use std::path::PathBuf;

use anyhow::Result;
use cctop::active::{
    self, Annotated, Annotator, AskOptions, Question, Reply, SimulateOptions, check_name,
};
use cctop::{SamplePairsOptions, Text};
use cctop_web::{AnnotationPage, PageOptions, Step};
use pyo3::prelude::*;
use serde_json::{Value, json};

use super::outcome::{Operation, Outcome};
use crate::arguments::Arguments;
use crate::caller::Caller;
use crate::errors::bad_argument;

fn ask_options(given: &Arguments) -> PyResult<AskOptions> {
    let mut tables = given.tables("pairs")?;
    let Some(answers) = tables
        .first()
        .and_then(|first| first.path())
        .map(PathBuf::from)
    else {
        return Err(bad_argument(
            "pairs",
            "must start with a path",
            "name the file that is to keep the answers",
        ));
    };
    Ok(AskOptions {
        texts: given.source()?,
        answers,
        other_answers: tables.split_off(1),
        model: given.optional("model")?,
        topic: given.optional("topic")?,
        classes: given.classes()?,
        questions: given.choice("questions")?,
        audit: given.count("audit")?,
        encoder: given.encoder()?,
        cleaning: given.cleaning()?,
        tune: given
            .optional("tune")?
            .or(given.optional("frozen")?.map(|frozen: bool| !frozen)),
        seed: given.or_default("seed")?,
    })
}

/// An audit needs none, since it has a size of its own.
fn budget(given: &Arguments, options: &AskOptions) -> PyResult<usize> {
    let budget = given.count("budget")?.or(options.audit.map(|_| usize::MAX));
    budget.ok_or_else(|| {
        bad_argument(
            "budget",
            "is missing",
            "say how many answers there are to be",
        )
    })
}

fn tally(Annotated { answers, added }: Annotated) -> Result<Outcome> {
    Outcome::of(json!({"answers": answers, "added": added}))
}

/// Tells the caller the link, and serves until it is cancelled.
pub fn page(given: &Arguments) -> PyResult<Operation> {
    let steps = given
        .or_default::<Vec<(String, String)>>("steps")?
        .into_iter();
    let settings = PageOptions {
        listen: given.optional("listen")?,
        token: given.optional("page_token")?,
        by: given.converted("by", check_name)?,
        framed: given.or_default("framed")?,
        steps: steps
            .map(|(title, command)| Step { title, command })
            .collect(),
    };
    let options = ask_options(given)?;
    Ok(Box::new(move |client, context, caller| {
        let page = AnnotationPage::open(client, options, &settings, context)?;
        caller.tell(json!({"kind": "link", "url": page.link, "own_url": page.own_link}));
        Outcome::of(page.run()?)
    }))
}

pub fn export_questions(given: &Arguments) -> PyResult<Operation> {
    let (options, [output]) = (ask_options(given)?, given.destinations(["output"])?);
    let (count, output) = given
        .count("export")?
        .zip(output)
        .expect("the caller passes both");
    Ok(Box::new(move |client, context, _| {
        Outcome::of(active::export_questions(
            client, options, count, &output, context,
        )?)
    }))
}

pub fn simulate(given: &Arguments) -> PyResult<Operation> {
    let options = ask_options(given)?;
    let labels = SimulateOptions {
        column: given.required("simulate")?,
        wrong: given.or_default("wrong")?,
        by: given.converted("by", check_name)?,
        as_llm: given.or_default("as_llm")?,
    };
    let budget = budget(given, &options)?;
    Ok(Box::new(move |client, context, _| {
        tally(active::simulate(client, options, labels, budget, context)?)
    }))
}

pub fn ask_llm(given: &Arguments) -> PyResult<Operation> {
    let (options, llm) = (
        ask_options(given)?,
        given.llm()?.expect("the caller has seen it"),
    );
    let (budget, dry_run) = (budget(given, &options)?, given.or_default("dry_run")?);
    Ok(Box::new(move |client, context, _| match dry_run {
        true => Outcome::of(
            json!({"prompts": active::llm_prompts(client, options, &llm, budget, context)?}),
        ),
        false => Outcome::of(active::ask_llm(client, options, &llm, budget, context)?),
    }))
}

pub fn annotate(given: &Arguments) -> PyResult<Operation> {
    let options = ask_options(given)?;
    let (budget, is_language_model) = (budget(given, &options)?, given.or_default("as_llm")?);
    let name = given
        .converted("by", check_name)?
        .unwrap_or("function".into());
    Ok(Box::new(move |client, context, caller| {
        let mut function = Function {
            caller,
            name,
            is_language_model,
        };
        tally(active::annotate(
            client,
            options,
            &mut function,
            budget,
            context,
        )?)
    }))
}

/// The caller's function, as an annotator.
struct Function<'a> {
    caller: &'a Caller,
    name: String,
    is_language_model: bool,
}

impl Annotator for Function<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_language_model(&self) -> bool {
        self.is_language_model
    }

    fn answer(&mut self, questions: &[Question]) -> Result<Vec<Option<Reply>>> {
        let shown = |text: &Text| json!({"id": text.id, "text": text.text});
        let answer = |question: &Question| {
            let question = match *question {
                Question::Pair(a, b) => json!({"kind": "pair", "a": shown(a), "b": shown(b)}),
                Question::Pick { text, choices } => {
                    json!({"kind": "pick", "text": shown(text), "choices": choices})
                }
            };
            Ok(match self.caller.ask(question)? {
                Value::Null => None,
                Value::Bool(same) => Some(Reply::Same(same)),
                names => Some(Reply::Topics(serde_json::from_value(names)?)),
            })
        };
        questions.iter().map(answer).collect()
    }
}

pub fn withdraw(given: &Arguments) -> PyResult<Operation> {
    let (answers, by): (PathBuf, String) = (given.required("path")?, given.required("by")?);
    Ok(Box::new(move |_, context, _| {
        Outcome::of(active::withdraw(&answers, &by, context)?)
    }))
}

pub fn sample_pairs(given: &Arguments) -> PyResult<Operation> {
    let options = SamplePairsOptions {
        texts: given.source()?,
        count: given
            .count("count")?
            .ok_or_else(|| bad_argument("count", "is missing", "pass it"))?,
        wrong: given.or_default("wrong")?,
        seed: given.or_default("seed")?,
    };
    Ok(Box::new(|_, context, _| {
        Ok(Outcome {
            summary: Value::Null,
            batches: cctop::sample_pairs(options, context)?,
        })
    }))
}
