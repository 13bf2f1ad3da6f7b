//! Reads a run's inputs, phase by phase, into the work that the coordinator is given.

use crate::encoders::needs_encoder;
use std::collections::{BTreeSet, HashMap};

use anyhow::{Context as _, Result};
use cctop_clustering::eval::metrics::MAX_CLASSES;
use cctop_common::columns::Columns;
use cctop_common::digest::json;
use cctop_common::job::TrainJob;
use cctop_common::job::phases::{self, EvalSet, PhaseSpec, Targets, ValidationRounds};
use cctop_common::model::{EncoderSpec, MAX_EXEMPLARS};
use cctop_common::names::{Names, normalize_label};
use cctop_common::options::Recipe;
use cctop_common::{Context, Digest, InputError};
use cctop_tables::TableInput;
use cctop_tables::pairs::AnswerRow;
use cctop_tables::texts::{Corpus, Source};

use super::options::{PhaseOptions, Replay};
use crate::client::JobInputs;
use crate::data::corpus::read_pairs;
use crate::data::replay_buffer::{Answers, ReplayBuffer};
use crate::data::training_set::{self, TrainingSet};
use crate::ops::{sample_pairs, train};

/// One answer in this many is held out, where a phase needs some and has none.
const HELD_OUT_EVERY: usize = 10;

/// A phase that needs a GPU is not run without one, and neither are those after it.
pub fn prepare(
    phases: Vec<PhaseOptions>,
    has_gpu: bool,
    job_inputs: &mut JobInputs,
    context: &Context,
) -> Result<Vec<phases::Phase>> {
    let (mut run, mut can_run, count) = (
        Run {
            context: context.clone(),
            ..Run::default()
        },
        true,
        phases.len(),
    );
    let prepare = |(number, phase): (usize, PhaseOptions)| {
        let mut heading = phase.info.clone();
        can_run &= has_gpu || !phase.needs_gpu;
        let work = can_run.then(|| run.next(phase, number == count, job_inputs));
        let work = work.transpose().with_context(|| {
            let name = format!("{} {}", heading.run, heading.phase);
            format!(
                "cannot prepare {}",
                Some(name.trim())
                    .filter(|name| !name.is_empty())
                    .unwrap_or("the job")
            )
        })?;
        heading.folder = heading.folder.filter(|_| can_run);
        Ok(phases::Phase { heading, work })
    };
    (1..).zip(phases).map(prepare).collect()
}

/// What the phases so far have left.
#[derive(Default)]
struct Run {
    context: Context,
    phases: usize,
    /// With its name.
    encoder: Option<(EncoderSpec, String)>,
    /// The latest phase's, which the replay buffer refers to.
    corpus: Corpus,
    replay_buffer: ReplayBuffer,
    /// The class of every text so far that has one.
    truth: HashMap<Digest, usize>,
    classes: Names,
    old_classes: BTreeSet<usize>,
    test_files: Vec<TableInput>,
}

impl Run {
    fn next(
        &mut self,
        mut phase: PhaseOptions,
        is_last: bool,
        job_inputs: &mut JobInputs,
    ) -> Result<PhaseSpec> {
        let context = &self.context.clone();
        let has_pairs = !phase.answers.is_empty() || phase.draw_pairs.is_some();
        let has_labels = phase.texts.columns.label.is_some();
        match self.phases {
            0 => train::resolve_learning(&mut phase.learning, has_pairs, has_labels, context)?,
            _ => phase.learning = phase.learning.continued(),
        }
        let learning = &phase.learning;
        let replay = replay(&phase, has_labels)?;
        let (mut corpus, classes) = self.texts(&phase)?;
        let earlier = std::mem::take(&mut self.corpus).texts;
        let mut replay_buffer = std::mem::take(&mut self.replay_buffer)
            .renumbered(|text| Some(corpus.intern(earlier[text].text.clone(), &earlier[text].id)));
        corpus.adopt_ids();

        let must_choose = phase.patience.is_some() || (phase.seeds > 1 && !is_last);
        let answers = self.answers(&phase, replay, must_choose, &replay_buffer, &mut corpus)?;
        let (training_set, learns) = if self.phases == 0 {
            replay_buffer.labels = training_set::labels(&corpus);
            let training_set = TrainingSet::choose(&corpus, &answers.all, learning.recipe);
            train::check(
                &phase.answers,
                &phase.texts,
                learning,
                &training_set,
                context,
            )?;
            (training_set, true)
        } else {
            replay_buffer.take_picks(&answers, None, context)?;
            let corrections = replay_buffer.take_labels(&mut corpus, None, context)?;
            let skipped = if replay == Replay::Answers {
                0
            } else {
                answers.old
            };
            let trained_on = Answers {
                all: answers.all[skipped..].to_vec(),
                old: answers.old - skipped,
                ..answers
            };
            let training_set =
                replay_buffer.training_set(&corpus, &trained_on, None, learning.recipe);
            (training_set, answers.have_changed || corrections > 0)
        };
        if phase.texts.vectors.is_some() {
            return Err(needs_encoder("a job of phases").into());
        }
        let (encoder, name) = match self.encoder.take() {
            Some(encoder) => encoder,
            None => {
                let mut options = phase.encoder.clone();
                let encoder = train::load_encoder(
                    &mut options,
                    &phase.cleaning,
                    &corpus,
                    learning,
                    job_inputs,
                    context,
                )?;
                (encoder, options.name().into())
            }
        };
        let held_out = held_out(&answers.all, &corpus, job_inputs)?;
        if phase.patience.is_some() && held_out.is_none() {
            let hint = "add answers, or mark some with `split` = test";
            return Err(InputError::new("`patience` has no held-out pairs to watch", hint).into());
        }
        let work = PhaseSpec {
            job: TrainJob {
                encoder_source: name.clone(),
                columns: phase.texts.columns.clone(),
                records: replay_buffer.records(&corpus, &answers.all, job_inputs)?,
                ..training_set.job(&corpus, &encoder, learning, job_inputs)?
            },
            learns,
            seeds: phase.seeds,
            early_stop: phase.patience.map(|patience| ValidationRounds {
                rounds: phase.rounds,
                patience,
            }),
            held_out,
            test: self.test(&phase, classes, job_inputs)?,
        };

        // The next phase knows an equal share of each earlier one's texts.
        self.phases += 1;
        let share = MAX_EXEMPLARS / self.phases;
        let own = &training_set.texts[..training_set.sampled.min(share)];
        replay_buffer
            .sample
            .sort_by_key(|&(text, _)| corpus.texts[text].hash);
        replay_buffer.sample.truncate(MAX_EXEMPLARS - own.len());
        replay_buffer
            .sample
            .extend(own.iter().map(|&text| (text, None)));
        (self.replay_buffer, self.corpus) = (replay_buffer.with_answers(answers.all), corpus);
        self.encoder = Some((encoder, name));
        Ok(work)
    }

