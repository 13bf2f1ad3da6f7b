//! Numbers, counts and names the topics, and lays out the model's files.

use anyhow::Result;
use cctop_clustering::phrases::distinctive_phrases;
use cctop_common::error::excerpt;
use cctop_common::job::Job;
use cctop_common::lesson::{Findings, Lesson};
use cctop_common::model::{self, FORMAT_VERSION, HEAD_FILE, Model, Origin, TOPICS_FILE, Topic};
use cctop_common::options::Recipe;
use cctop_common::task::{Description, Output};
use ndarray::{ArrayView2, Axis};
use serde::Serialize;

use super::Workshop;
use crate::head::{Head, best_row};
use crate::tensors::{from_array, to_array, unit};

const PHRASES: usize = 8;
const PHRASES_IN_A_NAME: usize = 3;
const EXAMPLES: usize = 5;
const EXAMPLE_CHARACTERS: usize = 300;
/// A text is unknown if it fits worse than all but this share of the training texts.
const UNKNOWN_SHARE: f64 = 0.01;
/// Bounds the logits that are held at once.
const ROWS_AT_ONCE: i64 = 4096;

impl Workshop {
    pub(super) fn describe(&self, description: &Description) -> Result<Output> {
        let Description { job, encoder, .. } = description;
        let width = encoder.architecture.width;
        let lesson: Lesson = self.get_json(job.lesson)?;
        let head = Head::read(&self.get(description.head)?, description.head_kind, width)?;
        let findings = match description.findings {
            Some(findings) => self.get_json(findings)?,
            None => one_topic_for_each_row(head.rows(), job.learning.recipe == Recipe::Supervised),
        };
        let texts = job
            .sample
            .iter()
            .map(|&shard| self.texts(shard))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let vectors = self.mapped(
            encoder,
            from_array(self.vectors(&description.vectors, width)?.view()),
        )?;

        let (mut topic_of_text, mut fits) = (Vec::new(), Vec::new());
        for part in vectors.split(ROWS_AT_ONCE, 0) {
            for logits in to_array(&head.logits(&part, 0.0)).outer_iter() {
                let (row, fit) =
                    best_row(logits.iter().copied().enumerate()).expect("a head has rows");
                topic_of_text.push(findings.topic_of_prototype[row]);
                fits.push(fit);
            }
        }
        fits.sort_by(f32::total_cmp);
        // A little lower, so that rounding cannot turn the training text at the threshold unknown.
        let unknown_below = fits[(fits.len() as f64 * UNKNOWN_SHARE) as usize] - 0.1;

        let mut topics = topics(
            &texts,
            to_array(&unit(&vectors)).view(),
            &topic_of_text,
            &lesson,
            &findings,
        );
        // Ids count from the largest topic.
        topics.sort_by_key(|topic| std::cmp::Reverse(topic.size));
        let mut id_of_topic = vec![0; topics.len()];
        for (id, topic) in (0..).zip(&mut topics) {
            id_of_topic[std::mem::replace(&mut topic.id, id) as usize] = id;
            if topic.name.is_empty() {
                topic.name = format!("topic {id}");
            }
        }
        let topic_of_row = findings
            .topic_of_prototype
            .iter()
            .map(|&topic| id_of_topic[topic])
            .collect();

        let model = Model {
            format_version: FORMAT_VERSION,
            id: Job::Train(job.clone()).id(),
            topics,
            head: model::Head {
                kind: description.head_kind,
                topic_of_row,
                unknown_below,
            },
            columns: job.columns.clone(),
            origin: Origin {
                cctop_version: env!("CARGO_PKG_VERSION").into(),
                encoder: job.encoder_source.clone(),
                learning: job.learning.clone(),
                texts: lesson.texts,
                sampled_texts: texts.len(),
                cut_texts: description.cut,
                answers: job.answers,
                estimated_wrong_share: findings.wrong_share,
            },
        };
        let (mut files, small_files) = encoder.folder();
        for (path, content) in small_files {
            files.insert(path, self.put(readable(&content)?)?);
        }
        files.extend(job.records.clone());
        files.extend([
            (HEAD_FILE.into(), description.head),
            (TOPICS_FILE.into(), self.put(readable(&model)?)?),
        ]);
        Ok(Output {
            files,
            ..Output::default()
        })
    }
}

fn readable(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

fn one_topic_for_each_row(rows: usize, rows_are_labels: bool) -> Findings {
    Findings {
        topic_of_prototype: (0..rows).collect(),
        label_of_topic: (0..rows)
            .map(|row| rows_are_labels.then_some(row))
            .collect(),
        ..Findings::default()
    }
}

/// Each topic under grouping's own number.
fn topics(
    texts: &[String],
    vectors: ArrayView2<f32>,
    topic_of_text: &[usize],
    lesson: &Lesson,
    findings: &Findings,
) -> Vec<Topic> {
    let count = findings.label_of_topic.len();
    let mut members = vec![Vec::new(); count];
    for (text, &topic) in topic_of_text.iter().enumerate() {
        members[topic].push(text);
    }
    let rows = |members: &[usize]| {
        members
            .iter()
            .map(|&text| f64::from(lesson.repeats[text]))
            .sum::<f64>()
    };
    let rows_for_each_sampled =
        lesson.texts as f64 / members.iter().map(|members| rows(members)).sum::<f64>();
    let phrases = distinctive_phrases(texts, topic_of_text, count, PHRASES);
    let described = (0..).zip(members.iter().zip(phrases).zip(&findings.label_of_topic));
    described
        .map(|(id, ((members, phrases), label))| Topic {
            id,
            name: match label {
                Some(label) => lesson.label_names[*label].clone(),
                None => phrases[..phrases.len().min(PHRASES_IN_A_NAME)].join(", "),
            },
            size: (rows(members) * rows_for_each_sampled).round() as u64,
            phrases,
            examples: most_typical(vectors, members)
                .map(|text| excerpt(&texts[text], EXAMPLE_CHARACTERS))
                .collect(),
        })
        .collect()
}

fn most_typical(vectors: ArrayView2<f32>, members: &[usize]) -> impl Iterator<Item = usize> {
    let own = vectors.select(Axis(0), members);
    let closeness = own.dot(&own.sum_axis(Axis(0)));
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by(|&a, &b| closeness[b].total_cmp(&closeness[a]));
    order.into_iter().take(EXAMPLES).map(|place| members[place])
}
