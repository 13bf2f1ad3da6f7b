//! The space in which texts are compared, and each text's neighbours in it.

use crate::params::graph::{HOPS, NEIGHBOURS};
use crate::params::words::MAX_POSTINGS;
use crate::words::{WordIndex, WordVectors};
use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::linalg::{
    cluster_members, dot_rows, greatest, group_count, group_sums, map_dots, normalize_rows,
    scatter, whitener,
};

/// An affine map that shrinks the directions in which texts of one topic differ.
pub(crate) struct Whitening {
    /// Out × in.
    pub weight: Array2<f32>,
    pub bias: Array1<f32>,
}

impl Whitening {
    /// Whitens by the spread within the groups, and keeps the `width` widest directions that remain.
    /// `shrink` is added to each variance, in units of their mean: the more, the less whitening.
    pub fn fit(vectors: ArrayView2<f32>, group_of: &[usize], shrink: f32, width: usize) -> Self {
        let count = group_count(group_of);
        let mean = vectors.mean_axis(Axis(0)).expect("at least one text");
        let centred = &vectors - &mean;
        let mut scaled_means = group_sums(centred.view(), group_of, count, |_| 1.0);
        for (mut sum, members) in scaled_means
            .outer_iter_mut()
            .zip(cluster_members(group_of, count))
        {
            sum /= (members.len().max(1) as f32).sqrt();
        }
        let total = scatter(centred.view());
        let mut within = &total - &scatter(scaled_means.view());
        let mean_variance = |matrix: &Array2<f32>| matrix.diag().mean().unwrap_or(0.0);
        // Tight topics leave almost no spread, and whitening it would only amplify noise.
        let spread = mean_variance(&within)
            .max(0.2 * mean_variance(&total))
            .max(1e-9);
        within /= spread;
        within.diag_mut().mapv_inplace(|variance| variance + shrink);
        let mut weight = whitener(within.view());
        if width < weight.nrows() {
            weight = widest_directions(weight.dot(&total).dot(&weight.t()), width).dot(&weight);
        }
        let bias = -weight.dot(&mean);
        Self { weight, bias }
    }

    /// Unit vectors in the new space.
    pub fn view(&self, vectors: ArrayView2<f32>) -> Array2<f32> {
        let mut seen = dot_rows(vectors, self.weight.view()) + &self.bias;
        normalize_rows(&mut seen);
        seen
    }
}

/// Orthonormal rows that nearly span the `count` leading eigenvectors, by subspace iteration.
fn widest_directions(mut covariance: Array2<f32>, count: usize) -> Array2<f32> {
    let size = covariance.nrows();
    // The floor keeps the rows independent when the data has fewer directions than `count`.
    covariance /= covariance.diag().sum().max(1e-9);
    covariance
        .diag_mut()
        .mapv_inplace(|variance| variance + 1.0 / size as f32);
    let mut basis = Array2::from_shape_fn((count, size), |(i, j)| f32::from(j % count == i));
    for _ in 0..12 {
        basis = basis.dot(&covariance);
        normalize_rows(&mut basis);
        basis = whitener(basis.dot(&basis.t()).view()).dot(&basis);
    }
    basis
}

/// Each text's nearest others.
pub(crate) struct Neighbours(pub Vec<Vec<usize>>);

impl Neighbours {
    /// Nearness is the cosine of the vectors, plus `word_weight` times that of the words.
    pub fn find(vectors: ArrayView2<f32>, words: &WordVectors, word_weight: f32) -> Self {
        // In a small corpus, a full neighbourhood would reach across topics.
        Self::up_to(vectors.nrows() / 30, vectors, words, word_weight)
    }

    /// By the vectors alone, and `most` for each text if that is fewer than usual.
    pub fn nearest(vectors: ArrayView2<f32>, most: usize) -> Self {
        Self::up_to(most, vectors, &WordVectors::default(), 0.0)
    }

    fn up_to(most: usize, vectors: ArrayView2<f32>, words: &WordVectors, word_weight: f32) -> Self {
        let count = NEIGHBOURS.min(most);
        let index = WordIndex::new(
            words,
            0..vectors.nrows(),
            if word_weight > 0.0 { MAX_POSTINGS } else { 0 },
        );
        let lists = map_dots(vectors, vectors, |text, cosines| {
            let mut nearness = cosines.to_vec();
            index.add_cosines(words.row(text), word_weight, &mut nearness);
            let mut near = greatest(&nearness, count + 1);
            near.retain(|&other| other != text);
            near
        });
        Self(lists)
    }

    /// Each row averaged with its neighbours' rows.
    pub fn average(&self, rows: &Array2<f32>) -> Array2<f32> {
        let mut means = rows.clone();
        for (mut mean, near) in means.outer_iter_mut().zip(&self.0) {
            near.iter().for_each(|&other| mean += &rows.row(other));
            mean *= 1.0 / (1 + near.len()) as f32;
        }
        means
    }

    /// Unit vectors drawn towards their neighbourhoods, so that clusters follow the data's folds.
    pub fn smooth(&self, vectors: &Array2<f32>) -> Array2<f32> {
        let mut smooth = vectors.clone();
        for _ in 0..HOPS {
            smooth = self.average(&smooth);
            normalize_rows(&mut smooth);
        }
        smooth
    }
}
