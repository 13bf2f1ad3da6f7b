//! Where the training texts lie. A head tells only which topic is nearest, even for a text that is far from all.

use ndarray::{Array2, ArrayView2, Axis};

use crate::kmeans::quick_kmeans;
use crate::linalg::{cluster_members, group_count, group_sums, map_dots, normalize_rows};
use crate::params::head::{CENTRE_SCALE, MAX_CENTRES, TEXTS_PER_CENTRE};
use crate::params::words::MIN_TEXTS;

pub struct Support {
    /// A text's greatest dot product with these adds to its fit.
    pub centres: Array2<f32>,
    /// What each training text would get, had it had no part in its own centre.
    pub left_out: Vec<f32>,
}

impl Support {
    /// Clusters each topic's unit `vectors`, so that even a rare topic has a centre. Beside those, no centre is made of
    /// only a few texts, which it could tell of or vouch for.
    pub fn fit(vectors: ArrayView2<f32>, topic_of_text: &[usize]) -> Self {
        let size = TEXTS_PER_CENTRE.max(vectors.nrows() / MAX_CENTRES);
        let mut sums = Array2::zeros((0, vectors.ncols()));
        let mut centre_of_text = vec![None; vectors.nrows()];
        let topics = cluster_members(topic_of_text, group_count(topic_of_text));
        for texts in topics.iter().filter(|texts| !texts.is_empty()) {
            let (own, count) = (vectors.select(Axis(0), texts), (texts.len() / size).max(1));
            let cluster_of = quick_kmeans(own.view(), count, 0).of_row;
            let cluster_sums = group_sums(own.view(), &cluster_of, count, |_| 1.0);
            for (members, sum) in cluster_members(&cluster_of, count)
                .iter()
                .zip(cluster_sums.outer_iter())
            {
                if members.len() >= MIN_TEXTS.min(texts.len()) {
                    members
                        .iter()
                        .for_each(|&member| centre_of_text[texts[member]] = Some(sums.nrows()));
                    sums.push_row(sum).expect("one width");
                }
            }
        }
        let mut centres = sums.clone();
        normalize_rows(&mut centres);
        let left_out = map_dots(vectors, centres.view(), |text, cosines| {
            let cosine = |centre: usize| {
                let rest = (centre_of_text[text] == Some(centre))
                    .then(|| &sums.row(centre) - &vectors.row(text));
                let rest = rest.filter(|rest| rest.dot(rest) > 0.1);
                rest.map_or(cosines[centre], |rest| {
                    rest.dot(&vectors.row(text)) / rest.dot(&rest).sqrt()
                })
            };
            CENTRE_SCALE * (0..cosines.len()).map(cosine).fold(-1.0, f32::max)
        });
        Self {
            centres: centres * CENTRE_SCALE,
            left_out,
        }
    }
}
