//! Topics against answers that the model never trained on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use cctop_common::InputError;
use cctop_common::model::ANSWERS_FILE;
use cctop_common::pairs::{Pair, Pairs};
use cctop_common::texts::Corpus;
use serde_json::json;

use super::Args;
use crate::encoders::load_model;
use crate::material::read_answers;
use crate::output::{print, print_json};
use crate::parcel::Parcel;

pub fn score(args: &Args, model: &Path) -> Result<()> {
    let mut corpus = Corpus::read(&args.source)?;
    let mut answers = read_answers(&args.pairs, &args.source, &mut corpus)?;
    let mut stored = Pairs::default();
    if model.join(ANSWERS_FILE).exists() {
        stored.read(&model.join(ANSWERS_FILE), None, &mut corpus)?;
    }
    let trained_on: HashSet<_> = stored
        .rows
        .iter()
        .filter(|pair| !pair.test)
        .map(Pair::ends)
        .collect();
    let given = answers.len();
    answers.retain(|pair| !trained_on.contains(&pair.ends()));
    if answers.is_empty() {
        let hint = "score on new answers, or mark some with `split` = test before training";
        return Err(InputError::new(
            format!("of the {given} answers, none is new to the model"),
            hint,
        )
        .into());
    }

    let mut parcel = Parcel::new()?;
    let (_, classifier) = load_model(model, &mut parcel)?;
    let texts: BTreeSet<usize> = answers.iter().flat_map(|pair| [pair.a, pair.b]).collect();
    let shards = parcel.add_texts(texts.iter().map(|&text| corpus.texts[text].text.as_str()))?;
    let mut predictions = args
        .inference
        .predict(&args.inference.job(&classifier, &shards), &parcel)?;
    let topics = texts
        .iter()
        .map(|&text| Ok((text, predictions.take()?.topic)))
        .collect::<Result<HashMap<_, _>>>()?;

    let count = |said: bool, found: bool| {
        answers
            .iter()
            .filter(|pair| pair.same == Some(said) && (topics[&pair.a] == topics[&pair.b]) == found)
            .count()
    };
    let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
    let both = count(true, true);
    let scores = [
        (
            "pair_accuracy",
            share(both + count(false, false), answers.len()),
        ),
        ("precision", share(both, both + count(false, true))),
        ("recall", share(both, both + count(true, false))),
    ];
    let left_out = given - answers.len();
    if args.json {
        let mut result = json!({"pairs": answers.len(), "trained_on": left_out});
        scores
            .iter()
            .for_each(|(name, score)| result[name] = json!(score));
        return print_json(&result);
    }
    print(&format!(
        "{} answers, leaving out {left_out} that the model trained on",
        answers.len()
    ))?;
    scores.iter().try_for_each(|(name, score)| {
        print(&format!(
            "{name:14} {}",
            score.map_or("undefined".into(), |score| format!("{score:.4}"))
        ))
    })
}
