//! What a text's words add to the logits of a head of prototypes.

use cctop_common::word_counts::{WordCount, WordCounts};
use ndarray::{Array1, Array2, Axis};

use crate::classify::prototypes::add_word_logits;
use crate::words::Vocabulary;

#[derive(Clone, Debug, PartialEq)]
pub struct WordHead {
    pub vocabulary: Vocabulary,
    /// Words × columns.
    pub weights: Array2<f32>,
    /// The column that each row of the head takes. An exemplar prototype shares that of the row that it overrules.
    pub column_of_row: Vec<usize>,
}

impl WordHead {
    /// What a text with these `counts` adds to each row's logit.
    pub fn logits(&self, counts: &[WordCount]) -> Array1<f32> {
        let mut columns = vec![0.0; self.weights.ncols()];
        add_word_logits(&self.vocabulary.vector(counts), &self.weights, &mut columns);
        self.column_of_row
            .iter()
            .map(|&column| columns[column])
            .collect()
    }

    /// Drops the words that too few of these texts have, since forgotten texts may be all that held them in.
    pub fn keep_words_of(&mut self, counts: &WordCounts) {
        let (common, own) = (Vocabulary::fit(counts).ids, &self.vocabulary);
        let kept = Vec::from_iter(
            (0..own.ids.len()).filter(|&word| common.binary_search(&own.ids[word]).is_ok()),
        );
        let (ids, idf) = kept
            .iter()
            .map(|&word| (own.ids[word], own.idf[word]))
            .unzip();
        self.vocabulary = Vocabulary { ids, idf };
        self.weights = self.weights.select(Axis(0), &kept);
    }
}
