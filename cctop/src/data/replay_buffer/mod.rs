//! What a model hands on to the next: its answers, labels and corrections, and a sample of its texts.

mod corrections;
mod forgetting;
mod recognition;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::path::Path;

use anyhow::Result;
use cctop_clustering::novelty::RowStatus;
use cctop_common::digest::Files;
use cctop_common::error::excerpt;
use cctop_common::job::update::UpdateContext;
use cctop_common::model::{
    ANSWERS_FILE, CORRECTIONS_FILE, LABELS_FILE, MAX_EXEMPLARS, Model, SAMPLE_FILE, TOPICS_FILE,
};
use cctop_common::names::normalize_label;
use cctop_common::options::Recipe;
use cctop_common::{Context, InputError};
use cctop_tables::pairs::{AnswerRow, AnswerRows};
use cctop_tables::texts::{Corpus, Referent, Source, TextRow};

use super::training_set::{self, TrainingSet};
use crate::client::JobInputs;
use corrections::Correction;
pub use forgetting::ForgetRequest;

const IDS_SHOWN: usize = 5;

/// What a model has learnt from, which its updates replay. Texts are indices into a corpus.
#[derive(Default)]
pub struct ReplayBuffer {
    pub answers: Vec<AnswerRow>,
    /// A sample of the model's texts, each with its topic if that is recorded.
    pub sample: Vec<(usize, Option<u32>)>,
    /// The labels that the first model was trained on. They may be wrong, and the topics have absorbed them.
    pub labels: Vec<(usize, String)>,
    corrections: BTreeMap<usize, Correction>,
    /// Whether the first model started from a list of classes.
    has_class_list: bool,
}

/// The answers of a replay buffer and of later files together.
pub struct Answers {
    /// Every answer, with the old ones first.
    pub all: Vec<AnswerRow>,
    /// How many of them are old.
    pub old: usize,
    /// Whether the answers to train on are other than they were.
    pub have_changed: bool,
}

impl Answers {
    pub fn new_to_train_on(&self) -> usize {
        let new = self.all[self.old..].iter();
        new.filter(|pair| !pair.test).count()
    }
}

/// A key that is equal for one person's one answer, wherever it was read.
pub fn identity(answer: &AnswerRow) -> impl Eq + Hash + use<> {
    let reply = (answer.same(), answer.topic().map(normalize_label));
    (
        answer.ends(),
        normalize_label(&answer.by),
        reply,
        answer.test,
    )
}

impl ReplayBuffer {
    /// The model's texts join the corpus, and their ids can then be used in PAIRS.
    pub fn read(
        folder: &Path,
        model: &Model,
        corpus: &mut Corpus,
        context: &Context,
    ) -> Result<Self> {
        if model.origin.exported {
            return Err(InputError::new(
                format!(
                    "`{}` is an export, which holds no texts to compare with",
                    folder.display()
                ),
                "pass the model that it was exported from",
            )
            .into());
        }
        let folder = &context.files.complete_folder(folder, TOPICS_FILE);
        corpus.forgotten.extend(&model.forgotten);
        let mut replay_buffer = Self {
            has_class_list: model.origin.classes > 0,
            ..Self::default()
        };
        if model.origin.answers > 0 || !context.files.is_absent(&folder.join(ANSWERS_FILE)) {
            let mut stored = AnswerRows::default();
            stored.read(&folder.join(ANSWERS_FILE).into(), None, corpus, context)?;
            replay_buffer.answers = stored.answers();
        }
        let topic = |cell: &str| cell.parse().ok();
        for row in stored_rows(&folder.join(SAMPLE_FILE), &["topic_id"], context)? {
            let text = corpus.intern(row.text, &row.id);
            replay_buffer.sample.push((text, topic(&row.kept[0])));
        }
        for mut row in stored_rows(&folder.join(LABELS_FILE), &["label"], context)? {
            let text = corpus.intern(row.text, &row.id);
            replay_buffer.labels.push((text, row.kept.remove(0)));
        }
        for mut row in stored_rows(
            &folder.join(CORRECTIONS_FILE),
            &["label", "topic_id"],
            context,
        )? {
            let correction = Correction {
                topic: topic(&row.kept[1]),
                label: row.kept.remove(0),
                is_new: false,
                is_new_pick: false,
            };
            let text = corpus.intern(row.text, &row.id);
            replay_buffer.corrections.insert(text, correction);
        }
        corpus.adopt_ids();
        Ok(replay_buffer)
    }