    /// The phase's texts, and the classes among them if they say.
    fn texts(&mut self, phase: &PhaseOptions) -> Result<(Corpus, BTreeSet<usize>)> {
        let mut corpus = Corpus::read(&phase.texts, &self.context)?;
        let needs_truth = phase.draw_pairs.is_some() || phase.take.is_some();
        if !needs_truth && !phase.texts.has_column(&phase.truth_column, &self.context) {
            return Ok((corpus, BTreeSet::new()));
        }
        let labelled = Corpus::read(
            &with_truth(phase, phase.texts.inputs.clone()),
            &self.context,
        )?
        .texts;
        if let Some(take) = phase.take {
            let new: BTreeSet<String> = phase
                .new_classes
                .iter()
                .map(|name| normalize_label(name))
                .collect();
            let is_new = |text: usize| {
                let label = labelled[text]
                    .labels
                    .first()
                    .filter(|_| phase.new_share.is_some());
                label.is_some_and(|label| new.contains(&normalize_label(label)))
            };
            let new_texts = (take as f64 * phase.new_share.unwrap_or(0.0)).round() as usize;
            let mut room = [take - new_texts, new_texts];
            for text in corpus.sample(usize::MAX) {
                let room = &mut room[usize::from(is_new(text))];
                match *room > 0 && !self.truth.contains_key(&labelled[text].hash) {
                    true => *room -= 1,
                    false => corpus.withdraw(text),
                }
            }
            if room != [0, 0] {
                let [old, new] = room;
                let message = format!(
                    "`take` lacks {old} unused texts of the old classes, and {new} of the new"
                );
                return Err(InputError::new(message, "lower it, or check `new-classes`").into());
            }
        }
        let mut classes = BTreeSet::new();
        for (text, _) in labelled
            .iter()
            .zip(&corpus.texts)
            .filter(|(_, own)| own.repeats > 0)
        {
            if let Some(class) = text.labels.first().map(|label| self.classes.number(label)) {
                classes.insert(class);
                self.truth.insert(text.hash, class);
            }
        }
        Ok((corpus, classes))
    }

    fn answers(
        &self,
        phase: &PhaseOptions,
        replay: Replay,
        must_choose: bool,
        replay_buffer: &ReplayBuffer,
        corpus: &mut Corpus,
    ) -> Result<Answers> {
        let context = &self.context;
        let mut pairs = read_pairs(&phase.answers, phase.texts.encoding, corpus, context)?;
        if let Some(count) = phase.draw_pairs {
            let replayed = replay_buffer
                .answers
                .iter()
                .filter(|pair| replay == Replay::Texts && !pair.test);
            let own = (0..corpus.texts.len()).filter(|&text| corpus.texts[text].repeats > 0);
            let pool = BTreeSet::from_iter(own.chain(replayed.flat_map(|pair| [pair.a, pair.b])));
            let class = |text: usize| Some((text, *self.truth.get(&corpus.texts[text].hash)?));
            let labelled: Vec<_> = pool.into_iter().filter_map(class).collect();
            if labelled.len() < 2 {
                let message = "`draw-pairs` needs two texts with a label";
                return Err(InputError::new(message, "check `truth-column`").into());
            }
            let more = if must_choose {
                count.div_ceil(HELD_OUT_EVERY)
            } else {
                0
            };
            let seed = phase.learning.seed.wrapping_add(self.phases as u64);
            let drawn = sample_pairs::draw(&labelled, 0.0, seed).take(count + more);
            let drawn = drawn.zip(0..).map(|(pair, place)| AnswerRow {
                test: place >= count,
                ..pair
            });
            pairs.rows.extend(drawn);
        }
        let mut answers = replay_buffer.joined_with(pairs.rows, corpus, context)?;
        let new = &mut answers.all[answers.old..];
        if must_choose && !new.iter().any(|pair| pair.test) && new.len() >= HELD_OUT_EVERY {
            let chosen = new.iter().skip(HELD_OUT_EVERY - 1).step_by(HELD_OUT_EVERY);
            let chosen: BTreeSet<_> = chosen.map(AnswerRow::ends).collect();
            new.iter_mut()
                .for_each(|pair| pair.test = chosen.contains(&pair.ends()));
            context.info(format!(
                "Holding out {} pairs to choose by, since none has `split` = test.",
                chosen.len()
            ));
        }
        Ok(answers)
    }

