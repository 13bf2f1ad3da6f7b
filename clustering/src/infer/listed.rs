//! Topics that start from a list of classes.

use ndarray::{Axis, s};

use crate::classify::zero_shot::ZeroShot;
use crate::constraints::answers::{Constraints, Pick};
use crate::constraints::votes::as_given;
use crate::features::Features;
use crate::infer::topics::{Clustering, Estimates, InferenceError, InferenceOptions, infer_topics};
use crate::params::inference::CONSTRAINED_POINT_WEIGHT;

/// Each of the `classes` is the row of its name's text, and its label. The first rows, a `sample`, are real texts.
pub fn infer_listed_topics(
    features: Features,
    sample: usize,
    given: &Constraints,
    (classes, closed): (&[(usize, usize)], bool),
    options: &InferenceOptions,
) -> Result<Clustering, InferenceError> {
    let (rows, labels): (Vec<usize>, Vec<usize>) = classes.iter().copied().unzip();
    let class_of = |label: usize| labels.iter().position(|&other| other == label);
    let votes = as_given(given);
    let class_votes = Vec::from_iter(votes.iter().map(|vote| (vote.row, class_of(vote.class))));
    let guess = ZeroShot::fit(
        features.vectors.slice(s![..sample, ..]),
        features.vectors.select(Axis(0), &rows).view(),
        &class_votes,
    );
    let texts = features.vectors.nrows();
    let mut clustering = if votes.is_empty() && given.answers.is_empty() {
        let (of_text, weight) = (0..texts)
            .map(|text| guess.class_of(text).unwrap_or_default())
            .unzip();
        Clustering {
            count: labels.len(),
            of_text,
            weight,
            runners_up: Vec::new(),
            label_of_topic: labels.iter().copied().map(Some).collect(),
            synonyms: Vec::new(),
            estimates: Estimates {
                word_weight: 1.0,
                ..Estimates::default()
            },
        }
    } else {
        // As an annotator of their own they would agree with each other, and so seem more reliable than any person.
        let annotator = votes.first().map_or(0, |vote| vote.annotator);
        let examples = guess.examples(&class_votes, annotator).into_iter();
        let mut picks = Vec::from_iter(examples.map(|pick| Pick {
            class: labels[pick.class],
            ..pick
        }));
        picks.extend(given.picks);
        infer_topics(
            features,
            &Constraints {
                picks: &picks,
                ..*given
            },
            options,
        )?
    };
    for &(row, label) in classes {
        // A class that no text has yet is still a topic, which its name stands for.
        let synonym = clustering
            .synonyms
            .iter()
            .find(|synonym| synonym.0 == label);
        let named = clustering
            .label_of_topic
            .iter()
            .position(|&other| other == Some(label));
        let topic = named
            .or(synonym.map(|synonym| synonym.1))
            .unwrap_or_else(|| {
                clustering.label_of_topic.push(Some(label));
                clustering.label_of_topic.len() - 1
            });
        (clustering.of_text[row], clustering.weight[row]) = (topic, CONSTRAINED_POINT_WEIGHT);
        clustering
            .runners_up
            .get_mut(row)
            .into_iter()
            .for_each(|other| other.1 = 0.0);
    }
    clustering.count = clustering.label_of_topic.len();
    if closed {
        let guessed = |text: usize| guess.class_of(text).map(|(class, _)| rows[class]);
        drop_unnamed(&mut clustering, guessed);
    }
    Ok(clustering)
}

/// The texts of a topic that has no label go where the row that is `guessed` for them is.
fn drop_unnamed(clustering: &mut Clustering, guessed: impl Fn(usize) -> Option<usize>) {
    let named = Vec::from_iter(
        (0..clustering.count).filter(|&topic| clustering.label_of_topic[topic].is_some()),
    );
    let (number, before) = (
        |topic: usize| named.binary_search(&topic).ok(),
        clustering.of_text.clone(),
    );
    for (text, &topic) in before.iter().enumerate() {
        let now = number(topic).or_else(|| number(before[guessed(text)?]));
        clustering.of_text[text] = now.unwrap_or(0);
        clustering.weight[text] *= f32::from(now.is_some());
    }
    for other in &mut clustering.runners_up {
        *other = number(other.0).map_or((0, 0.0), |topic| (topic, other.1));
    }
    for synonym in &mut clustering.synonyms {
        synonym.1 = number(synonym.1).unwrap_or(0);
    }
    clustering.label_of_topic.retain(Option::is_some);
    clustering.count = named.len();
}