    /// Gives the texts other indices, and drops those that `index_of` has none for.
    pub fn renumbered(self, mut index_of: impl FnMut(usize) -> Option<usize>) -> Self {
        fn each<T, C: FromIterator<(usize, T)>>(
            items: impl IntoIterator<Item = (usize, T)>,
            index_of: &mut impl FnMut(usize) -> Option<usize>,
        ) -> C {
            let renumber = |(text, item)| Some((index_of(text)?, item));
            items.into_iter().filter_map(renumber).collect()
        }
        Self {
            has_class_list: self.has_class_list,
            sample: each(self.sample, &mut index_of),
            labels: each(self.labels, &mut index_of),
            corrections: each(self.corrections, &mut index_of),
            answers: (self.answers.into_iter())
                .filter_map(|pair| {
                    let (a, b) = index_of(pair.a).zip(index_of(pair.b))?;
                    Some(AnswerRow { a, b, ..pair })
                })
                .collect(),
        }
    }

    /// What the next model will hand on, once it has learnt all this and the `answers`.
    pub fn with_answers(mut self, answers: Vec<AnswerRow>) -> Self {
        (self.corrections.values_mut())
            .for_each(|one| (one.is_new, one.is_new_pick) = (false, false));
        Self { answers, ..self }
    }

    /// The texts that the model has learnt from, each with its topic if that is recorded.
    pub fn known(&self) -> BTreeMap<usize, Option<u32>> {
        let trained_on = self.answers.iter().filter(|pair| !pair.test);
        (trained_on.flat_map(|pair| [pair.a, pair.b]))
            .chain(self.labels.iter().map(|&(text, _)| text))
            .chain(
                self.corrections
                    .iter()
                    .filter(|(_, one)| !one.is_new)
                    .map(|(&text, _)| text),
            )
            .map(|text| (text, None))
            .chain(self.sample.iter().copied())
            .collect()
    }

    /// A bounded number of the known texts, the sample first.
    pub fn exemplars(&self) -> Vec<usize> {
        let others = self
            .known()
            .into_iter()
            .filter(|(_, topic)| topic.is_none());
        let others = others.map(|(text, _)| text).take(MAX_EXEMPLARS);
        self.sample
            .iter()
            .map(|&(text, _)| text)
            .chain(others)
            .collect()
    }

    /// Whether the topics are the encoder's guess: no classes were listed, nothing was answered, and little was labelled.
    pub fn is_unsupervised(&self) -> bool {
        let labelled = self.labels.len() + self.corrections.len() - self.new_picks();
        !self.has_class_list
            && self.answers.iter().all(|pair| pair.test)
            && 5 * labelled < self.sample.len()
    }

    /// What the model knows of each of the `texts`.
    pub fn row_statuses(&self, texts: &[usize]) -> Vec<RowStatus> {
        let known = self.known();
        let of_text = |text| match known.get(text) {
            Some(topic) => RowStatus::Known(topic.map(|id| id as usize)),
            None => RowStatus::New,
        };
        texts.iter().map(of_text).collect()
    }

    /// Adds later rows of PAIRS, which may repeat, change or withdraw the old answers.
    pub fn joined_with(
        &self,
        mut rows: Vec<AnswerRow>,
        corpus: &Corpus,
        context: &Context,
    ) -> Result<Answers> {
        self.recognise(&mut rows, corpus, context)?;
        rows.retain(|pair| !corpus.is_forgotten(pair.a) && !corpus.is_forgotten(pair.b));
        let pairs = AnswerRows {
            rows: [self.answers.clone(), rows].concat(),
            ..AnswerRows::default()
        };
        let before: HashSet<_> = self.answers.iter().map(identity).collect();
        let (old, new): (Vec<_>, Vec<_>) =
            (pairs.answers().into_iter()).partition(|pair| before.contains(&identity(pair)));
        let trained_on = |pairs: &[AnswerRow]| pairs.iter().filter(|pair| !pair.test).count();
        Ok(Answers {
            have_changed: trained_on(&new) > 0 || trained_on(&old) < trained_on(&self.answers),
            old: old.len(),
            all: [old, new].concat(),
        })
    }

