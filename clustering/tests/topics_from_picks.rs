//! Picks, alone and beside pairs, on synthetic corpora.

#[expect(dead_code, reason = "other tests use the rest")]
mod planted;

use std::collections::BTreeSet;

use cctop_clustering::active::strategy::{QueryStrategy, Question};
use cctop_clustering::constraints::answers::{Constraints, Pick, Response};
use cctop_clustering::infer::topics::{Clustering, InferenceOptions, infer_topics};
use cctop_common::options::Questions;
use planted::Corpus;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Asks `budget` questions. `pick` gives the class and the annotator, from the question's number and its true topic.
fn ask(
    corpus: &mut Corpus,
    budget: usize,
    pick: impl Fn(usize, usize) -> (usize, usize),
) -> Vec<Response> {
    let mut strategy = QueryStrategy::new(corpus.strategy_input(Questions::Auto, 0));
    let answer = |turn| match strategy.next(1)[0] {
        Question::Pair(a, b) => {
            let answer = corpus.answer((a, b), 0.0);
            strategy.record(answer);
            Response::Pair(answer)
        }
        Question::Pick(row) => {
            let (class, annotator) = pick(turn, corpus.topics[row]);
            let pick = Pick {
                row,
                class,
                annotator,
                by_model: false,
            };
            strategy.record_pick(pick);
            Response::Pick(pick)
        }
    };
    (0..budget).map(answer).collect()
}

fn grouped(corpus: &Corpus, responses: &[Response]) -> Clustering {
    let (answers, picks) = &Response::split(responses);
    let constraints = Constraints {
        answers,
        picks,
        labels: &[],
    };
    infer_topics(
        corpus.vectors.view(),
        &constraints,
        &InferenceOptions::default(),
    )
    .unwrap()
}

#[test]
fn a_few_picks_join_distant_blobs_and_keep_a_rare_topic() {
    let mut corpus = Corpus::new(&[300, 90, 90, 90, 12, 90, 90, 90, 90], 5, 0.8, 3);
    let responses = ask(&mut corpus, 30, |_, topic| (topic, 0));
    let grouping = grouped(&corpus, &responses);
    assert!(corpus.accuracy(&grouping.of_text) > 0.98);
    assert_eq!(
        BTreeSet::from_iter(grouping.label_of_topic),
        (0..5).map(Some).collect()
    );
}

#[test]
fn topics_that_nobody_has_named_are_still_proposed() {
    let mut corpus = Corpus::new(&[80; 12], 12, 0.6, 1);
    let responses = ask(&mut corpus, 6, |_, topic| (topic, 0));
    let grouping = grouped(&corpus, &responses);
    assert_eq!(grouping.label_of_topic.iter().flatten().count(), 6);
    assert!(
        corpus.accuracy(&grouping.of_text) > 0.9,
        "{} topics",
        grouping.count
    );
}

#[test]
fn a_careless_annotator_counts_for_less() {
    let mut corpus = Corpus::new(&[100; 6], 6, 0.9, 2);
    let pick = |turn: usize, topic: usize| match turn % 4 {
        3 => ((topic + 1 + turn / 4 % 5) % 6, 1),
        _ => (topic, turn % 2),
    };
    let responses = ask(&mut corpus, 120, pick);
    let grouping = grouped(&corpus, &responses);
    let reliability = &grouping.estimates.reliability;
    assert!(
        reliability[0] == 1.0 && reliability[1] < 0.7,
        "{reliability:?}"
    );
    assert!(corpus.accuracy(&grouping.of_text) > 0.97);
}

#[test]
fn pairs_find_that_two_names_are_one_topic() {
    let mut corpus = Corpus::new(&[150; 4], 4, 0.8, 4);
    let responses = ask(&mut corpus, 80, |turn, topic| {
        (if topic == 0 { 4 * (turn % 2) } else { topic }, turn % 2)
    });
    assert!((2..15).contains(&Response::split(&responses).0.len()));
    let grouping = grouped(&corpus, &responses);
    assert_eq!((grouping.count, grouping.synonyms.len()), (4, 1));
    assert!(corpus.accuracy(&grouping.of_text) > 0.98);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_text_is_picked_once_and_no_class_is_lost(rows in 1..40usize, batch in 1..6usize, classes in 1..9usize, seed: u64) {
        let corpus = Corpus::new(&[rows / 2, rows - rows / 2], 2, 1.0, seed);
        let mut strategy = QueryStrategy::new(corpus.strategy_input(Questions::Picks, seed));
        let (mut asked, mut responses) = (BTreeSet::new(), Vec::new());
        while let questions @ [Question::Pick(row), ..] = &strategy.next(batch)[..] {
            prop_assert!(questions.iter().all(|question| matches!(question, Question::Pick(row) if asked.insert(*row))));
            // The rest of the batch is never answered.
            let class = responses.len() % classes;
            let pick = Pick { row: *row, class, ..Pick::default() };
            strategy.record_pick(pick);
            responses.push(Response::Pick(pick));
        }
        prop_assert_eq!(asked.len(), rows);
        let named = BTreeSet::from_iter(grouped(&corpus, &responses).label_of_topic.into_iter().flatten());
        prop_assert_eq!(named, (0..classes.min(responses.len())).collect());
    }
}