    /// This phase's test files and the earlier ones. A class is old if an earlier phase had it; in the first, if
    /// that has it.
    fn test(
        &mut self,
        phase: &PhaseOptions,
        mut own: BTreeSet<usize>,
        job_inputs: &mut JobInputs,
    ) -> Result<Option<EvalSet>> {
        for file in &phase.test {
            if !self
                .test_files
                .iter()
                .any(|known| known.to_string() == file.to_string())
            {
                self.test_files.push(file.clone());
            }
        }
        let (mut texts, mut classes) = (Vec::new(), Vec::new());
        if !self.test_files.is_empty() {
            let source = with_truth(phase, self.test_files.clone());
            source.each_row(&[], &self.context, |row| {
                if let Some(label) = row
                    .labels
                    .into_iter()
                    .next()
                    .filter(|_| !row.text.is_empty())
                {
                    classes.push(self.classes.number(&label));
                    texts.push(row.text);
                }
                Ok(())
            })?;
            if texts.is_empty() || self.classes.names.len() > MAX_CLASSES {
                let message = format!("{} must have 1 to {MAX_CLASSES} classes", source.name());
                return Err(InputError::new(message, "check `truth-column`").into());
            }
        }
        if own.is_empty() {
            own.extend(&classes);
        }
        let old = if self.phases == 0 {
            &own
        } else {
            &self.old_classes
        };
        let key = (0..)
            .zip(classes)
            .map(|(text, class)| (text, class, !old.contains(&class)));
        let key = Targets::Classes(key.collect());
        self.old_classes.extend(own);
        eval_set(texts.iter().map(String::as_str), &key, job_inputs)
    }
}

/// Also refuses what the recipe cannot do.
fn replay(phase: &PhaseOptions, has_labels: bool) -> Result<Replay, InputError> {
    let learning = &phase.learning;
    let is_papers = learning.recipe == Recipe::CcTop;
    let refuse = |message: &str| {
        Err(InputError::new(
            message,
            "take that key out of the job file",
        ))
    };
    match phase.replay {
        _ if phase.patience.is_some()
            && (!learning.tunes_encoder() || learning.recipe == Recipe::Supervised) =>
        {
            refuse("`patience` is for an encoder that is tuned on pairs")
        }
        _ if is_papers && has_labels => refuse("the cc-top recipe has no use for `label-column`"),
        Some(Replay::Texts) if phase.draw_pairs.is_none() => {
            refuse("`replay = \"texts\"` needs `draw-pairs`")
        }
        Some(replay) => Ok(replay),
        None if is_papers => Ok(Replay::None),
        None => Ok(Replay::Answers),
    }
}

fn with_truth(phase: &PhaseOptions, inputs: Vec<TableInput>) -> Source {
    Source {
        inputs,
        columns: Columns {
            label: Some(phase.truth_column.clone()),
            ..phase.texts.columns.clone()
        },
        ..phase.texts.clone()
    }
}

fn held_out(
    answers: &[AnswerRow],
    corpus: &Corpus,
    job_inputs: &mut JobInputs,
) -> Result<Option<EvalSet>> {
    let pairs = || answers.iter().filter(|pair| pair.test && !pair.is_pick());
    let texts = Vec::from_iter(BTreeSet::from_iter(
        pairs().flat_map(|pair| [pair.a, pair.b]),
    ));
    let row = |text: usize| texts.partition_point(|&other| other < text);
    let key = pairs().filter_map(|pair| Some((row(pair.a), row(pair.b), pair.same()?)));
    let key = Targets::Pairs(key.collect());
    eval_set(
        texts.iter().map(|&text| corpus.texts[text].text.as_str()),
        &key,
        job_inputs,
    )
}

/// `None` without texts.
fn eval_set<'a>(
    texts: impl Iterator<Item = &'a str>,
    key: &Targets,
    job_inputs: &mut JobInputs,
) -> Result<Option<EvalSet>> {
    let (shards, key) = (job_inputs.add_texts(texts)?, job_inputs.add(json(key))?);
    Ok((!shards.is_empty()).then_some(EvalSet { shards, key }))
}
