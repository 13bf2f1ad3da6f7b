//! Questions, clustering and the head, through the public interface.

mod planted;

use std::collections::BTreeSet;

use cctop_clustering::active::strategy::{QueryStrategy, StrategyInput};
use cctop_clustering::constraints::answers::{Answer, Constraints};
use cctop_clustering::infer::topics::{Clustering, InferenceError, InferenceOptions, infer_topics};
use cctop_clustering::kmeans::kmeans;
use cctop_clustering::linalg::dot_rows;
use cctop_common::options::Questions;
use ndarray::Array2;
use planted::{Corpus, next_pairs};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn grouped(corpus: &Corpus, answers: &[Answer], num_topics: Option<usize>) -> Clustering {
    let evidence = Constraints {
        answers,
        labels: &vec![None; corpus.topics.len()],
        picks: &[],
    };
    infer_topics(
        corpus.vectors.view(),
        &evidence,
        &InferenceOptions {
            num_topics,
            seed: 0,
        },
    )
    .unwrap()
}

/// Adds answers up to `budget`, asking `batch` questions at a time.
fn ask(
    corpus: &mut Corpus,
    mut answers: Vec<Answer>,
    budget: usize,
    batch: usize,
    wrong: f64,
) -> Vec<Answer> {
    let mut strategy = QueryStrategy::new(StrategyInput {
        answers: answers.clone(),
        ..corpus.strategy_input(Questions::Pairs, 0)
    });
    while answers.len() < budget {
        for pair in next_pairs(&mut strategy, batch) {
            let answer = corpus.answer(pair, wrong);
            strategy.record(answer);
            answers.push(answer);
        }
    }
    answers
}

fn assert_recovered(corpus: &Corpus, grouping: &Clustering, count: usize) {
    let accuracy = corpus.accuracy(&grouping.of_text);
    assert!(
        accuracy > 0.97 && grouping.count == count,
        "accuracy {accuracy}, {} topics",
        grouping.count
    );
}

#[test]
fn k_means_finds_blobs() {
    let corpus = Corpus::new(&[50; 6], 6, 0.5, 1);
    assert_eq!(
        corpus.accuracy(&kmeans(corpus.vectors.view(), 6, 3, 0).of_row),
        1.0
    );
}

#[test]
fn no_answers_give_a_first_map() {
    let corpus = Corpus::new(&[80; 8], 8, 0.6, 2);
    assert_recovered(&corpus, &grouped(&corpus, &[], None), 8);
}

#[test]
fn chosen_answers_join_distant_blobs_and_keep_a_rare_topic() {
    let mut corpus = Corpus::new(&[90, 90, 90, 90, 12, 90, 90, 90, 90], 5, 0.8, 3);
    let answers = ask(&mut corpus, Vec::new(), 300, 1, 0.0);
    let grouping = grouped(&corpus, &answers, None);
    assert_recovered(&corpus, &grouping, 5);
    assert!(
        grouping.estimates.noise_rate < 0.02,
        "{}",
        grouping.estimates.noise_rate
    );
}

#[test]
fn exported_batches_carry_on_from_the_answers_alone() {
    let mut corpus = Corpus::new(&[60; 10], 10, 1.0, 4);
    let mut answers = Vec::new();
    for round in 1..=4 {
        answers = ask(&mut corpus, answers, 60 * round, 60, 0.0);
    }
    let pairs: BTreeSet<_> = answers
        .iter()
        .map(|x| (x.a.min(x.b), x.a.max(x.b)))
        .collect();
    assert_eq!(pairs.len(), answers.len());
    assert_recovered(&corpus, &grouped(&corpus, &answers, None), 10);
}

#[test]
fn wrong_chosen_answers_are_outvoted_and_counted() {
    let mut corpus = Corpus::new(&[70; 8], 8, 0.9, 5);
    let answers = ask(&mut corpus, Vec::new(), 500, 1, 0.1);
    let grouping = grouped(&corpus, &answers, None);
    assert_recovered(&corpus, &grouping, 8);
    assert!(
        (0.05..0.16).contains(&grouping.estimates.noise_rate),
        "{}",
        grouping.estimates.noise_rate
    );
}

#[test]
fn wrong_random_answers_are_outvoted_and_counted() {
    let mut corpus = Corpus::new(&[100; 8], 4, 0.8, 6);
    let answers = corpus.random_answers(4000, 0.1);
    let grouping = grouped(&corpus, &answers, None);
    assert_recovered(&corpus, &grouping, 4);
    assert!(
        (0.08..0.12).contains(&grouping.estimates.noise_rate),
        "{}",
        grouping.estimates.noise_rate
    );
}

#[test]
fn a_rare_topic_survives_in_a_collapsed_space() {
    let mut corpus = Corpus::new(&[300, 300, 280, 200, 150, 20], 6, 0.05, 7);
    let answers = corpus.random_answers(5000, 0.0);
    assert_recovered(&corpus, &grouped(&corpus, &answers, None), 6);
}

#[test]
fn labels_name_their_topics_and_leave_room_for_others() {
    let corpus = Corpus::new(&[80; 6], 6, 0.6, 8);
    let mut labels: Vec<_> = (corpus.topics.iter().enumerate())
        .map(|(row, &topic)| (row < 80 && topic < 4).then_some(topic))
        .collect();
    let stray = corpus.topics.iter().rposition(|&topic| topic == 0).unwrap();
    labels[stray] = Some(1);
    let evidence = Constraints {
        answers: &[],
        labels: &labels,
        picks: &[],
    };
    let grouping = infer_topics(
        corpus.vectors.view(),
        &evidence,
        &InferenceOptions::default(),
    )
    .unwrap();
    assert_recovered(&corpus, &grouping, 6);
    let named_rightly = (grouping.of_text.iter().zip(&corpus.topics))
        .filter(|&(&found, &topic)| grouping.label_of_topic[found] == (topic < 4).then_some(topic));
    assert!(named_rightly.count() > 470);
}

