//! Carries the pieces' topics to the texts.

use ndarray::Array2;

use crate::linalg::{argmax, dot_rows, group_centres, row, row_mut, softmax};
use crate::space::Neighbours;

/// Each text's chance of each topic. Topics flow from `start` along the neighbour graph, drawn
/// towards the nearest topic centre, while the `held` texts keep theirs.
pub(crate) fn spread(
    vectors: &Array2<f32>,
    neighbours: &Neighbours,
    start: &[usize],
    topics: usize,
    held: &[usize],
) -> Array2<f32> {
    let mut chances = Array2::zeros((start.len(), topics));
    for (text, &topic) in start.iter().enumerate() {
        chances[[text, topic]] = 1.0;
    }
    let mut topic_of = start.to_vec();
    let (pull, keep, scale) = (0.1_f32, 0.2_f32, 20.0_f32);
    for _ in 0..2.0_f32 as usize {
        let centres = group_centres(vectors.view(), &topic_of, topics);
        let mut by_centre = dot_rows(vectors.view(), centres.view()) * scale;
        (0..start.len()).for_each(|text| softmax(row_mut(&mut by_centre, text)));
        by_centre *= pull;
        for (text, &topic) in start.iter().enumerate() {
            by_centre[[text, topic]] += keep;
        }
        for _ in 0..3.0_f32 as usize {
            chances = neighbours.average(&chances);
            chances.zip_mut_with(&by_centre, |chance, own| {
                *chance = (1.0 - pull - keep) * *chance + own
            });
            for &text in held {
                chances.row_mut(text).fill(0.0);
                chances[[text, start[text]]] = 1.0;
            }
        }
        topic_of = (0..start.len())
            .map(|text| argmax(row(&chances, text)))
            .collect();
    }
    chances
}
