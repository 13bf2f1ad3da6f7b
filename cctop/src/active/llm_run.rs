//! Has a language model answer the chosen questions, within a budget of calls.

use cctop_common::cleaning::Cleaner;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use cctop_common::duration::format_duration;
use cctop_common::options::Questions;
use cctop_common::{Context, names};
use cctop_tables::pairs::{Action, AnswerRow, Layout, Reply};
use cctop_tables::texts::Corpus;
use serde::Serialize;

use super::llm_prompts::{Answer, Asked, Prompter};
use super::request::{AskOptions, AskRequest, audit_needs_people};
use super::session::ActiveSession;
use crate::client::Client;
use crate::llm::{Caller, Grace, LlmOptions, Outcome, Prompt};

const REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// Calls that are made together cannot see each other's new topics, so one more is made at once for so many answers.
const ANSWERS_PER_CALL: usize = 8;
/// What the topics add to a prompt, once there are some.
const TOKENS_OF_THE_LIST: usize = 120;
/// The texts whose lengths the estimate of tokens comes from.
const TEXTS_MEASURED: usize = 100;
/// So many answers can show that a model does no better than chance, by fewer than so many standard errors.
const ANSWERS_TO_JUDGE: usize = 30;
const CHANCE_LIMIT: f64 = 2.0;

/// What a run of a language model came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct LlmOutcome {
    /// The calls that this run made, and how many of them gave an answer.
    pub calls: usize,
    pub added: usize,
    /// Its answers in the files, with these.
    pub answers: usize,
    /// Whether this run's answers are no better than chance.
    pub at_chance: bool,
}

/// Asks until the files hold `budget` questions that were put to this model. Each reply is saved as it comes.
pub fn ask_llm(
    client: &Client,
    options: AskOptions,
    llm: &LlmOptions,
    budget: usize,
    context: &Context,
) -> Result<LlmOutcome> {
    let mut caller = Caller::new(llm, context)?;
    let (request, corpus) = read(client, options, context)?;
    let file = request.open_answers(Layout::ModelLog)?;
    let mut run = Run::prepare(&request, corpus, llm)?;
    let (mut file, left) = (request.widen(file)?, budget.saturating_sub(run.paid));
    let (corpus, cleaner) = (run.session.corpus.clone(), run.session.cleaner.clone());
    let prompter = run.prompter(llm, &corpus, &cleaner);
    if left > 0 {
        caller.announce(
            llm,
            left,
            usual_tokens(&prompter, request.questions()),
            false,
        );
    }
    let mut write = |mut row: AnswerRow| {
        (row.by, row.by_model, row.at) = (
            llm.name.clone(),
            true,
            format!("{:.3}", jiff::Timestamp::now()),
        );
        Layout::ModelLog.with_cells(&row, &corpus.texts, |cells| file.append(cells))?;
        file.sync().map(|()| row)
    };
    let (mut tally, mut unusable, started, mut reported) =
        (Tally::default(), Vec::new(), Instant::now(), Instant::now());
    while caller.calls < left {
        let at_once = (1 + run.session.answered() / ANSWERS_PER_CALL).max(if request.is_closed {
            llm.concurrency
        } else {
            1
        });
        let (questions, asked) = run.next(
            at_once.min(llm.concurrency).min(left - caller.calls),
            &prompter,
        )?;
        if questions.is_empty() {
            context.info("There is nothing left to ask.");
            break;
        }
        let prompts = Vec::from_iter(asked.iter().map(|asked| asked.prompt.clone()));
        let skipped = |place: usize| AnswerRow {
            action: Some(Action::Skip),
            ..questions[place].clone()
        };
        let mut answers = Vec::new();
        let take = |place: usize, outcome: Outcome<Answer>| {
            match outcome {
                Outcome::Refusal => drop(write(skipped(place))?),
                Outcome::Unusable => unusable.push(skipped(place)),
                Outcome::Answer(answer) => {
                    // The model works, so it was their texts that spoilt those replies.
                    unusable
                        .drain(..)
                        .try_for_each(|row| write(row).map(drop))?;
                    tally.add(&answer);
                    let action = (!answer.is_sure).then_some(Action::Unsure);
                    answers.push((
                        place,
                        write(AnswerRow {
                            reply: Some(answer.reply),
                            action,
                            ..questions[place].clone()
                        })?,
                    ));
                }
            }
            Ok(())
        };
        let grace = Grace::new(context)?;
        caller.call(&prompts, |place, reply| asked[place].check(reply), take)?;
        drop(grace);
        // The next questions must not depend on which reply came first.
        answers.sort_by_key(|&(place, _)| place);
        answers
            .into_iter()
            .for_each(|(_, answer)| run.session.record(answer));
        if reported.elapsed() >= REPORT_INTERVAL {
            let rest = format_duration(
                started.elapsed().as_secs_f64() / caller.calls as f64
                    * (left - caller.calls) as f64,
            );
            context.info(format!(
                "Asking: {}/{budget} calls, {rest} left",
                run.paid + caller.calls
            ));
            reported = Instant::now();
        }
    }
    if tally.answers > 0 {
        unusable
            .into_iter()
            .try_for_each(|row| write(row).map(drop))?;
    }
    let outcome = LlmOutcome {
        calls: caller.calls,
        added: tally.answers,
        answers: run.answers + tally.answers,
        at_chance: tally.is_at_chance(),
    };
    report(outcome, llm, &request);
    Ok(outcome)
}