    /// Chooses the corpus's own texts, and then the model's. The corpus must have no labels left.
    pub fn training_set(
        &self,
        corpus: &Corpus,
        answers: &Answers,
        model: Option<&Model>,
        recipe: Recipe,
    ) -> TrainingSet {
        let mut training_set =
            TrainingSet::with_exemplars(&self.exemplars(), corpus, &answers.all, recipe);
        let known = self.known();
        training_set.add(self.corrections.keys().copied());
        let has_row: HashSet<&usize> = training_set.texts.iter().collect();
        let of_people = HashSet::<_>::from_iter(
            answers
                .all
                .iter()
                .filter(|one| !one.by_model && !one.test)
                .map(AnswerRow::ends),
        );
        let replayed = |pair: &&AnswerRow| {
            let is_overruled = pair.by_model && of_people.contains(&pair.ends());
            !(is_overruled || pair.test || pair.is_pick())
                && has_row.contains(&pair.a)
                && has_row.contains(&pair.b)
        };
        let texts = || training_set.texts.iter();
        let mut update = UpdateContext {
            old_answers: answers.all[..answers.old].iter().filter(replayed).count(),
            new_picks: self.new_picks()
                + answers.all[answers.old..]
                    .iter()
                    .filter(|one| one.by_model && one.is_pick())
                    .count(),
            new_labels: (texts().enumerate())
                .filter(|(_, text)| self.corrections.get(text).is_some_and(|one| one.is_new))
                .map(|(row, _)| row)
                .collect(),
            known: texts().map(|text| known.contains_key(text)).collect(),
            present: texts()
                .map(|&text| corpus.texts[text].repeats > 0)
                .collect(),
            topic_of_label: Vec::new(),
            forgotten: corpus.forgotten.clone(),
            is_small: false,
            unsupervised_labels: self.is_unsupervised().then(|| {
                let label_of: HashMap<_, _> = self.labels.iter().rev().cloned().collect();
                let labelled = |(row, text)| Some((row, label_of.get(text)?.clone()));
                texts().enumerate().filter_map(labelled).collect()
            }),
        };
        self.label_corrections(
            &training_set.texts,
            (&answers.all[answers.old..], model),
            &mut training_set.supervision,
            &mut update,
        );
        training_set.supervision.update = Some(update);
        training_set.add_label_sets(&answers.all, self.label_sets());
        training_set
    }

    /// All the labels of each text. A correction stands in for them, unless it is one of them.
    pub fn label_sets(&self) -> BTreeMap<usize, Vec<String>> {
        let mut sets = training_set::by_text(&self.labels);
        let picked = HashSet::<usize>::from_iter(
            self.answers
                .iter()
                .filter(|answer| answer.is_pick() && !answer.by_model)
                .map(|pick| pick.a),
        );
        for (text, correction) in &self.corrections {
            if correction.is_new_pick || picked.contains(text) {
                sets.remove(text);
            } else if !sets
                .get(text)
                .is_some_and(|labels| labels.contains(&correction.label))
            {
                sets.insert(*text, vec![correction.label.clone()]);
            }
        }
        sets
    }

    /// The files in which the next model keeps all this.
    pub fn records(
        &self,
        corpus: &Corpus,
        answers: &[AnswerRow],
        inputs: &mut JobInputs,
    ) -> Result<Files> {
        let mut files = training_set::records(corpus, answers, &self.labels, inputs)?;
        if !self.corrections.is_empty() {
            let blob = self.corrections_file(corpus)?;
            files.insert(CORRECTIONS_FILE.into(), inputs.add(blob)?);
        }
        Ok(files)
    }
}

/// The rows of one of a model's tables, if it has that one.
fn stored_rows(path: &Path, columns: &[&str], context: &Context) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    if !context.files.is_absent(path) {
        let source = Source::new(path);
        let columns = Vec::from_iter(columns.iter().map(|&name| name.to_owned()));
        source.each_row(&columns, context, |row| {
            rows.push(row);
            Ok(())
        })?;
    }
    Ok(rows)
}

/// Warns of answered texts whose id now has another text.
pub fn warn_of_edits(corpus: &Corpus, answers: &[AnswerRow], context: &Context) {
    let mut answered: Vec<usize> = answers.iter().flat_map(|pair| [pair.a, pair.b]).collect();
    answered.sort_unstable();
    answered.dedup();
    let (mut edited, mut intact) = (Vec::new(), 0);
    for text in answered.into_iter().map(|index| &corpus.texts[index]) {
        match corpus.by_id(&text.id) {
            _ if text.repeats > 0 => intact += 1,
            Some(Referent::Text(now)) if corpus.texts[now].repeats > 0 => edited.push(&text.id),
            _ => {}
        }
    }
    // Row numbers recur in every export, so they show an edit only if most still have their text.
    let rows = corpus.texts.iter().filter(|text| text.repeats > 0);
    let is_row_number = |id: &str| id.parse().is_ok_and(|number: u64| number < corpus.rows);
    let numbered = rows.map(|text| text.id.as_str()).all(is_row_number);
    if !edited.is_empty() && (!numbered || edited.len() < intact) {
        let ids = edited
            .iter()
            .take(IDS_SHOWN)
            .map(|id| format!("`{}`", excerpt(id, 40)));
        context.warn(format!("{} texts have been edited since they were answered ({}). Their answers count for the old wording.",
            edited.len(), Vec::from_iter(ids).join(", "))
        );
    }
}
