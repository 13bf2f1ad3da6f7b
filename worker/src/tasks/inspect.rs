//! Gives a client the head's logits for a shard of texts.

use anyhow::Result;
use cctop_common::arrays;
use cctop_common::job::output::InspectOutput;
use cctop_common::job::task::InspectTask;

use super::context::TaskContext;
use crate::batch::Tokenizer;

pub fn run(context: &TaskContext, task: &InspectTask) -> Result<InspectOutput> {
    let head = context.head(task.head, task.head_kind, &task.encoder)?;
    let input = context.head_input(&task.encoder, &[task.vectors], task.words.as_slice())?;
    let logits = Vec::from_iter(head.scored(&input, 0, usize::MAX).logits);
    let cuts = |shard| {
        let tokenizer = Tokenizer::new(
            &context.get(task.encoder.tokenizer)?,
            &task.encoder,
            usize::MAX,
        )?;
        let cuts: Result<Vec<_>> = context
            .texts(shard)?
            .iter()
            .map(|text| tokenizer.cut(text))
            .collect();
        context.put_json(&cuts?)
    };
    Ok(InspectOutput {
        vectors: task.vectors,
        logits: context.put(arrays::to_bytes(&logits))?,
        cuts: task.shard.map(cuts).transpose()?,
    })
}
