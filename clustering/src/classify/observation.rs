//! What the regression learns from.

/// That a text has a topic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    pub text: usize,
    pub topic: usize,
    /// Who said so, unless it was inferred from other evidence.
    pub annotator: Option<usize>,
    /// Whether that is a language model.
    pub by_model: bool,
}
