//! Novel groups, updates and exemplar prototypes, on synthetic corpora.

#[expect(dead_code, reason = "other tests use the rest")]
mod planted;

use cctop_clustering::active::strategy::{QueryStrategy, StrategyInput};
use cctop_clustering::classify::exemplar_prototypes::add_exemplar_prototypes;
use cctop_clustering::constraints::answers::{Answer, Constraints};
use cctop_clustering::evolve::alignment::{Alignment, PreviousTopics, align_topics};
use cctop_clustering::infer::previous::PreviousModel;
use cctop_clustering::linalg::normalize_rows;
use cctop_clustering::novelty::{RowStatus, novel_clusters};
use cctop_common::options::Questions;
use ndarray::{Array2, Axis};
use planted::{Corpus, next_pairs};

const OLD_TOPICS: usize = 6;

/// Every other text of the old topics is known, and none of the rest.
fn statuses(corpus: &Corpus) -> Vec<RowStatus> {
    let of_row = |(row, &topic): (usize, &usize)| match topic < OLD_TOPICS && row % 2 == 0 {
        true => RowStatus::Known(Some(topic)),
        false => RowStatus::New,
    };
    corpus.topics.iter().enumerate().map(of_row).collect()
}

fn with_new(new: &[usize], seed: u64) -> Corpus {
    let sizes = [&[120; OLD_TOPICS], new].concat();
    Corpus::new(&sizes, sizes.len(), 0.6, seed)
}

fn rows_of(corpus: &Corpus, topic: usize) -> Vec<usize> {
    let rows = 0..corpus.topics.len();
    rows.filter(|&row| corpus.topics[row] == topic).collect()
}

/// The old model is right about the old topics, and puts every other text in topic 0.
fn update(corpus: &Corpus, answers: &[Answer]) -> Alignment {
    let predicted = |&topic: &usize| if topic < OLD_TOPICS { topic } else { 0 };
    let known = statuses(corpus).into_iter();
    let before = PreviousTopics {
        is_closed: false,
        topics: OLD_TOPICS,
        topic_of_row: &Vec::from_iter(corpus.topics.iter().map(predicted)),
        known: &Vec::from_iter(known.map(|row| row != RowStatus::New)),
        old_answers: 0,
        new_picks: 0,
        unsupervised_labels: None,
        edited: &[],
        retired: &[],
    };
    let evidence = Constraints {
        answers,
        labels: &[],
        picks: &[],
    };
    align_topics(corpus.vectors.view(), &evidence, &before, 0)
}

#[test]
fn an_unseen_topic_is_the_only_group_and_an_ordinary_day_has_hardly_any() {
    let mut false_alarms = 0;
    for seed in 0..10 {
        let corpus = with_new(&[30], seed);
        let groups = novel_clusters(corpus.vectors.view(), &statuses(&corpus), None);
        let rows = groups[0].rows.iter();
        let found = rows
            .filter(|&&row| corpus.topics[row] == OLD_TOPICS)
            .count();
        assert!(found >= 27 && groups[0].rows.len() <= 40, "seed {seed}");

        let corpus = with_new(&[], seed);
        false_alarms += groups.len() - 1;
        false_alarms += novel_clusters(corpus.vectors.view(), &statuses(&corpus), None).len();
    }
    assert!(false_alarms <= 2, "{false_alarms}");
}

#[test]
fn a_surge_in_a_known_topic_is_not_new() {
    let corpus = Corpus::new(&[600, 200, 200, 200, 200, 200], OLD_TOPICS, 0.6, 0);
    let of_row = |(row, &topic): (usize, &usize)| match (topic == 0) == (row % 6 == 0) {
        true => RowStatus::Known(Some(topic)),
        false => RowStatus::New,
    };
    let rows = Vec::from_iter(corpus.topics.iter().enumerate().map(of_row));
    assert_eq!(novel_clusters(corpus.vectors.view(), &rows, None), []);
}

#[test]
fn the_first_questions_are_about_the_new_topics_and_their_answers_add_just_those() {
    for seed in 0..3 {
        let mut corpus = with_new(&[40, 40], seed);
        let previous = PreviousModel::new(corpus.vectors.view(), statuses(&corpus), 0);
        let mut strategy = QueryStrategy::new(StrategyInput {
            previous: Some(previous),
            ..corpus.strategy_input(Questions::Pairs, seed)
        });
        let mut answers = Vec::new();
        for _ in 0..40 {
            let answer = corpus.answer(next_pairs(&mut strategy, 1)[0], 0.0);
            strategy.record(answer);
            answers.push(answer);
        }
        let is_new = |row: usize| corpus.topics[row] >= OLD_TOPICS;
        assert!(
            answers[..10]
                .iter()
                .all(|one| is_new(one.a) || is_new(one.b))
        );

        let next = update(&corpus, &answers);
        assert_eq!(next.split_from, [None, None], "seed {seed}");
        assert!(corpus.accuracy(&next.of_text) > 0.99, "seed {seed}");
        assert!(
            (0..next.of_text.len())
                .all(|row| is_new(row) || next.of_text[row] == corpus.topics[row])
        );
    }
}

