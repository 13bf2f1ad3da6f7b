//! What is known of each text before anybody has answered.

use std::sync::LazyLock;

use ndarray::{Array2, ArrayView2};

use crate::words::WordVectors;

/// The encoder's view of each text's start, and the words of the whole text.
#[derive(Clone, Copy)]
pub struct Features<'a> {
    /// Unit rows, in an arbitrary order.
    pub vectors: ArrayView2<'a, f32>,
    pub words: &'a WordVectors,
}

impl<'a> From<ArrayView2<'a, f32>> for Features<'a> {
    fn from(vectors: ArrayView2<'a, f32>) -> Self {
        static NO_WORDS: LazyLock<WordVectors> = LazyLock::new(WordVectors::default);
        Self {
            vectors,
            words: &NO_WORDS,
        }
    }
}

/// [`Features`] that own their data.
#[derive(Clone, Debug, Default)]
pub struct OwnedFeatures {
    pub vectors: Array2<f32>,
    pub words: WordVectors,
}

impl OwnedFeatures {
    pub fn view(&self) -> Features<'_> {
        Features {
            vectors: self.vectors.view(),
            words: &self.words,
        }
    }
}
