//! The answers while people are answering: the file on disk, and its rows in memory.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use cctop_common::names::normalize_label;
use cctop_common::{Context, InputError};
use cctop_tables::pairs::{Action, AnswerRow, AnswerRows, Layout, Reply};
use cctop_tables::table::{Stamp, TableAppender, TableWriter};
use cctop_tables::texts::Corpus;
use jiff::Timestamp;

use super::audit_result::AuditScorer;
use crate::active::request::AskRequest;

/// A file that has not changed for this long is taken to be saved completely.
const STEADY: Duration = Duration::from_millis(100);
const MAX_WAITS: usize = 20;

pub type Ends = (usize, usize);

pub struct AnswerLog {
    pub corpus: Arc<Corpus>,
    pub path: PathBuf,
    /// Every row of every PAIRS file.
    pub rows: Vec<AnswerRow>,
    /// Goes up when `rows` changes other than by growing.
    pub revision: u64,
    /// The answers that count towards the work at hand.
    pub answered: usize,
    /// Why no row can be written, until the file is put right.
    pub pause_reason: Option<String>,
    pub context: Context,
    file: Option<TableAppender>,
    /// The rows of the files after the first.
    others: Vec<AnswerRow>,
    /// The rows that this run wrote.
    own: Vec<AnswerRow>,
    /// Each person's standing answer to each question, and whether it counts.
    answer_of: HashMap<(Ends, String), (Reply, bool)>,
    /// The questions that have a row, and whether any of those is a person's.
    known: HashMap<Ends, bool>,
    revisited: HashSet<Ends>,
    /// The audit that is the work at hand.
    pub audited: Option<AuditScorer>,
}

impl AnswerLog {
    pub fn open(
        request: &AskRequest,
        file: TableAppender,
        corpus: Arc<Corpus>,
        audited: Option<AuditScorer>,
    ) -> Result<Self> {
        let AskRequest {
            options, context, ..
        } = request;
        let mut others = AnswerRows::default();
        for table in &options.other_answers {
            others.read_known(table, options.texts.encoding, &corpus, context)?;
        }
        let mut log = Self {
            corpus,
            path: options.answers.clone(),
            context: context.clone(),
            rows: Vec::new(),
            revision: 0,
            answered: 0,
            pause_reason: None,
            file: Some(file),
            others: others.rows,
            own: Vec::new(),
            answer_of: HashMap::new(),
            known: HashMap::new(),
            revisited: HashSet::new(),
            audited,
        };
        log.index(log.read()?);
        Ok(log)
    }

    /// Whether any row is about this question.
    pub fn knows(&self, pair: &AnswerRow) -> bool {
        self.known.contains_key(&pair.ends())
    }

    pub fn was_put_to_people(&self, pair: &AnswerRow) -> bool {
        self.known.get(&pair.ends()) == Some(&true)
    }

    pub fn was_revisited(&self, pair: &AnswerRow) -> bool {
        self.revisited.contains(&pair.ends())
    }

    /// The standing answer of the row's person to its question.
    pub fn answer_of(&self, row: &AnswerRow) -> Option<Reply> {
        let (reply, _) = self
            .answer_of
            .get(&(row.ends(), normalize_label(&row.by)))?;
        Some(reply.clone())
    }

    /// The audit's result so far, in words.
    pub fn result(&self) -> Option<String> {
        let scorer = self.audited.as_ref()?;
        let pairs = AnswerRows {
            rows: self.rows.clone(),
            ..AnswerRows::default()
        };
        scorer.result(pairs.answers())
    }

    /// Returns once the row, stamped with the time, is on the disk.
    pub fn write(&mut self, mut row: AnswerRow) -> Result<()> {
        row.at = format!("{:.3}", Timestamp::now());
        let file = self.file.as_mut().context("the file is not open")?;
        Layout::Log.with_cells(&row, &self.corpus.texts, |cells| file.append(cells))?;
        file.sync()?;
        self.note(&row);
        self.settle(&row);
        self.own.push(row.clone());
        self.rows.push(row);
        Ok(())
    }

    /// Reads the file again if another program has saved it, and returns what to tell people of that.
    pub fn refresh(&mut self) -> Option<String> {
        if self.file.as_ref().is_some_and(TableAppender::is_current) {
            return None;
        }
        // Our own lock would keep us out of a file that was written over in place.
        self.file = None;
        for _ in 0..MAX_WAITS {
            let before = Stamp::of(&self.path);
            std::thread::sleep(STEADY);
            if Stamp::of(&self.path) == before {
                break;
            }
        }
        let name = self.path.display().to_string();
        match self.reopen() {
            Ok(news) => {
                self.pause_reason = None;
                Some(format!(
                    "Another program changed {name}, so it was read again.{news}"
                ))
            }
            Err(error) => {
                let hint = InputError::within(&error).map_or("put it right", |input| &input.hint);
                let pause_reason = format!("Answering is paused: {error:#}. To go on, {hint}.");
                let is_news = self.pause_reason.replace(pause_reason.clone()).is_none();
                is_news.then(|| {
                    self.context.warn(pause_reason);
                    let rescued = self.rescue();
                    rescued.unwrap_or_else(|error| format!("{error:#}"))
                })
            }
        }
    }

