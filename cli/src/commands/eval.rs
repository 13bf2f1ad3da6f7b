//! `cctop eval`.

use std::path::PathBuf;

use anyhow::Result;
use cctop::{
    AnswerScores, Confusion, Context, Estimate, EvalOptions, Evaluation, LabelScores,
    TopicPrecision,
};
use cctop_common::error::excerpt;
use cctop_common::model::TOPICS_FILE;

use crate::args::{InferenceArgs, SourceArgs, share, tables};
use crate::stdout::{print, print_json};

/// Wider tables are shown as each label's main topics.
const MAX_COLUMNS_SHOWN: usize = 20;
const NAME_WIDTH: usize = 50;

#[derive(clap::Args)]
#[command(
    override_usage = "cctop eval [OPTIONS] <MODEL> <TEXTS>...\n       cctop eval [OPTIONS] --predictions <FILE> <TEXTS>...",
    mut_arg("label_column", |column| column.help("Score against this column of true labels")),
    mut_arg("files", |files| files.value_name("MODEL TEXTS").help("The model's folder, unless --predictions is given, and then the texts"))
)]
pub struct Args {
    /// Score against answers that the model never trained on, such as those of `cctop ask --audit`
    #[arg(long, value_name = "PAIRS", conflicts_with_all = ["predictions", "label_column"])]
    pairs: Vec<PathBuf>,
    /// Score another tool's output, matched by its `id` column or else by order
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
    /// The column of topics in that file [default: topic_id, topic, cluster or prediction]
    #[arg(long, value_name = "NAME", requires = "predictions")]
    prediction_column: Option<String>,
    /// A topic counts as found if it holds this share of the texts
    #[arg(long, value_name = "SHARE", default_value_t = 0.01, value_parser = share)]
    min_share: f64,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    inference: InferenceArgs,
}

pub fn run(mut args: Args, context: &Context) -> Result<()> {
    let files = &mut args.source.files;
    let has_model =
        args.predictions.is_none() || context.files.open(&files[0].join(TOPICS_FILE)).is_ok();
    let options = EvalOptions {
        model: has_model.then(|| files.remove(0)),
        texts: args.source.into(),
        answers: tables(args.pairs),
        predictions: args.predictions.map(Into::into),
        prediction_column: args.prediction_column,
        min_share: args.min_share,
        precision: args.inference.precision,
    };
    match cctop::evaluate(&args.inference.hardware.client()?, options, context)? {
        Evaluation::Labels(scores) if args.json => print_json(&scores),
        Evaluation::Labels(scores) => show_label_scores(&scores, args.min_share),
        Evaluation::Answers(scores) if args.json => print_json(&scores.to_json()),
        Evaluation::Answers(scores) => print(
            &[pick_lines(&scores), pair_lines(&scores)]
                .concat()
                .join("\n"),
        ),
    }
}

fn show_label_scores(scores: &LabelScores, min_share: f64) -> Result<()> {
    let LabelScores {
        acc,
        nmi,
        nmi_geometric,
        ari,
        ..
    } = scores;
    print(&format!(
        "ACC     {acc:.4}\nNMI     {nmi:.4} (arithmetic), {nmi_geometric:.4} (geometric)\nARI     {ari:.4}"
    ))?;
    print(&format!(
        "Topics  {} with {}% of the {} texts or more, {} with any; {} labels\n",
        scores.topics_found,
        100.0 * min_share,
        scores.texts,
        scores.topics_used,
        scores.classes
    ))?;
    if let Some(parents) = &scores.parents {
        print(&format!(
            "Groups  ACC {:.4}, for {} groups and {} labels at that level\n",
            parents.acc, parents.topics_used, parents.classes
        ))?;
    }
    if let Some(micro_f1) = scores.micro_f1 {
        print(&format!(
            "F1      {micro_f1:.4} (micro-averaged, of all the topics that apply)\n"
        ))?;
    }
    print(&table(&scores.confusion))
}

