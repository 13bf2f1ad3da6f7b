//! Says why a text has its topic.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use cctop_clustering::describe::occlusion::without_each_word;
use cctop_common::cleaning::{Cleaner, Reason};
use cctop_common::job::SHARD_TEXTS;
use cctop_common::model::{Model, Prediction};
use cctop_common::{Context, InputError};
use cctop_tables::texts::{Corpus, Source};
use serde::Serialize;

use crate::client::{Client, JobInputs};
use crate::data::model_texts::text_with_id;
use crate::data::predictions::scored_texts;
use crate::data::replay_buffer::ReplayBuffer;
use crate::encoders::load_model;

const MAX_IDS: usize = 100;
const LIKELIEST: usize = 5;
const NEIGHBOURS: usize = 3;
/// The answered texts that are searched for neighbours.
const MAX_ANSWERED: usize = 5 * SHARD_TEXTS;
/// The words that are tried, from so many bytes of a text. Together they keep a text's copies within one shard.
const WORDS_TRIED: usize = 150;
const BYTES_TRIED: usize = 8_000;
const WORDS_SHOWN: usize = 8;
/// A word that moves the log-odds by less has decided nothing.
const MIN_EFFECT: f64 = 0.1;

/// Which texts to explain.
#[derive(Clone, Debug, Default)]
pub struct ExplainOptions {
    pub model: PathBuf,
    pub texts: Source,
    pub ids: Vec<String>,
}

