//! Builds the trainer for a task: its examples, its loss and its number of steps.

use anyhow::{Result, ensure};
use cctop_clustering::constraints::answers::{Answer, answers_of};
use cctop_clustering::constraints::implied::{implied_answers, pairs_of_picks};
use cctop_common::job::supervision::{PseudoLabels, Supervision};
use cctop_common::job::task::{Objective, TrainTask};
use cctop_common::model::HeadKind;

use crate::models::head::Head;
use crate::tasks::context::TaskContext;
use crate::train::{Example, Loss, TrainConfig, Trainer};

const MAX_IMPLIED_ANSWERS: usize = 20_000;

/// Builds the untrained trainer, which is the same on every rank.
pub fn build_trainer(context: &TaskContext, task: &TrainTask) -> Result<Trainer> {
    let TrainTask {
        encoder, schedule, ..
    } = task;
    let (weights, tokenizer) = context.weights_and_tokenizer(encoder)?;
    let supervision: Supervision = context.get_json(task.supervision)?;
    let (mut examples, loss) = examples_and_loss(context, task, &supervision)?;
    ensure!(!examples.is_empty(), "there is nothing to train on");
    let steps = schedule.steps(examples.len());
    if task.objective == Objective::Contrastive {
        // Where the schedule would repeat answers, it gets what follows from them instead.
        let room = (steps as usize)
            .saturating_mul(schedule.batch.min(examples.len()))
            .min(MAX_IMPLIED_ANSWERS);
        let implied = implied_answers(
            &pairs(&supervision, task.seed),
            room.saturating_sub(examples.len().next_multiple_of(schedule.batch)),
            task.seed,
        );
        examples.extend(implied.into_iter().map(example));
    }
    let config = TrainConfig {
        tokens: context.tokens(&tokenizer, &task.shards)?,
        examples,
        // The paper's batches are plain draws.
        chains_examples: task.objective == Objective::Contrastive,
        projections: context.projections(encoder)?,
        loss,
        schedule: schedule.clone(),
        steps,
        seed: task.seed,
        token_budget: schedule.token_budget.unwrap_or(
            context
                .hardware
                .token_budget(&encoder.architecture, task.precision),
        ),
    };
    let policy = context.hardware.precision_policy(task.precision);
    Ok(Trainer::new(encoder, weights, config, policy))
}

/// The answered pairs, and those that the picks imply.
fn pairs(supervision: &Supervision, seed: u64) -> Vec<Answer> {
    [
        answers_of(supervision),
        pairs_of_picks(&supervision.picks, seed),
    ]
    .concat()
}

fn example(Answer { a, b, same, .. }: Answer) -> Example {
    Example::Pair { a, b, same }
}

fn examples_and_loss(
    context: &TaskContext,
    task: &TrainTask,
    supervision: &Supervision,
) -> Result<(Vec<Example>, Loss)> {
    let width = task.encoder.width();
    let pairs = || {
        pairs(supervision, task.seed)
            .into_iter()
            .map(example)
            .collect()
    };
    Ok(match task.objective {
        Objective::Contrastive => (pairs(), Loss::Contrastive),
        Objective::Paper {
            loss,
            outputs,
            head,
        } => {
            let head = match head {
                Some(head) => context.head(head, HeadKind::Perceptron, &task.encoder)?,
                None => Head::perceptron(width, outputs, task.seed),
            };
            (pairs(), Loss::Paper(head, loss))
        }
        Objective::Supervised => {
            let labelled = supervision
                .labels
                .iter()
                .enumerate()
                .filter_map(|(text, &label)| {
                    Some(Example::Text {
                        text,
                        class: label?,
                        weight: 1.0,
                    })
                });
            let classes = supervision.label_names.len();
            let head = Head::perceptron(width, classes, task.seed);
            (labelled.collect(), Loss::Classes(head))
        }
        Objective::SelfTraining {
            pseudo_labels,
            head,
        } => {
            let pseudo_labels: PseudoLabels = context.get_json(pseudo_labels)?;
            let texts = pseudo_labels
                .topic_of_text
                .iter()
                .zip(&pseudo_labels.weights)
                .enumerate();
            let confident =
                texts
                    .filter(|(_, (_, weight))| **weight > 0.0)
                    .map(|(text, (&class, &weight))| Example::Text {
                        text,
                        class,
                        weight,
                    });
            let head = context.head(head, HeadKind::Prototypes, &task.encoder)?;
            (confident.collect(), Loss::Classes(head))
        }
    })
}