    /// Returns sentences on what was found.
    fn reopen(&mut self) -> Result<String> {
        let file = TableAppender::open(&self.path, Layout::Log.columns())?;
        let mut pairs = self.read()?;
        let mut file = file.widen()?;
        let missing = missing_tail(&self.own, &self.rows, &pairs.rows);
        for row in missing {
            Layout::Log.with_cells(row, &self.corpus.texts, |cells| file.append(cells))?;
        }
        file.sync()?;
        pairs.rows.extend_from_slice(missing);
        let mut news = String::new();
        if !missing.is_empty() {
            let rows = match missing.len() {
                1 => "row, which is".into(),
                count => format!("{count} rows, which are"),
            };
            news += &format!(" It lacked the latest {rows} now back in it.");
        }
        if pairs.unknown_rows > 0 {
            news += " Its rows about new texts count from the next start.";
        }
        if let Some(aside) = &file.set_aside {
            news += &format!(" Its torn last row is now in {}.", aside.display());
        }
        self.index(pairs);
        self.file = Some(file);
        Ok(news)
    }

    /// The broken file may lack rows that then exist only here.
    fn rescue(&self) -> Result<String> {
        if self.own.is_empty() {
            return Ok(format!("Another program changed {}.", self.path.display()));
        }
        let time = Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let path = self.path.with_extension(format!("rescued-{time}.csv"));
        let created = (File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600))
        .open(&path);
        let file = created.with_context(|| format!("cannot write {path:?}"))?;
        let mut table = TableWriter::new(file.try_clone()?, &path, Layout::Log.columns())?;
        for row in &self.own {
            Layout::Log.with_cells(row, &self.corpus.texts, |cells| table.write(cells))?;
        }
        table.finish()?;
        file.sync_all()?;
        Ok(format!(
            "To be safe, this run's rows were copied to {}.",
            path.display()
        ))
    }

    fn read(&self) -> Result<AnswerRows> {
        let mut pairs = AnswerRows::default();
        if self.path.metadata()?.len() > 0 {
            pairs.read_known(&(&self.path).into(), None, &self.corpus, &self.context)?;
        }
        pairs.rows.extend_from_slice(&self.others);
        let is_forgotten = |text| self.corpus.is_forgotten(text);
        (pairs.rows).retain(|row| !is_forgotten(row.a) && !is_forgotten(row.b));
        Ok(pairs)
    }

    fn index(&mut self, pairs: AnswerRows) {
        (self.answer_of, self.known, self.revisited) = Default::default();
        self.answered = 0;
        pairs.rows.iter().for_each(|row| self.note(row));
        pairs.answers().iter().for_each(|row| self.settle(row));
        self.rows = pairs.rows;
        self.revision += 1;
    }

    fn note(&mut self, row: &AnswerRow) {
        *self.known.entry(row.ends()).or_default() |= !row.by_model;
        if revisits(row) {
            self.revisited.insert(row.ends());
        }
    }

    /// Makes the row its person's last word on its question.
    fn settle(&mut self, row: &AnswerRow) {
        let key = (row.ends(), normalize_label(&row.by));
        let counts = match &self.audited {
            Some(scorer) => scorer.counts(row),
            None => !row.test,
        };
        let earlier = match (&row.reply, row.action) {
            (Some(reply), _) => self.answer_of.insert(key, (reply.clone(), counts)),
            (None, Some(Action::Undo)) => self.answer_of.remove(&key),
            (None, _) => return,
        };
        self.answered += usize::from(counts && row.reply.is_some());
        self.answered -= usize::from(earlier.is_some_and(|(_, counted)| counted));
    }
}

/// Whether the row's pair was asked again, or skipped.
pub fn revisits(row: &AnswerRow) -> bool {
    !row.by_model && matches!(row.action, Some(Action::Again | Action::Skip))
}

/// The latest of our `own` rows that the `new` file lacks: a spreadsheet saved what it had loaded before
/// they were written. Rows that are missing further up were deleted on purpose.
fn missing_tail<'a>(own: &'a [AnswerRow], old: &[AnswerRow], new: &[AnswerRow]) -> &'a [AnswerRow] {
    let mut lacking = HashMap::<Ends, i64>::new();
    for (rows, sign) in [(old, 1), (new, -1)] {
        for row in rows {
            *lacking.entry(row.ends()).or_default() += sign;
        }
    }
    let missing = own.iter().rev().take_while(|row| {
        let count = lacking.entry(row.ends()).or_default();
        *count -= 1;
        *count >= 0
    });
    &own[own.len() - missing.count()..]
}
