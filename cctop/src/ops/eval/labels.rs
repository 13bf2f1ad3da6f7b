//! Topics against labels.

use cctop_common::model::{Model, Prediction, TopicResolver, split_path};
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use cctop_clustering::eval::metrics::{ConfusionMatrix, MAX_CLASSES};
use cctop_common::error::excerpt;
use cctop_common::names::Names;
use cctop_common::{Context, InputError};
use cctop_tables::TableInput;
use cctop_tables::table::Table;
use serde::Serialize;
use serde_json::Value;

use super::options::EvalOptions;
use crate::client::{Client, JobInputs};
use crate::data::corpus::warn_of_tags;
use crate::data::predictions::{Predictions, prediction_job};
use crate::data::rows::{RowMeta, SpooledRows};
use crate::encoders::load_model;

const TOPIC_COLUMNS: [&str; 4] = ["topic_id", "topic", "cluster", "prediction"];

/// How well topics agree with labels.
#[derive(Clone, Debug, Serialize)]
pub struct LabelScores {
    /// The accuracy under the best one-to-one matching of topics to labels.
    pub acc: f64,
    /// Normalised mutual information, over the arithmetic mean of the entropies, and over the geometric mean.
    pub nmi: f64,
    pub nmi_geometric: f64,
    /// The adjusted Rand index.
    pub ari: f64,
    /// The topics that hold at least the options' `min_share` of the texts, and those that hold any.
    pub topics_found: usize,
    pub topics_used: usize,
    pub classes: usize,
    pub texts: usize,
    pub confusion: Confusion,
    /// The same scores for the topics' groups, if there are any. A label that names a topic counts as its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parents: Option<Box<LabelScores>>,
    /// Of all the topics that apply against all the labels, if any text has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub micro_f1: Option<f64>,
}

/// The texts of each label in each topic. Matched topics come first, so the agreement is on the diagonal.
#[derive(Clone, Debug, Serialize)]
pub struct Confusion {
    pub labels: Vec<String>,
    #[serde(serialize_with = "numbers_as_numbers")]
    pub topics: Vec<String>,
    pub counts: Vec<Vec<i64>>,
}

fn numbers_as_numbers<S: serde::Serializer>(
    topics: &[String],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let value = |topic: &String| {
        topic
            .parse::<i64>()
            .map_or(topic.as_str().into(), Value::from)
    };
    serializer.collect_seq(topics.iter().map(value))
}

/// The labels of the rows that have a text, as numbers.
pub struct Classes {
    pub names: Names,
    pub of_row: Vec<Option<usize>>,
}

impl Classes {
    pub fn of(rows: &SpooledRows, context: &Context) -> Result<Self> {
        let mut names = Names::default();
        let mut class = |row: RowMeta| Some(names.number(&row.label.filter(|_| row.has_text)?));
        let of_row = rows.metadata()?.map(|row| row.map(&mut class));
        let of_row = of_row.collect::<Result<_>>()?;
        warn_of_tags(&names, context);
        check_count(&names, "labels", "--label-column")?;
        Ok(Self { names, of_row })
    }
}

