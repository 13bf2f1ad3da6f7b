//! The file's layout. A key holds for everything below it: the file's for each `[[run]]`, and a run's for each
//! `[[phase]]`.

use std::path::PathBuf;

use cctop::{InputError, PhaseOptions, Replay};
use cctop_common::job::phases::{MetricTable, PhaseInfo};
use toml::{Table, Value};

use crate::args::{
    self, CleaningArgs, EncoderArgs, LearningArgs, SourceArgs, at_least_one, choices, share,
};
use crate::job_file::JobFile;

const MAX_PHASES: usize = 1000;
const MAX_DRAWN: i64 = 10_000_000;

/// The keys that are about the whole file.
#[derive(clap::Args)]
pub struct FileKeys {
    #[arg(long)]
    pub output: Option<PathBuf>,
    /// Printed under the table.
    #[arg(long)]
    pub note: Option<String>,
}

/// A phase's keys: those of `train`, and these. docs/reference/job-files.md explains them.
#[derive(clap::Args)]
struct PhaseKeys {
    #[arg(long)]
    pairs: Vec<PathBuf>,
    #[arg(long)]
    test: Vec<PathBuf>,
    #[arg(long, default_value = "label")]
    truth_column: String,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    seeds: u64,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    patience: Option<u64>,
    #[arg(long, default_value_t = 10, requires = "patience", value_parser = clap::value_parser!(u64).range(1..=1000))]
    rounds: u64,
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=MAX_DRAWN))]
    draw_pairs: Option<u32>,
    #[arg(long, value_parser = at_least_one)]
    take: Option<usize>,
    #[arg(long)]
    new_classes: Vec<String>,
    #[arg(long, requires_all = ["new_classes", "take"], value_parser = share)]
    new_share: Option<f64>,
    #[arg(long, value_parser = choices(&[(Replay::Answers, ""), (Replay::Texts, ""), (Replay::None, "")]))]
    replay: Option<Replay>,
    #[arg(long)]
    needs_gpu: bool,
    #[arg(long)]
    discard_models: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    encoder: EncoderArgs,
    #[command(flatten)]
    cleaning: CleaningArgs,
    #[command(flatten)]
    learning: LearningArgs,
}

impl PhaseKeys {
    fn into_options(self, info: PhaseInfo) -> PhaseOptions {
        PhaseOptions {
            info,
            texts: self.source.into(),
            answers: args::tables(self.pairs),
            test: args::tables(self.test),
            truth_column: self.truth_column,
            seeds: self.seeds,
            patience: self.patience,
            rounds: self.rounds,
            draw_pairs: self.draw_pairs.map(|count| count as usize),
            take: self.take,
            new_classes: self.new_classes,
            new_share: self.new_share,
            replay: self.replay,
            needs_gpu: self.needs_gpu,
            encoder: self.encoder.into(),
            cleaning: self.cleaning.into(),
            learning: self.learning.into(),
        }
    }
}

/// Each run's phases. Those at the top of the file come first in every run.
pub fn read(file: &JobFile) -> Result<(FileKeys, Vec<Vec<PhaseOptions>>), InputError> {
    let mut top = file.keys.clone();
    let settings = ["output", "note"]
        .into_iter()
        .filter_map(|key| top.remove_entry(key));
    let settings = file.flags(&settings.collect())?;
    let (mut runs, shared) = (
        tables(file, &mut top, "run")?,
        tables(file, &mut top, "phase")?,
    );
    let has_runs = !runs.is_empty();
    runs.resize(runs.len().max(1), Table::new());

    let mut read = Vec::new();
    for (run_number, mut run) in (1..).zip(runs) {
        let mut phases = [shared.clone(), tables(file, &mut run, "phase")?].concat();
        phases.resize(phases.len().max(1), Table::new());
        let count = phases.len();
        if count * run_number > MAX_PHASES {
            return Err(file.fault(format!("it has more than {MAX_PHASES} phases")));
        }
        let run_name = name(file, &mut run)?.or(has_runs.then(|| format!("run {run_number}")));
        let phase = |(number, mut phase): (usize, Table)| {
            let name = name(file, &mut phase)?.or((count > 1).then(|| format!("phase {number}")));
            let mut keys: Table = [top.clone(), run.clone(), phase]
                .into_iter()
                .flatten()
                .collect();
            let published = keys
                .remove("published")
                .map(Value::try_into::<MetricTable<f64>>);
            let published = published.transpose().map_err(|_| {
                file.fault("`published` looks like `published.all = { acc = 0.9, nmi = 0.8 }`")
            })?;
            let flags: PhaseKeys = file.flags(&keys)?;
            let folder = match has_runs {
                true => format!("run-{run_number}/phase-{number}"),
                false => format!("phase-{number}"),
            };
            let heading = PhaseInfo {
                run: run_name.clone().unwrap_or_default(),
                phase: name.unwrap_or_default(),
                folder: (!flags.discard_models).then_some(folder),
                published: published.unwrap_or_default(),
            };
            Ok(flags.into_options(heading))
        };
        let phases: Vec<PhaseOptions> = (1..)
            .zip(phases)
            .map(phase)
            .collect::<Result<_, InputError>>()?;
        let way = |phase: &'_ PhaseOptions| (phase.learning.recipe, phase.learning.head_size);
        let first = &phases[0];
        if phases.iter().any(|phase| {
            way(phase) != way(first)
                || phase.encoder != first.encoder
                || phase.cleaning != first.cleaning
        }) {
            return Err(file.fault(
                "the phases of a run share `encoder`, `max-tokens`, `recipe` and `head-size`, and how texts are cleaned",
            ));
        }
        read.push(phases);
    }
    Ok((settings, read))
}

fn tables(file: &JobFile, keys: &mut Table, key: &str) -> Result<Vec<Table>, InputError> {
    let tables = keys.remove(key).map_or(Ok(Vec::new()), Value::try_into);
    tables.map_err(|_| file.fault(format!("each {key} starts with a line `[[{key}]]`")))
}

fn name(file: &JobFile, keys: &mut Table) -> Result<Option<String>, InputError> {
    let name = keys.remove("name").map(Value::try_into).transpose();
    name.map_err(|_| file.fault("`name` takes text"))
}