/// Why one text has its topic.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub id: String,
    pub text: String,
    pub unknown: bool,
    /// Whether a person moved this very text.
    pub moved: bool,
    /// Its topic, and then the likeliest others.
    pub topics: Vec<LikelyTopic>,
    /// The nearest texts that somebody answered about or labelled.
    pub answered: Vec<AnsweredText>,
    /// The words that speak most for its topic against the next, and then most against it.
    pub words: Vec<WordEffect>,
    /// The parts that cleaning dropped.
    pub dropped: Vec<DroppedPart>,
    /// The end of the cleaned text, which lies past the encoder's limit.
    pub cut: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LikelyTopic {
    pub id: u32,
    pub name: String,
    pub score: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct AnsweredText {
    pub id: String,
    pub text: String,
    /// The cosine of the two vectors.
    pub similarity: f64,
    pub topic_id: u32,
    pub topic_name: String,
    /// What was said of it, in words.
    pub answers: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WordEffect {
    pub word: String,
    /// By how much the log-odds of the topic against the next fall without this word.
    pub effect: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct DroppedPart {
    pub reason: Reason,
    pub text: String,
}

/// Explains the predictions for the texts with these ids, in their order.
pub fn explain(
    client: &Client,
    mut options: ExplainOptions,
    context: &Context,
) -> Result<Vec<Explanation>> {
    if !(1..=MAX_IDS).contains(&options.ids.len()) {
        let message = format!("{} texts cannot be explained at once", options.ids.len());
        return Err(InputError::new(message, format!("name 1 to {MAX_IDS} ids")).into());
    }
    let mut inputs = JobInputs::new(context)?;
    let (model, classifier) = load_model(&options.model, &options.texts, &mut inputs, context)?;
    options.texts.inherit_columns(&model.columns, context);
    options.texts.columns.label = None;
    let mut corpus = Corpus::read(&options.texts, context)?;
    let find = |id: &String| {
        text_with_id(&corpus, id).map_err(|error| InputError {
            hint: "check the id, and --id-column".into(),
            ..error
        })
    };
    let wanted = options
        .ids
        .iter()
        .map(find)
        .collect::<Result<Vec<_>, _>>()?;
    let mut said = BTreeMap::new();
    if !model.origin.exported {
        said = what_was_said(
            &ReplayBuffer::read(&options.model, &model, &mut corpus, context)?,
            &corpus,
        );
    }
    let mut said = Vec::from_iter(said);
    said.sort_by_key(|(text, _)| corpus.texts[*text].hash);
    said.truncate(MAX_ANSWERED);

    let cleaner = Cleaner::new(&classifier.encoder.cleaning.clone().unwrap_or_default())?;
    let (mut session, head) = (client.session(context)?, &classifier.head);
    let mut score = |texts: Vec<&str>, finds_cuts| {
        let shards = inputs.add_texts(texts)?;
        scored_texts(
            &mut session,
            (&classifier, model.origin.learning.precision),
            &shards,
            finds_cuts,
            &inputs,
        )
    };
    let (answered, _) = score(
        said.iter()
            .map(|(text, _)| corpus.texts[*text].text.as_str())
            .collect(),
        false,
    )?;
    let topic_of_answered = answered.topics(head);
    let explain = |(id, text): (&String, usize)| {
        let (text, hash) = (&corpus.texts[text].text, corpus.texts[text].hash);
        let kept = cleaner.clean(text).kept;
        // Without an encoder, a text that lacks a word has no vector.
        let has_encoder = !classifier.encoder.is_given();
        let start = if has_encoder {
            &kept[..kept.floor_char_boundary(BYTES_TRIED)]
        } else {
            text
        };
        let copies = without_each_word(start, if has_encoder { WORDS_TRIED } else { 0 });
        // The text itself is in the shard of its copies, so that forgetting it removes those too.
        let (mut scored, cuts) = score(
            [text, start]
                .into_iter()
                .chain(copies.iter().map(|copy| copy.1.as_str()))
                .collect(),
            has_encoder,
        )?;
        scored.hashes.truncate(1);
        let predictions = scored.predict(head, usize::MAX);
        let own = &predictions[0];
        let effects = copies
            .iter()
            .zip(&predictions[2..])
            .map(|((word, _), without)| WordEffect {
                word: word.to_string(),
                effect: Prediction::rounded(
                    log_odds(own, &predictions[1]) - log_odds(own, without),
                ),
            });
        let mut nearest = Vec::from_iter(
            answered
                .vectors
                .dot(&scored.vectors.row(0))
                .into_iter()
                .enumerate(),
        );
        nearest.sort_by(|a, b| b.1.total_cmp(&a.1));
        let neighbour = |&(row, cosine): &(usize, f32)| AnsweredText {
            id: corpus.texts[said[row].0].id.clone(),
            text: corpus.texts[said[row].0].text.clone(),
            similarity: Prediction::rounded(cosine),
            topic_id: topic_of_answered[row],
            topic_name: model.name_of(topic_of_answered[row]).into(),
            answers: said[row].1.clone(),
        };
        let dropped = cleaner.dropped(text).into_iter();
        Ok(Explanation {
            id: id.clone(),
            text: text.clone(),
            unknown: own.unknown,
            moved: head.rules.iter().any(|rule| rule.texts.contains(&hash)),
            topics: likeliest(own, &model),
            answered: nearest.iter().take(NEIGHBOURS).map(neighbour).collect(),
            words: strongest(effects.collect()),
            dropped: dropped
                .map(|part| DroppedPart {
                    reason: part.reason,
                    text: text[part.bytes].into(),
                })
                .collect(),
            cut: cuts
                .first()
                .copied()
                .flatten()
                .map(|read| kept[kept.floor_char_boundary(read)..].into()),
        })
    };
    options.ids.iter().zip(wanted).map(explain).collect()
}

fn likeliest(prediction: &Prediction, model: &Model) -> Vec<LikelyTopic> {
    let topic = |&(id, score): &(u32, f32)| LikelyTopic {
        id,
        name: model.name_of(id).into(),
        score: Prediction::rounded(score),
    };
    prediction
        .ranked
        .iter()
        .take(LIKELIEST)
        .map(topic)
        .collect()
}

/// What `other` makes of the first topic of `own` against its second.
fn log_odds(own: &Prediction, other: &Prediction) -> f32 {
    let log = |rank: usize| {
        let found = own
            .ranked
            .get(rank)
            .and_then(|(topic, _)| other.ranked.iter().find(|other| other.0 == *topic));
        found.map_or(0.0, |found| found.1.max(f32::MIN_POSITIVE).ln())
    };
    log(0) - log(1)
}

fn strongest(mut words: Vec<WordEffect>) -> Vec<WordEffect> {
    words.retain(|word| word.effect.abs() >= MIN_EFFECT);
    words.sort_by(|a, b| b.effect.abs().total_cmp(&a.effect.abs()));
    words.truncate(WORDS_SHOWN);
    words.sort_by(|a, b| b.effect.total_cmp(&a.effect));
    words
}

fn what_was_said(replay_buffer: &ReplayBuffer, corpus: &Corpus) -> BTreeMap<usize, Vec<String>> {
    let mut said = BTreeMap::<_, Vec<_>>::new();
    for (text, labels) in replay_buffer.label_sets() {
        said.entry(text)
            .or_default()
            .push(format!("labelled {}", labels.join(" and ")));
    }
    for answer in replay_buffer.answers.iter().filter(|answer| !answer.test) {
        let by = if answer.by.is_empty() {
            String::new()
        } else {
            format!(" by {}", answer.by)
        };
        let Some(same) = answer.same() else {
            said.entry(answer.a)
                .or_default()
                .push(format!("picked as {}{by}", answer.topics().join(" and ")));
            continue;
        };
        for (own, other) in [(answer.a, answer.b), (answer.b, answer.a)] {
            let relation = if same {
                "the same as"
            } else {
                "different from"
            };
            said.entry(own).or_default().push(format!(
                "called {relation} text {}{by}",
                corpus.texts[other].id
            ));
        }
    }
    said
}