pub fn score(client: &Client, options: &EvalOptions, context: &Context) -> Result<LabelScores> {
    let mut job_inputs = JobInputs::new(context)?;
    let loaded = options
        .model
        .as_deref()
        .map(|model| load_model(model, &options.texts, &mut job_inputs, context))
        .transpose()?;
    let rows = SpooledRows::read(&options.texts, &[], &mut job_inputs, context)?;
    let Classes {
        names: classes,
        of_row: class_of_row,
    } = Classes::of(&rows, context)?;

    let mut topics = Names::default();
    let mut scored = Vec::new();
    let mut add = |row: usize, topic: &str| {
        scored.extend(class_of_row[row].map(|class| (class, topics.number(topic))))
    };
    let (mut overlap, mut topic_of_row) = (Overlap::default(), BTreeMap::new());
    if let Some(file) = &options.predictions {
        read_predictions(options, file, &rows, &mut add, context)?;
    } else if let Some((model, classifier)) = &loaded {
        let resolver = TopicResolver::new(model);
        let job = prediction_job(classifier, &rows.shards, options.precision);
        let mut predictions = Predictions::compute(client, &job, &job_inputs, context)?;
        rows.report_truncated(&predictions.outputs, classifier.encoder.max_tokens, context);
        for (number, row) in rows.metadata()?.enumerate() {
            let row = row?;
            if row.has_text {
                let prediction = predictions.take()?;
                add(number, &prediction.topic.to_string());
                let labels = row.label.iter().chain(&row.further_labels);
                overlap.add(
                    &Vec::from_iter(labels.map(|label| model.resolve(resolver.named(label)?))),
                    &prediction,
                );
                topic_of_row.extend(
                    class_of_row[number]
                        .filter(|_| model.has_groups())
                        .map(|class| (number, (class, prediction.topic))),
                );
            }
        }
    }
    check_count(&topics, "topics", "--prediction-column")?;
    if (scored.len() as u64) < rows.count {
        context.info(format!(
            "Left out {} rows that have no text or no label.",
            rows.count - scored.len() as u64
        ));
    }
    let grouped = loaded.filter(|_| !topic_of_row.is_empty());
    Ok(LabelScores {
        parents: grouped.map(|(model, _)| {
            parent_scores(
                &model,
                topic_of_row.into_values(),
                &classes.names,
                options.min_share,
            )
            .into()
        }),
        micro_f1: overlap
            .has_several
            .then(|| 2.0 * overlap.both / (overlap.labels + overlap.topics)),
        ..scores(&scored, classes.names, &topics.names, options.min_share)
    })
}

/// Counts the labels of the labelled texts, the topics that apply to them, and those that are both.
#[derive(Default)]
struct Overlap {
    labels: f64,
    topics: f64,
    both: f64,
    has_several: bool,
}

impl Overlap {
    fn add(&mut self, labels: &[Option<u32>], prediction: &Prediction) {
        if !labels.is_empty() {
            self.has_several |= labels.len() > 1;
            self.labels += labels.len() as f64;
            self.topics += prediction.topics().count() as f64;
            self.both += prediction
                .topics()
                .filter(|&topic| labels.contains(&Some(topic)))
                .count() as f64;
        }
    }
}

/// Takes each text's class and topic. What has no group stands for itself.
fn parent_scores(
    model: &Model,
    texts: impl Iterator<Item = (usize, u32)>,
    labels: &[String],
    min_share: f64,
) -> LabelScores {
    let (resolver, mut classes, mut groups) = (
        TopicResolver::new(model),
        Names::default(),
        Names::default(),
    );
    let group_of_label = |label: &str| {
        Some(
            model
                .parent_of(model.resolve(resolver.named(label)?)?)?
                .name
                .as_str(),
        )
    };
    let rolled_up = labels.iter().map(|label| {
        group_of_label(label)
            .or(split_path(label).map(|path| path.0))
            .unwrap_or(label)
    });
    let class_of = Vec::from_iter(rolled_up.map(|name| classes.number(name)));
    let group_of = |topic: u32| {
        model
            .parent_of(topic)
            .map_or(topic, |group| group.id)
            .to_string()
    };
    let scored = Vec::from_iter(
        texts.map(|(class, topic)| (class_of[class], groups.number(&group_of(topic)))),
    );
    scores(&scored, classes.names, &groups.names, min_share)
}

fn check_count(names: &Names, what: &str, flag: &str) -> Result<(), InputError> {
    match names.names.len() {
        1..=MAX_CLASSES => Ok(()),
        count => Err(InputError::new(
            format!(
                "the texts have {count} different {what}, and scoring takes 1 to {MAX_CLASSES}"
            ),
            format!("check that {flag} names the right column"),
        )),
    }
}

