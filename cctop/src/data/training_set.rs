//! What learning is given: a bounded set of the texts, with the answers and labels about them.

use cctop_common::InputError;
use cctop_common::error::excerpt;
use cctop_common::model::ClassList;
use cctop_common::text::normalize_text;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use cctop_clustering::constraints::relatedness::share_wording;
use cctop_common::Context;
use cctop_common::digest::Files;
use cctop_common::digest::json;
use cctop_common::job::TrainJob;
use cctop_common::job::output::{Output, truncated_texts};
use cctop_common::job::supervision::{AnswerOrigin, Pick, Supervision};
use cctop_common::model::{ANSWERS_FILE, EncoderSpec, LABELS_FILE};
use cctop_common::names::Names;
use cctop_common::options::{Learning, Recipe};
use cctop_tables::pairs::{AnswerRow, Layout};
use cctop_tables::records::record;
use cctop_tables::table::{Cell, Column};
use cctop_tables::texts::Corpus;

use super::corpus::report_truncated;
use crate::client::JobInputs;

/// Enough texts to show a topic that holds one in a thousand.
pub const SAMPLE_TEXTS: usize = 30_000;
/// The most texts whose vectors clustering holds at once.
const MAX_CLUSTERED_TEXTS: usize = 200_000;

/// The texts that a job learns from, as rows, with what is known about them.
pub struct TrainingSet {
    /// Each row's text in the corpus: the sample, and then the extra ones.
    pub texts: Vec<usize>,
    /// How many of the rows are the sample.
    pub sampled: usize,
    pub supervision: Supervision,
    /// Answers and labels whose texts found no room.
    pub left_out: usize,
}

impl TrainingSet {
    /// Takes a uniform sample of the corpus, and every text that is answered or labelled.
    pub fn choose(corpus: &Corpus, answers: &[AnswerRow], recipe: Recipe) -> Self {
        Self::with_exemplars(&[], corpus, answers, recipe)
    }

    /// A model's `exemplars` come first among the extra texts, so that every command cuts them into
    /// the same shards and finds their vectors in the store.
    pub fn with_exemplars(
        exemplars: &[usize],
        corpus: &Corpus,
        answers: &[AnswerRow],
        recipe: Recipe,
    ) -> Self {
        let (sample_limit, limit) = match recipe {
            Recipe::Default => (SAMPLE_TEXTS, MAX_CLUSTERED_TEXTS),
            Recipe::Kmeans => (MAX_CLUSTERED_TEXTS, MAX_CLUSTERED_TEXTS),
            Recipe::CcTop | Recipe::Supervised => (SAMPLE_TEXTS, usize::MAX),
        };
        Self::with_limits(exemplars, corpus, answers, sample_limit, limit)
    }