/// The prompts of the next questions, up to the budget. Nothing is sent, and no file is written.
pub fn llm_prompts(
    client: &Client,
    options: AskOptions,
    llm: &LlmOptions,
    budget: usize,
    context: &Context,
) -> Result<Vec<Prompt>> {
    let caller = Caller::new(llm, context)?;
    let (request, corpus) = read(client, options, context)?;
    let mut run = Run::prepare(&request, corpus, llm)?;
    let (corpus, cleaner, left) = (
        run.session.corpus.clone(),
        run.session.cleaner.clone(),
        budget.saturating_sub(run.paid),
    );
    let prompter = run.prompter(llm, &corpus, &cleaner);
    caller.announce(
        llm,
        left,
        usual_tokens(&prompter, request.questions()),
        true,
    );
    Ok(run
        .next(left, &prompter)?
        .1
        .into_iter()
        .map(|asked| asked.prompt)
        .collect())
}

fn read(
    client: &Client,
    mut options: AskOptions,
    context: &Context,
) -> Result<(AskRequest, Corpus)> {
    if options.audit.is_some() {
        return Err(audit_needs_people().into());
    }
    options.questions.get_or_insert(Questions::Auto);
    AskRequest::read(client, options, None, context)
}

fn usual_tokens(prompter: &Prompter, kind: Questions) -> usize {
    let texts = prompter.corpus.sample(TEXTS_MEASURED);
    let question = |(&a, &b)| {
        if kind == Questions::Pairs {
            AnswerRow::pair(a, b, None)
        } else {
            AnswerRow::pick(a)
        }
    };
    let tokens = texts
        .iter()
        .zip(texts.iter().rev())
        .map(|ends| prompter.ask(&question(ends), &[]).prompt.tokens());
    let list = usize::from(kind != Questions::Pairs)
        * (TOKENS_OF_THE_LIST + prompter.tokens_of_examples());
    tokens.sum::<usize>() / texts.len().max(1) + list
}

fn report(outcome: LlmOutcome, llm: &LlmOptions, request: &AskRequest) {
    let (
        LlmOutcome {
            calls,
            added,
            answers,
            ..
        },
        path,
    ) = (outcome, request.options.answers.display());
    request.context.info(format!(
        "Added {added} answers to `{path}`, for {answers} by `{}` in all.",
        llm.name
    ));
    if calls > added {
        request.context.warn(format!(
            "{} calls gave no answer, since the text was refused or the reply was unusable.",
            calls - added
        ));
    }
    if outcome.at_chance {
        request.context.warn(format!("`{}` does no better than chance on these questions. `cctop withdraw` takes its answers out.", llm.name));
    }
}