#[test]
fn the_head_places_unseen_texts() {
    let mut corpus = Corpus::new(&[120; 6], 3, 0.8, 9);
    let all = corpus.vectors.clone();
    let seen = all.slice(ndarray::s![..500, ..]);
    let mut answers = corpus.random_answers(4000, 0.0);
    answers.retain(|answer| answer.a.max(answer.b) < 500);
    let evidence = Constraints {
        answers: &answers,
        labels: &[None; 500],
        picks: &[],
    };
    let clustering = infer_topics(seen, &evidence, &InferenceOptions::default()).unwrap();
    let head = clustering.fit_head(seen, 0);
    let mapped = dot_rows(all.view(), head.weight.view()) + &head.bias;
    let found: Vec<usize> = (dot_rows(mapped.view(), head.prototypes.view()).outer_iter())
        .map(|scores| {
            (0..scores.len())
                .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
                .unwrap()
        })
        .collect();
    assert!(corpus.accuracy(&found) > 0.98);
}

#[test]
fn the_thread_count_changes_nothing() {
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| {
            let mut corpus = Corpus::new(&[200; 6], 6, 1.5, 10);
            let answers = ask(&mut corpus, Vec::new(), 60, 1, 0.1);
            let grouping = grouped(&corpus, &answers, None);
            let head = grouping.fit_head(corpus.vectors.view(), 0);
            (answers, grouping, head)
        })
    };
    assert_eq!(run(1), run(3));
}

#[test]
fn one_sided_answers_are_obeyed() {
    let corpus = Corpus::new(&[20; 3], 3, 0.5, 11);
    let ring = |same| {
        (0..60)
            .map(|a| Answer::new(a, (a + 1) % 60, same))
            .collect::<Vec<_>>()
    };
    assert_eq!(grouped(&corpus, &ring(true), None).count, 1);
    assert!(grouped(&corpus, &ring(false), None).count >= 3);
}

#[test]
fn impossible_requests_say_what_is_missing() {
    let attempt = |rows, num_topics| {
        let evidence = Constraints {
            answers: &[],
            labels: &[],
            picks: &[],
        };
        infer_topics(
            Array2::ones((rows, 1)).view(),
            &evidence,
            &InferenceOptions {
                num_topics,
                seed: 0,
            },
        )
    };
    assert_eq!(attempt(0, None), Err(InferenceError::Texts));
    assert_eq!(
        attempt(3, Some(5)),
        Err(InferenceError::FewerTextsThanTopics {
            texts: 3,
            topics: 5
        })
    );
    assert_eq!(attempt(3, Some(0)), Err(InferenceError::TopicCount(0)));
    assert_eq!(attempt(9, Some(4)).unwrap().count, 4, "identical vectors");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_small_input_gives_a_usable_model(
        rows in 1..60usize,
        answers in 0..80usize,
        wanted in proptest::option::of(1..60usize),
        labelled in 0..8usize,
        seed: u64,
    ) {
        let mut corpus = Corpus::new(&[rows / 2, rows - rows / 2], 2, 1.0, seed);
        let answers = corpus.random_answers(answers, 0.5);
        let labels: Vec<_> = (0..rows).map(|row| (row < labelled).then_some(row % 3)).collect();
        let evidence = Constraints { answers: &answers, labels: &labels, picks: &[] };
        let num_topics = wanted.map(|wanted| wanted.min(rows));
        let grouping = infer_topics(corpus.vectors.view(), &evidence, &InferenceOptions { num_topics, seed }).unwrap();
        prop_assert_eq!(grouping.count, num_topics.unwrap_or(grouping.count));
        let taught: BTreeSet<_> = (0..rows).filter(|&row| grouping.weight[row] > 0.0).map(|row| grouping.of_text[row]).collect();
        prop_assert_eq!(taught, (0..grouping.count).collect());
        let head = grouping.fit_head(corpus.vectors.view(), seed);
        prop_assert!(head.weight.iter().chain(&head.bias).all(|value| value.is_finite()));
        prop_assert!(head.prototypes.outer_iter().all(|row| (row.dot(&row) - 1.0).abs() < 1e-3));
    }

    #[test]
    fn every_pair_is_asked_exactly_once(rows in 0..14usize, batch in 1..9usize, seed: u64) {
        let mut corpus = Corpus::new(&[rows / 2, rows - rows / 2], 2, 1.0, seed);
        let mut strategy = QueryStrategy::new(corpus.strategy_input(Questions::Pairs, seed));
        let mut asked = BTreeSet::new();
        while let questions @ [first, ..] = &next_pairs(&mut strategy, batch)[..] {
            for &(a, b) in questions {
                prop_assert!(a != b && asked.insert((a.min(b), a.max(b))));
            }
            // The rest of the batch is never answered.
            strategy.record(corpus.answer(*first, 0.2));
        }
        prop_assert_eq!(asked.len(), rows * rows.saturating_sub(1) / 2);
    }
}

#[test]
fn random_pairs_of_which_half_are_same_recover_the_topics() {
    let mut corpus = Corpus::new(&[90; 10], 10, 0.5, 3);
    let (same, different): (Vec<_>, Vec<_>) = corpus
        .random_answers(4000, 0.0)
        .into_iter()
        .partition(|answer| answer.same);
    let answers = [&same[..250], &different[..250]].concat();
    assert_recovered(&corpus, &grouped(&corpus, &answers, None), 10);
}
