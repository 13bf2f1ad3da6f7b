//! The page of `cctop report`. All of it is HTML and SVG from here; its script only adds the search and the captions.

mod bars;
mod history;
mod levels;
mod map;
mod matrix;
mod topics;
mod words;

use self::levels::{Branch, BreakdownTable};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use askama::Template;
use cctop::report::{Calendar, PageRenderer, Projection, ReportData, ReportOptions, write_report};
use cctop::{AnswerScores, Client, Context};
use cctop_common::Digest;
use cctop_common::model::Model;
use ndarray::{Axis, Zip};

use self::bars::{Bars, Timeline};
use self::history::{HistoryEntry, Plot, UpdateSummary};
use self::map::Map;
use self::matrix::{Form, Matrix};
use self::topics::{Card, Entry, Quote};
use self::words::{counted, date, name, number, percent};
use crate::charts::colour;

/// The names of the inputs without their folders, which are nobody else's business.
#[derive(serde::Serialize)]
struct Title {
    /// The heading that was asked for.
    given: Option<String>,
    has_quotes: bool,
    texts: String,
    model: String,
}

/// A topic wherever the page mentions one.
struct Named {
    id: u32,
    name: String,
    colour: String,
    /// The topic in the list that stands for it. A retired one has none.
    entry: Option<u32>,
}

#[derive(Template)]
#[template(path = "report/page.html")]
struct Page<'a> {
    title: &'a Title,
    /// Lets the page's own script run. It follows from the texts, so none of them can hold it.
    nonce: Digest,
    texts: String,
    empty: Option<String>,
    topics_with_texts: String,
    unknown: String,
    unknown_share: String,
    rising: usize,
    /// Those that have no card.
    more_rising: usize,
    cards: Vec<Card>,
    time: Option<Time>,
    entries: Vec<Entry>,
    tree: Vec<Branch>,
    breakdown: Option<BreakdownTable>,
    audit: Option<Audit>,
    map: Map,
    unknown_examples: Vec<Quote>,
    unknown_neighbours: Vec<(Named, String)>,
    update: Option<UpdateSummary>,
    edits: Vec<HistoryEntry>,
    matrix: Option<Matrix>,
    plots: Vec<Plot>,
    facts: Vec<(&'static str, String)>,
}

/// What people's answers say of the model.
struct Audit {
    measure: &'static str,
    value: String,
    sentence: String,
}

impl Audit {
    fn new(scores: &AnswerScores) -> Option<Self> {
        let (measure, estimate, is_audited) = scores.headline()?;
        let meaning = match scores.picks.as_ref().filter(|_| measure == "accuracy") {
            Some(picks) => picks.describe(),
            None => scores.describe_precision(),
        };
        let (measure, basis) = match (measure, is_audited) {
            ("accuracy", true) => ("Audited accuracy", "It comes from an audit of these texts."),
            (_, true) => (
                "Audited precision",
                "It comes from an audit of these texts.",
            ),
            _ => (
                "Agree with the answers",
                "No audit of these texts drew the questions, so it describes those alone.",
            ),
        };
        Some(Self {
            measure,
            value: percent(estimate.value),
            sentence: format!("{meaning} {basis}"),
        })
    }
}

struct Time {
    span: String,
    period: &'static str,
    has_history: bool,
    timeline: Timeline,
    texts: Bars,
    /// `None` if only one period has new texts.
    unknown: Option<Bars>,
    /// What the charts leave out.
    notes: Vec<String>,
    /// Whether the chart of unknown texts leaves out those that the model was trained on.
    omits_training: bool,
}

/// Writes a report's page and tables. See [`write_report`] for what it returns.
pub fn report(
    client: &Client,
    options: ReportOptions,
    context: &Context,
) -> Result<Option<serde_json::Value>> {
    let title = Title::new(&options);
    write_report(client, options, &title, context)
}

impl PageRenderer for Title {
    fn settings(&self) -> Digest {
        Digest::of_work(self)
    }

    fn render(
        &self,
        out: &mut dyn Write,
        nonce: Digest,
        data: &ReportData,
        projection: &Projection,
    ) -> Result<()> {
        let model = &data.model;
        let time = (data.calendar.as_ref()).map(|calendar| Time::new(data, calendar));
        let cards = topics::cards(data, projection);
        let tree = levels::tree(data, time.as_ref().map(|time| &time.timeline));
        let page = Page {
            title: self,
            nonce,
            texts: number(data.texts.total()),
            empty: (data.empty > 0).then(|| counted(data.empty, "empty row")),
            topics_with_texts: number(data.topics_with_texts()),
            unknown: counted(data.unknown.total(), "text"),
            unknown_share: percent(data.unknown_share()),
            rising: data.rises.topics.len() + data.rises.unknown.iter().len(),
            more_rising: data.rises.topics.len()
                - cards.iter().filter(|card| card.topic.is_some()).count(),
            cards,
            entries: topics::entries(data, projection, time.as_ref().map(|time| &time.timeline)),
            time,
            tree,
            breakdown: data
                .breakdown
                .as_ref()
                .map(|breakdown| BreakdownTable::new(breakdown, data)),
            audit: data.audit.as_ref().and_then(Audit::new),
            map: Map::new(data, projection),
            unknown_examples: topics::unknown_examples(data),
            unknown_neighbours: topics::unknown_neighbours(data),
            update: (model.changes.as_ref()).map(|changes| UpdateSummary::new(changes, data)),
            edits: history::edits(data),
            matrix: (data.agreement.as_ref()).map(|agreement| Matrix::new(agreement, data)),
            plots: model.origin.training.iter().map(Plot::new).collect(),
            facts: facts(model),
        };
        let mut out = BufWriter::new(out);
        page.write_into(&mut out)?;
        Ok(out.flush()?)
    }
}