fn table(
    Confusion {
        labels,
        topics,
        counts,
    }: &Confusion,
) -> String {
    let classes: Vec<String> = labels.iter().map(|class| excerpt(class, 40)).collect();
    let topics: Vec<String> = topics.iter().map(|topic| excerpt(topic, 6)).collect();
    let width = classes
        .iter()
        .map(|class| class.chars().count())
        .fold("label \\ topic".len(), usize::max);
    let is_narrow = topics.len() <= MAX_COLUMNS_SHOWN;
    let header: String = if is_narrow {
        topics.iter().map(|topic| format!("{topic:>7}")).collect()
    } else {
        "  main topics (texts)".into()
    };
    let lines = classes.iter().zip(counts).map(|(class, counts)| {
        let mut cells: Vec<(&String, i64)> = topics.iter().zip(counts.iter().copied()).collect();
        let cells: String = if is_narrow {
            cells
                .iter()
                .map(|(_, count)| format!("{count:>7}"))
                .collect()
        } else {
            cells.sort_by_key(|&(_, count)| -count);
            cells
                .iter()
                .take(5)
                .filter(|(_, count)| *count > 0)
                .map(|(topic, count)| format!("  {topic} ({count})"))
                .collect()
        };
        format!("\n{class:width$}{cells}")
    });
    format!("{:width$}{header}", "label \\ topic") + &lines.collect::<String>()
}

fn pick_lines(scores: &AnswerScores) -> Vec<String> {
    let Some(picks) = &scores.picks else {
        return Vec::new();
    };
    let (Estimate { value, low, high }, trained_on) = (picks.accuracy, scores.trained_on);
    let mut lines = vec![
        format!("{} picks, leaving out {trained_on} answers that the model trained on", picks.texts),
        format!("{:14} {value:.4}  (95% interval {low:.3} to {high:.3})", "accuracy"),
        picks.describe(),
        match scores.picks_are_audited {
            true => "This is an estimate for all the texts, from an audit.".into(),
            false => "This describes the picked texts only. `cctop ask --model MODEL --audit 300` measures the whole.".into(),
        },
    ];
    if let Some(Estimate { value, low, high }) = picks.parent_accuracy {
        lines.insert(
            2,
            format!(
                "{:14} {value:.4}  (95% interval {low:.3} to {high:.3})",
                "same group"
            ),
        );
    }
    if !picks.confusions.is_empty() {
        lines.push("\nThe commonest confusions:".into());
    }
    for (picked, id, count) in &picks.confusions {
        let [picked, given] =
            [picked, scores.model.name_of(*id)].map(|name| excerpt(name, NAME_WIDTH));
        lines.push(format!(
            "{count:>4}  picked as `{picked}`, and put in topic {id}, `{given}`"
        ));
    }
    lines.extend((scores.pairs > 0).then(String::new));
    lines
}

fn pair_lines(scores: &AnswerScores) -> Vec<String> {
    if scores.pairs == 0 {
        return Vec::new();
    }
    let AnswerScores {
        model,
        pairs,
        trained_on,
        ..
    } = scores;
    let mut lines = vec![format!(
        "{pairs} answers, leaving out {trained_on} that the model trained on"
    )];
    for (name, score) in scores.scores() {
        // An audit's mix of pairs is arbitrary, and its accuracy with it.
        if let Some(Estimate { value, low, high }) = score
            && (scores.audited == 0 || name == "precision")
        {
            lines.push(format!(
                "{name:14} {value:.4}  (95% interval {low:.3} to {high:.3})"
            ));
        }
    }
    if scores.audited > 0 {
        let (result, count) = (scores.describe_precision(), scores.audited);
        lines.push(format!(
            "{result}\nThis is an estimate for all the texts, from an audit of {count} pairs."
        ));
    } else {
        lines.push("Precision is how often two texts that share a topic belong together.".into());
        lines.extend(
            scores
                .recall
                .map(|_| "Recall is how often two that belong together share a topic.".into()),
        );
        lines.push("These describe the answered pairs only. `cctop ask --model MODEL --audit 300` measures the whole.".into());
    }
    let titled = |id: u32| format!("{id:>4}  {}", excerpt(model.name_of(id), NAME_WIDTH));
    if !scores.weakest.is_empty() {
        lines.push("\nThe weakest topics, as far as these few pairs tell:".into());
    }
    for TopicPrecision { topic, pairs, same } in &scores.weakest {
        let topic = titled(*topic as u32);
        lines.push(format!(
            "{topic}  ({same:.0} of {pairs} pairs belong together)"
        ));
    }
    if !scores.overlapping.is_empty() {
        lines.push("\nTopics that may be one:".into());
    }
    for &((a, b), same) in &scores.overlapping {
        let (a, b) = (titled(a), titled(b));
        let b = b.trim_start();
        lines.push(format!(
            "{a}  and  {b}  ({same} pairs across them belong together)"
        ));
    }
    lines
}