#[test]
fn one_wrong_answer_changes_no_topic_and_an_unanswered_group_stays_aside() {
    let corpus = with_new(&[40], 1);
    let (first, second) = (rows_of(&corpus, 1), rows_of(&corpus, 2));
    for (b, same) in [(second[0], true), (first[1], false)] {
        let next = update(&corpus, &[Answer::new(first[0], b, same)]);
        assert_eq!(
            (next.successor, next.split_from),
            (Vec::from_iter(0..OLD_TOPICS), Vec::new())
        );
        let new = rows_of(&corpus, OLD_TOPICS);
        assert!(
            new.iter()
                .all(|row| next.set_aside.contains(row) && next.weight[*row] == 0.0)
        );
    }
}

#[test]
fn a_pin_wins_its_text_and_few_others_however_tight_the_topics() {
    for (noise, topics) in [(0.05, 5), (0.6, 5), (0.6, 2), (2.0, 5)] {
        let corpus = Corpus::new(&vec![100; topics], topics, noise, 0);
        let mut vectors = &corpus.vectors - &corpus.vectors.mean_axis(Axis(0)).unwrap();
        // An encoder's last layer norm leaves a direction that no text uses.
        vectors.column_mut(0).fill(0.0);
        normalize_rows(&mut vectors);
        let mut prototypes = Array2::zeros((topics, vectors.ncols()));
        for (vector, &topic) in vectors.outer_iter().zip(&corpus.topics) {
            prototypes.row_mut(topic).scaled_add(1.0, &vector);
        }
        normalize_rows(&mut prototypes);
        let mut topic_of_row = Vec::from_iter(0..topics as u32);
        let predict = |prototypes: &Array2<f32>, topic_of_row: &[u32]| {
            let best = |cosines: ndarray::ArrayView1<f32>| {
                let rows = 0..cosines.len();
                topic_of_row[rows
                    .max_by(|&a, &b| cosines[a].total_cmp(&cosines[b]))
                    .unwrap()]
            };
            Vec::from_iter(vectors.dot(&prototypes.t()).outer_iter().map(best))
        };
        let before = predict(&prototypes, &topic_of_row);
        let wanted = Vec::from_iter(before[..3].iter().map(|topic| (topic + 1) % topics as u32));
        add_exemplar_prototypes(
            &mut prototypes,
            &mut topic_of_row,
            vectors.view(),
            &Vec::from_iter((0..).zip(wanted.clone())),
            Array2::zeros((wanted.len(), topics)),
        );
        let after = predict(&prototypes, &topic_of_row);
        assert_eq!(after[..3], wanted);
        let moved = before.iter().zip(&after).filter(|(a, b)| a != b).count();
        assert!(moved <= 15, "{moved} moved at noise {noise}");
    }
}

#[test]
fn a_first_map_gives_way_to_answers_and_a_label_keeps_its_topic() {
    let mut corpus = Corpus::new(&[80, 120, 120, 120, 120, 120], OLD_TOPICS, 0.6, 0);
    // The map lumps topics 0, 1 and 2 under the label of the smallest, and cuts topic 3 in two.
    let guess = |(row, &topic): (usize, &usize)| [0, 0, 0, 1 + row % 2, 3, 4][topic];
    let guesses = Vec::from_iter(corpus.topics.iter().enumerate().map(guess));
    let mut labels = vec![None; guesses.len()];
    (rows_of(&corpus, 0).iter().take(4)).for_each(|&row| labels[row] = Some(0));
    let mut strategy = QueryStrategy::new(corpus.strategy_input(Questions::Pairs, 0));
    let mut answers = Vec::new();
    for _ in 0..100 {
        answers.push(corpus.answer(next_pairs(&mut strategy, 1)[0], 0.0));
        strategy.record(answers[answers.len() - 1]);
    }
    let after = |answers| {
        let before = PreviousTopics {
            is_closed: false,
            edited: &[],
            retired: &[],
            topics: 5,
            topic_of_row: &guesses,
            known: &vec![true; guesses.len()],
            old_answers: 0,
            new_picks: 0,
            unsupervised_labels: Some(&labels),
        };
        let evidence = Constraints {
            answers,
            labels: &[],
            picks: &[],
        };
        align_topics(corpus.vectors.view(), &evidence, &before, 0)
    };
    let next = after(&answers);
    assert!(corpus.accuracy(&next.of_text) > 0.99);
    assert_eq!(
        (&next.successor[..], &next.split_from[..]),
        (&[0, 1, 1, 3, 4][..], &[Some(0); 2][..])
    );
    assert_eq!(
        [0, 4, 5].map(|topic| next.of_text[rows_of(&corpus, topic)[10]]),
        [0, 3, 4]
    );
    assert!(after(&answers[..2]).split_from.is_empty());
}