    /// The `exemplars` do not count towards the `limit`.
    pub fn with_limits(
        exemplars: &[usize],
        corpus: &Corpus,
        answers: &[AnswerRow],
        sample_limit: usize,
        limit: usize,
    ) -> Self {
        let in_hash_order = corpus.sample(usize::MAX);
        let mut texts = in_hash_order[..in_hash_order.len().min(sample_limit)].to_vec();
        let sampled = texts.len();
        let mut rows: HashMap<usize, usize> = texts.iter().copied().zip(0..).collect();
        for &text in exemplars {
            rows.entry(text).or_insert_with(|| {
                texts.push(text);
                texts.len() - 1
            });
        }
        let limit = limit.saturating_add(texts.len() - sampled);
        let mut row = |text: usize| {
            if !rows.contains_key(&text) && texts.len() < limit {
                rows.insert(text, texts.len());
                texts.push(text);
            }
            rows.get(&text).copied()
        };

        let trained_on = || answers.iter().filter(|pair| !pair.test);
        let mut placed = Vec::from_iter(
            trained_on().filter_map(|answer| Some((row(answer.a)?, row(answer.b)?, answer))),
        );
        let labelled = in_hash_order
            .iter()
            .filter(|&&text| !corpus.texts[text].labels.is_empty());
        let left_out = trained_on().count() - placed.len()
            + labelled.filter(|&&text| row(text).is_none()).count();

        let of_people = HashSet::<_>::from_iter(
            trained_on()
                .filter(|answer| !answer.by_model)
                .map(AnswerRow::ends),
        );
        placed.retain(|(_, _, answer)| {
            !answer.by_model || answer.is_pick() || !of_people.contains(&answer.ends())
        });

        let mut by_file: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        let is_by_number = |pair: &&AnswerRow| pair.ids_only && corpus.is_numbered();
        for pair in trained_on()
            .filter(is_by_number)
            .filter(|pair| pair.same() == Some(true))
        {
            let ends = rows.get(&pair.a).copied().zip(rows.get(&pair.b).copied());
            by_file.entry(pair.file).or_default().extend(ends);
        }
        let text = |row: usize| corpus.texts[texts[row]].text.as_str();
        let mut unconfirmed = Vec::from_iter(by_file.into_values());
        unconfirmed.retain(|pairs| !share_wording(pairs, sampled, text));

        let (mut names, mut annotators) = (Names::default(), Names::default());
        let labels = texts
            .iter()
            .map(|&text| Some(names.number(corpus.texts[text].labels.first()?)))
            .collect();
        let (mut answers, mut origins, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        for (a, b, answer) in placed {
            let annotator = annotators.number(&answer.by);
            if let Some(topic) = answer.topic() {
                picks.push(Pick {
                    row: a,
                    class: names.number(topic),
                    by_model: answer.by_model,
                    annotator,
                });
            } else if let Some(same) = answer.same() {
                answers.push((a, b, same));
                origins.push(AnswerOrigin {
                    annotator,
                    is_chosen: answer.is_chosen,
                    by_model: answer.by_model,
                });
            }
        }
        let supervision = Supervision {
            answers,
            origins,
            picks,
            annotators: annotators.names,
            labels,
            label_names: names.names,
            repeats: texts[..sampled]
                .iter()
                .map(|&text| corpus.texts[text].repeats)
                .collect(),
            texts: corpus.rows - corpus.empty_rows,
            update: None,
            unconfirmed,
            ..Supervision::default()
        };
        Self {
            texts,
            sampled,
            supervision,
            left_out,
        }
    }

    pub fn warn_of_omissions(&self, context: &Context) {
        if !self.supervision.unconfirmed.is_empty() {
            context.info("Some answers name their texts only by row number, which holds only for the export that they were written for.");
        }
        if self.left_out > 0 {
            context.warn(format!(
                "learning holds {} texts at most, which leaves out {} answers and labels.",
                self.texts.len(),
                self.left_out
            ));
        }
    }

    /// Says how many of the sampled texts were cut, from the `outputs` that embedded the `job`'s shards.
    pub fn report_truncated(&self, job: &TrainJob, outputs: &[Output], context: &Context) {
        let cut = truncated_texts(outputs.iter().take(job.sample.len()));
        report_truncated(cut, self.sampled, job.encoder.max_tokens, context);
    }

    /// Adds unlabelled rows for those of the `texts` that have none.
    pub fn add(&mut self, texts: impl IntoIterator<Item = usize>) {
        let mut present: HashSet<usize> = self.texts.iter().copied().collect();
        self.texts
            .extend(texts.into_iter().filter(|&text| present.insert(text)));
        self.supervision.labels.resize(self.texts.len(), None);
    }

    /// Records all the topics of each picked or `labelled` text, if any text has several.
    pub fn add_label_sets(
        &mut self,
        answers: &[AnswerRow],
        labelled: BTreeMap<usize, Vec<String>>,
    ) {
        let picks = answers
            .iter()
            .filter(|answer| !answer.test && answer.topic().is_some());
        let by_people = HashSet::<usize>::from_iter(
            picks
                .clone()
                .filter(|pick| !pick.by_model)
                .map(|pick| pick.a),
        );
        let picks = picks.filter(|pick| {
            !pick.by_model || !(by_people.contains(&pick.a) || labelled.contains_key(&pick.a))
        });
        let sets = Vec::from_iter(
            picks
                .map(|pick| (pick.a, pick.topics().to_vec()))
                .chain(labelled.clone()),
        );
        if sets.iter().any(|(_, names)| names.len() > 1) {
            let rows: HashMap<usize, usize> = self.texts.iter().copied().zip(0..).collect();
            self.supervision.label_sets = sets
                .into_iter()
                .filter_map(|(text, names)| Some((*rows.get(&text)?, names)))
                .collect();
        }
    }

    /// Adds a row for each class of the `list`, whose text joins the corpus.
    pub fn add_classes(&mut self, list: ClassList, corpus: &mut Corpus) -> Result<(), InputError> {
        let (mut names, mut listed) = (Names::default(), Names::default());
        list.classes
            .iter()
            .for_each(|class| _ = listed.number(&class.name));
        let Supervision {
            label_names,
            label_sets,
            ..
        } = &self.supervision;
        for name in label_names
            .iter()
            .chain(label_sets.iter().flat_map(|set| &set.1))
        {
            if list.closed && listed.find(name).is_none() {
                let message = format!(
                    "`{}` is picked or is a label, and is not in the list of classes",
                    excerpt(name, 60)
                );
                return Err(InputError::new(
                    message,
                    "add it to the list, or leave out --closed",
                ));
            }
        }
        label_names.iter().for_each(|name| _ = names.number(name));
        for class in &list.classes {
            let label = names.number(&class.name);
            names.names[label] = class.name.clone();
            self.supervision.class_rows.push((self.texts.len(), label));
            self.texts
                .push(corpus.intern(normalize_text(&class.text()), ""));
        }
        self.supervision.labels.resize(self.texts.len(), None);
        (self.supervision.label_names, self.supervision.class_list) = (names.names, Some(list));
        Ok(())
    }

    /// Adds the texts to the `inputs`, and returns the job, which has no records for its model yet.
    pub fn job(
        &self,
        corpus: &Corpus,
        encoder: &EncoderSpec,
        learning: &Learning,
        inputs: &mut JobInputs,
    ) -> Result<TrainJob> {
        let mut shards = |texts: &[usize]| {
            inputs.add_texts(texts.iter().map(|&text| corpus.texts[text].text.as_str()))
        };
        let ids = self.texts.iter().map(|&text| &corpus.texts[text].id);
        Ok(TrainJob {
            encoder: encoder.clone(),
            encoder_source: String::new(),
            learning: learning.clone(),
            columns: Default::default(),
            sample: shards(&self.texts[..self.sampled])?,
            extra: shards(&self.texts[self.sampled..])?,
            supervision: inputs.add(json(&self.supervision))?,
            ids: Some(inputs.add(json(&Vec::from_iter(ids)))?),
            answers: self.supervision.answers.len() + self.supervision.picks.len(),
            same_answers: self.supervision.same_answers(),
            records: Files::new(),
            validation: None,
            is_multi_label: !self.supervision.label_sets.is_empty(),
        })
    }
}

/// The labelled texts of the corpus. One with several labels comes once for each, the main one first.
pub fn labels(corpus: &Corpus) -> Vec<(usize, String)> {
    let texts = corpus.texts.iter().enumerate();
    texts
        .flat_map(|(index, text)| text.labels.iter().map(move |label| (index, label.clone())))
        .collect()
}

/// All the labels of each text.
pub fn by_text(labels: &[(usize, String)]) -> BTreeMap<usize, Vec<String>> {
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    labels
        .iter()
        .for_each(|(text, label)| sets.entry(*text).or_default().push(label.clone()));
    sets
}

/// Every answer and label with its text, for the model to keep.
pub fn records(
    corpus: &Corpus,
    answers: &[AnswerRow],
    labels: &[(usize, String)],
    inputs: &mut JobInputs,
) -> Result<Files> {
    let mut files = Files::new();
    if !answers.is_empty() {
        let blob = record(ANSWERS_FILE, Layout::Stored.columns(), |table| {
            answers.iter().try_for_each(|row| {
                Layout::Stored.with_cells(row, &corpus.texts, |cells| table.write(cells))
            })
        })?;
        files.insert(ANSWERS_FILE.into(), inputs.add(blob)?);
    }
    if !labels.is_empty() {
        let columns = ["id", "text", "label"].map(|name| Column::Text(name.into()));
        let blob = record(LABELS_FILE, columns.into(), |table| {
            labels.iter().try_for_each(|(index, label)| {
                let text = &corpus.texts[*index];
                table.write(&[&text.id, &text.text, label].map(|cell| Cell::Text(cell)))
            })
        })?;
        files.insert(LABELS_FILE.into(), inputs.add(blob)?);
    }
    Ok(files)
}
