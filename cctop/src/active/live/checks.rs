//! Which of a language model's answers people should look at.

use std::collections::{HashMap, HashSet};

use cctop_clustering::constraints::answers::Response;
use cctop_clustering::constraints::outliers::margins_against;
use cctop_clustering::infer::topics::Clustering;
use cctop_common::Digest;
use cctop_tables::pairs::{Action, AnswerRow};
use cctop_tables::texts::Corpus;
use ndarray::ArrayView2;

/// So many of the answers are checked at random, to measure the model.
const RANDOM_CHECKS: usize = 30;
/// The doubtful answers that come between two random ones.
const DOUBTFUL_PER_RANDOM: usize = 2;
/// The model's own doubt counts for as much as this margin between cosines.
const UNSURE_MARGIN: f32 = 0.15;

/// The questions to ask people, in order. Each of the `answers` is as inference took it and as it was read.
pub fn choose(
    answers: &[(&Response, &AnswerRow)],
    topics: &Clustering,
    vectors: ArrayView2<f32>,
    corpus: &Corpus,
) -> Vec<AnswerRow> {
    let (of_models, of_people): (Vec<_>, Vec<_>) =
        answers.iter().copied().partition(|(_, row)| row.by_model);
    let asked_of_models = HashSet::<_>::from_iter(of_models.iter().map(|(_, row)| row.ends()));
    let checked = Vec::from_iter(
        of_people
            .iter()
            .map(|(_, row)| *row)
            .filter(|row| asked_of_models.contains(&row.ends())),
    );
    let question = |row: &AnswerRow, is_chosen| AnswerRow {
        is_chosen,
        ..AnswerRow::pair(row.a, row.b, None)
    };

    // The same random ones are drawn at every start, whatever was doubtful, so that they are a fair sample.
    let mut shuffled = of_models;
    shuffled.sort_by_cached_key(|(_, row)| {
        Digest::of_work(&[row.a, row.b].map(|text| corpus.texts[text].hash))
    });
    let (random, rest) = shuffled.split_at(RANDOM_CHECKS.min(shuffled.len().div_ceil(3)));
    let picks = Vec::from_iter(answers.iter().filter_map(|(response, _)| match response {
        Response::Pick(pick) => Some(*pick),
        Response::Pair(_) => None,
    }));
    let margins = picks
        .iter()
        .map(|pick| (pick.row, pick.class))
        .zip(margins_against(vectors, &picks));
    let margins = HashMap::from_iter(margins);
    let mut doubtful = Vec::from_iter(
        rest.iter()
            .filter_map(|&(response, row)| Some((doubt(response, row, topics, &margins)?, row))),
    );
    doubtful.sort_by(|a, b| b.0.total_cmp(&a.0));

    let done = HashSet::<_>::from_iter(checked.iter().map(|row| row.ends()));
    let is_open = |row: &&AnswerRow| !done.contains(&row.ends());
    let mut doubtful = doubtful
        .into_iter()
        .map(|(_, row)| row)
        .filter(is_open)
        .map(|row| question(row, true));
    let mut questions = Vec::new();
    for row in random.iter().map(|(_, row)| *row).filter(is_open) {
        questions.extend(
            doubtful
                .by_ref()
                .take(DOUBTFUL_PER_RANDOM)
                .chain([question(row, false)]),
        );
    }
    questions.extend(doubtful);
    questions
}

/// The higher, the more doubtful. First comes what the topics overrule, and then what the model was unsure of or the
/// vectors speak against, by the `margins` of each row and class.
fn doubt(
    response: &Response,
    row: &AnswerRow,
    topics: &Clustering,
    margins: &HashMap<(usize, usize), f32>,
) -> Option<f32> {
    let (is_overruled, margin) = match response {
        Response::Pair(pair) => (
            pair.same != (topics.of_text[pair.a] == topics.of_text[pair.b]),
            0.0,
        ),
        Response::Pick(pick) => (
            topics.label_of_topic[topics.of_text[pick.row]] != Some(pick.class),
            margins[&(pick.row, pick.class)].max(0.0),
        ),
    };
    let doubt = f32::from(is_overruled)
        + UNSURE_MARGIN * f32::from(row.action == Some(Action::Unsure))
        + margin;
    (doubt > 0.0).then_some(doubt)
}