/// Calls `add` with the number and the topic of every row that is to be scored.
fn read_predictions(
    options: &EvalOptions,
    file: &TableInput,
    rows: &SpooledRows,
    add: &mut dyn FnMut(usize, &str),
    context: &Context,
) -> Result<()> {
    let names = options
        .prediction_column
        .as_deref()
        .map_or(TOPIC_COLUMNS.to_vec(), |name| vec![name]);
    let id_column = options.texts.columns.id.as_deref().unwrap_or("id");
    let table = Table::select(
        file,
        options.texts.encoding,
        &names,
        &["id", id_column],
        context,
    )?;
    let found = names
        .iter()
        .find_map(|name| table.find(name).transpose())
        .transpose()?;
    let topic =
        found.ok_or_else(|| table.lacks("column of topics", "name it with --prediction-column"))?;
    let id = table.find("id")?.or(table.find(id_column)?);
    let mismatch = |what: String| {
        InputError::new(
            format!("`{file}` {what}"),
            "it needs one topic for each row of TEXTS",
        )
    };

    // An id that repeats takes its topics in order.
    let mut topics: HashMap<String, std::collections::VecDeque<String>> = HashMap::new();
    let mut count = 0;
    for row in table {
        let cells = row?.cells;
        let key = id.map_or_else(|| count.to_string(), |id| cells[id].trim().into());
        topics
            .entry(key)
            .or_default()
            .push_back(cells[topic].trim().into());
        count += 1;
    }
    if id.is_none() && count != rows.count {
        return Err(mismatch(format!(
            "has no `id` column, and {count} rows for {} texts",
            rows.count
        ))
        .into());
    }
    let is_numbered =
        |(number, row): (usize, Result<RowMeta>)| row.is_ok_and(|row| row.id == number.to_string());
    if count > rows.count && rows.metadata()?.enumerate().all(is_numbered) {
        return Err(mismatch(format!(
            "has {count} rows for {} texts, so its row numbers are those of another file",
            rows.count
        ))
        .into());
    }
    for (number, row) in rows.metadata()?.enumerate() {
        let row = row?;
        let key = if id.is_some() {
            row.id
        } else {
            number.to_string()
        };
        match topics
            .get_mut(&key)
            .and_then(|topics| topics.pop_front())
            .filter(|topic| !topic.is_empty())
        {
            Some(topic) => add(number, &topic),
            None if row.has_text && row.label.is_some() => {
                return Err(
                    mismatch(format!("has no topic for the id `{}`", excerpt(&key, 60))).into(),
                );
            }
            None => {}
        }
    }
    Ok(())
}

fn scores(
    scored: &[(usize, usize)],
    labels: Vec<String>,
    topics: &[String],
    min_share: f64,
) -> LabelScores {
    let confusion = ConfusionMatrix::new(scored);
    // Each class's matched topic comes first, which puts the agreement on the diagonal.
    let mut matched = confusion.matching();
    matched.sort_unstable();
    let mut order: Vec<usize> = matched.iter().map(|&(_, topic)| topic).collect();
    order.extend((0..topics.len()).filter(|topic| matched.iter().all(|(_, own)| own != topic)));
    let counts: Vec<Vec<i64>> = confusion
        .rows()
        .map(|row| order.iter().map(|&topic| row[topic]).collect())
        .collect();
    LabelScores {
        acc: confusion.accuracy(),
        nmi: confusion.nmi_arithmetic(),
        nmi_geometric: confusion.nmi_geometric(),
        ari: confusion.adjusted_rand_index(),
        topics_found: confusion.topics_found(min_share),
        topics_used: order.len(),
        classes: labels.len(),
        texts: scored.len(),
        parents: None,
        micro_f1: None,
        confusion: Confusion {
            labels,
            topics: order.iter().map(|&topic| topics[topic].clone()).collect(),
            counts,
        },
    }
}