struct Run {
    session: ActiveSession,
    /// The questions that this model has answered or skipped, and how many of them it answered.
    paid: usize,
    answers: usize,
    /// Those, and the questions that audits hold.
    taken: HashSet<(usize, usize)>,
}

impl Run {
    fn prepare(request: &AskRequest, mut corpus: Corpus, llm: &LlmOptions) -> Result<Self> {
        let (answers, skips) = request.answers_and_skips(&mut corpus)?;
        let is_own = |row: &&AnswerRow| names::same(&row.by, &llm.name);
        let mut taken = HashSet::from_iter(
            answers
                .iter()
                .chain(&skips)
                .filter(is_own)
                .map(AnswerRow::ends),
        );
        let (paid, own) = (taken.len(), answers.iter().filter(is_own).count());
        taken.extend(
            answers
                .iter()
                .filter(|answer| answer.test)
                .map(AnswerRow::ends),
        );
        let mut session = ActiveSession::prepare(request, Arc::new(corpus), answers)?;
        session.asks_about_exemplars = false;
        Ok(Self {
            session,
            paid,
            answers: own,
            taken,
        })
    }

    fn prompter<'a>(
        &self,
        llm: &'a LlmOptions,
        corpus: &'a Corpus,
        cleaner: &'a Cleaner,
    ) -> Prompter<'a> {
        let (request, examples) = (
            &self.session.request,
            self.session
                .answers()
                .iter()
                .filter(|answer| !answer.by_model),
        );
        Prompter {
            llm,
            corpus,
            cleaner,
            examples: examples.cloned().collect(),
            is_closed: request.is_closed,
            seed: request.options.seed,
        }
    }

    fn next(&mut self, count: usize, prompter: &Prompter) -> Result<(Vec<AnswerRow>, Vec<Asked>)> {
        let (mut questions, mut asked) = (Vec::new(), Vec::new());
        while questions.len() < count {
            let chosen = self.session.next(count - questions.len())?;
            if chosen.is_empty() {
                break;
            }
            for question in chosen
                .into_iter()
                .filter(|question| self.taken.insert(question.ends()))
            {
                asked.push(prompter.ask(&question, &self.session.choices(question.a)));
                questions.push(question);
            }
        }
        Ok((questions, asked))
    }
}

/// The choices are shuffled, so a model that guesses picks each rank as often, and cannot favour the likely topics.
#[derive(Default)]
struct Tally {
    answers: usize,
    picks: usize,
    /// By how much the picks' ranks are better than a guess's, and the variance of that for a guess.
    lead: f64,
    variance: f64,
    /// The pairs that were called different, and the same.
    pairs: [usize; 2],
}

impl Tally {
    fn add(&mut self, answer: &Answer) {
        self.answers += 1;
        if let Reply::Same(same) = answer.reply {
            self.pairs[usize::from(same)] += 1;
        } else if let Some((rank, offered @ 2..)) = answer.rank {
            let (share, offered) = ((rank as f64 + 0.5) / offered as f64, offered as f64);
            (self.picks, self.lead) = (self.picks + 1, self.lead + 0.5 - share);
            self.variance += (1.0 - offered.powi(-2)) / 12.0;
        }
    }

    fn is_at_chance(&self) -> bool {
        match self.picks >= ANSWERS_TO_JUDGE {
            true => self.lead < CHANCE_LIMIT * self.variance.sqrt(),
            // Pairs are chosen to go either way.
            false => {
                self.pairs.contains(&0) && self.pairs.iter().sum::<usize>() >= ANSWERS_TO_JUDGE
            }
        }
    }
}