impl Title {
    fn new(options: &ReportOptions) -> Self {
        let (model, source) = (&options.model, &options.texts);
        let texts = match &Vec::from_iter(source.inputs.iter().map(ToString::to_string))[..] {
            [file] if file == "-" => "the texts".into(),
            [file] => last_part(file.as_ref()),
            files => format!("{} files", files.len()),
        };
        let model = last_part(model);
        Self {
            texts,
            model,
            given: options.title.as_deref().map(name),
            has_quotes: !options.no_quotes,
        }
    }
}

fn last_part(path: &Path) -> String {
    name(
        &path
            .file_name()
            .unwrap_or(path.as_os_str())
            .to_string_lossy(),
    )
}

impl Named {
    fn new(data: &ReportData, id: u32) -> Self {
        let model = &data.model;
        let is_listed = |&id: &u32| {
            let place = model.topics.iter().position(|topic| topic.id == id);
            place.is_some_and(|place| data.is_listed(place))
        };
        Self {
            id,
            name: name(model.name_of(id)),
            colour: colour(Some(id as usize)),
            entry: model.resolve(id).filter(is_listed),
        }
    }
}

impl Time {
    fn new(data: &ReportData, calendar: &Calendar) -> Self {
        let timeline = Timeline::of_periods(calendar);
        let [texts, unknown] =
            [&data.texts, &data.unknown].map(|counts| counts.by_period.sum_axis(Axis(0)));
        let (period, start) = (calendar.period.name(), timeline.steps[0].start);
        let notes = [
            (timeline.steps.iter().any(|step| step.is_faint))
                .then(|| format!("A pale bar is a {period} that the texts cover only in part.")),
            (start > calendar.first).then(|| format!("The charts begin on {}.", date(start))),
            (calendar.undated > 0).then(|| {
                format!(
                    "The charts leave out {} without a date.",
                    counted(calendar.undated, "text")
                )
            }),
            (calendar.strays > 0).then(|| {
                let strays = counted(calendar.strays, "text");
                let named = calendar.named_strays.iter();
                let named =
                    Vec::from_iter(named.map(|(id, day)| format!("id {id} on {}", date(*day))));
                let some = match named.len() as u64 {
                    0 => "",
                    count if count < calendar.strays => ", such as ",
                    _ => ": ",
                };
                format!(
                    "The charts leave out {strays} dated far from the rest{some}{}.",
                    named.join(", ")
                )
            }),
        ];
        // Training texts are seldom unknown, and the few new ones among them may be those that were set aside.
        let new = Zip::from(&data.new_texts).and(&texts);
        let new = new.map_collect(|&new, &all| if 2 * new > all { new } else { 0 });
        let omits_training = new.sum() > 0 && new != texts;
        let [parts, wholes] = match omits_training {
            true => [&(&data.new_unknown * &new.mapv(|new| new.min(1))), &new],
            false => [&unknown, &texts],
        };
        let has_history = calendar.first < calendar.last;
        Self {
            span: match has_history {
                true => format!("{} to {}", date(calendar.first), date(calendar.last)),
                false => date(calendar.last),
            },
            period,
            has_history,
            texts: timeline.counts(texts.view()),
            unknown: (!omits_training || new.iter().filter(|&&new| new > 0).count() > 1)
                .then(|| timeline.shares(parts.view(), wholes.view())),
            omits_training,
            timeline,
            notes: notes.into_iter().flatten().collect(),
        }
    }
}

fn facts(model: &Model) -> Vec<(&'static str, String)> {
    let origin = &model.origin;
    let encoder = last_part(origin.encoder.as_ref());
    let state = if origin.learning.tunes_encoder() {
        "tuned"
    } else {
        "frozen"
    };
    let mut facts = vec![
        ("Id", model.id.short()),
        (
            "Learnt from",
            format!(
                "{} and {}",
                counted(origin.texts, "text"),
                counted(origin.answers, "answer")
            ),
        ),
        ("Encoder", format!("{encoder}, {state}")),
        ("Recipe", origin.learning.recipe.to_string()),
    ];
    let wrong = origin.estimated_wrong_share;
    facts.extend(wrong.map(|share| ("Wrong answers", format!("about {}", percent(share.into())))));
    facts.push(("Made by", format!("cctop {}", origin.cctop_version)));
    facts
}
