//! Extra rows for a head of prototypes, each of which wins one corrected text and little else.

use crate::params::head::{EXEMPLAR_ANGLE_SHARE, EXEMPLAR_MARGIN, EXEMPLAR_PASSES, SAFE_MARGIN};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use crate::linalg::{inverse, normalize, scatter};

/// Adds rows to the unit `prototypes` until each corrected one of the unit `texts` has its topic.
///
/// `leans` holds what each correction's words add to each cosine. A new row takes the words of the row that it
/// overrules. Returns that row for each new one.
pub fn add_exemplar_prototypes(
    prototypes: &mut Array2<f32>,
    topic_of_row: &mut Vec<u32>,
    texts: ArrayView2<f32>,
    corrections: &[(usize, u32)],
    mut leans: Array2<f32>,
) -> Vec<usize> {
    let (idle, mut overruled) = (idle_direction(texts), Vec::new());
    for _ in 0..EXEMPLAR_PASSES {
        let before = topic_of_row.len();
        for (correction, &(text, topic)) in corrections.iter().enumerate() {
            let text = texts.row(text);
            let cosines = prototypes.dot(&text);
            let scores = &cosines + &leans.row(correction);
            let best = |own: bool| {
                (0..scores.len())
                    .filter(|&row| (topic_of_row[row] == topic) == own)
                    .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
            };
            let Some(rival) = best(false) else { continue };
            let lead = best(true).map_or(-2.0, |own| scores[own] - scores[rival]);
            if lead <= SAFE_MARGIN.min(0.25 * (1.0 - cosines[rival])) {
                let row = beyond(text, prototypes.row(rival), idle.clone());
                prototypes.push_row(row.view()).expect("one width");
                let lean = leans.column(rival).to_owned();
                leans.push_column(lean.view()).expect("one height");
                topic_of_row.push(topic);
                overruled.push(rival);
            }
        }
        if topic_of_row.len() == before {
            break;
        }
    }
    overruled
}

/// The direction that the texts use least, by inverse iteration.
fn idle_direction(texts: ArrayView2<f32>) -> Array1<f32> {
    let mut moments = scatter(texts) / texts.nrows() as f32;
    let ridge = 0.01 / texts.ncols() as f32;
    moments.diag_mut().mapv_inplace(|moment| moment + ridge);
    let precision = inverse(moments.view());
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut idle = Array1::from_shape_simple_fn(texts.ncols(), || rng.random_range(-1.0..1.0f32));
    for _ in 0..8 {
        idle = precision.dot(&idle);
        normalize(idle.view_mut());
    }
    idle
}

/// A row on the far side of `text` from `rival`, so that the rival keeps the texts between them.
fn beyond(text: ArrayView1<f32>, rival: ArrayView1<f32>, mut idle: Array1<f32>) -> Array1<f32> {
    let cosine = text.dot(&rival).clamp(-1.0, 1.0);
    let angle = cosine.acos();
    let needed = (cosine + EXEMPLAR_MARGIN).min((EXEMPLAR_ANGLE_SHARE * angle).cos());
    let mut away = &text - &(&rival * cosine);
    normalize(away.view_mut());
    // Past a right angle it would point at other topics. The `idle` direction takes up the slack.
    let turn = (angle + needed.acos()).min(std::f32::consts::FRAC_PI_2);
    for axis in [rival, away.view()] {
        let overlap = idle.dot(&axis);
        idle.scaled_add(-overlap, &axis);
    }
    normalize(idle.view_mut());
    let share = (needed / (turn - angle).cos()).clamp(0.0, 1.0);
    (&rival * turn.cos() + away * turn.sin()) * share + idle * (1.0 - share * share).sqrt()
}
