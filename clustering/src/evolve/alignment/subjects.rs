//! A new name on texts inside old topics. Those texts are tied to their old topics, so inference alone gives the
//! name little more than its own texts.

use ndarray::ArrayView2;

use crate::constraints::answers::Constraints;
use crate::infer::previous::PreviousModel;
use crate::params::repair::MIN_EXAMPLES_OF_A_SOURCE;
use crate::repair::of_subject;

/// The further rows that go to the topic of a new `label`. `before` and `now` are each row's old and next topic.
pub fn followers(
    vectors: ArrayView2<f32>,
    constraints: &Constraints,
    label: usize,
    previous: &PreviousModel,
    [before, now]: [&[usize]; 2],
) -> Vec<usize> {
    let familiar = || (0..before.len()).filter(|&row| !previous.novel[row]);
    let examples = Vec::from_iter(familiar().filter(|&row| constraints.label(row) == Some(label)));
    let mut counts = std::collections::HashMap::new();
    examples
        .iter()
        .for_each(|&row| *counts.entry(before[row]).or_insert(0) += 1);
    counts.retain(|_, count| *count >= MIN_EXAMPLES_OF_A_SOURCE);
    let candidates = familiar()
        .filter(|&row| constraints.label(row).is_none() && counts.contains_key(&before[row]));
    let mut rows = of_subject(vectors, &examples, candidates.collect());
    let found = rows
        .iter()
        .filter(|&&row| now[row] == now[examples[0]])
        .count();
    let is_needed = 4 * found < 3 * rows.len();
    rows.retain(|&row| is_needed && now[row] == before[row]);
    rows
}
