//! The linear head of a frozen model, and the prototypes that hold corrections.

/// A topic's logit is this times the cosine to its prototype. It is the inverse temperature usual for sentence
/// vectors.
pub const SCALE: f32 = 20.0;
/// The steps of SGD that fit the prototypes. They start from the centroids, so few are needed.
pub const STEPS: usize = 300;
/// The texts in each step.
pub const BATCH: usize = 256;
/// The learning rate. It is large because the prototypes are unit vectors and the loss is a mean.
pub const LEARNING_RATE: f32 = 1.0;
/// Divides the logits in training. More asks for wider margins, so that more texts shape each prototype.
pub const TEMPERATURE: f32 = 1.6;
/// The usual momentum of SGD.
pub const MOMENTUM: f32 = 0.9;
/// Beyond this many texts, each topic is trained on an even share of them. It bounds time and memory.
pub const MAX_EXAMPLES: usize = 60_000;
/// The shrinkage of the head's whitening. More whitens less, and fits the training texts less closely.
pub const SHRINKAGE: f32 = 1.5;
/// From 0, where all texts weigh the same, to 1, where all topics do. It keeps rare topics from being crowded out.
pub const BALANCE: f32 = 0.6;
/// The words' learning rate beside the prototypes', where they have their usual weight.
pub const WORD_RATE: f32 = 25.0;
/// The texts for each centre of the training texts. Fewer fit the texts more closely, and could tell of them.
pub const TEXTS_PER_CENTRE: usize = 20;
/// The most centres. It bounds the time to find them, and the head's size.
pub const MAX_CENTRES: usize = 256;
/// What the cosine to the nearest centre adds to every logit. More lets it decide alone what is unknown.
pub const CENTRE_SCALE: f32 = 40.0;
/// The cosine by which an exemplar prototype wins its text. A larger margin takes more of the text's neighbours.
pub const EXEMPLAR_MARGIN: f32 = 0.1;
/// Where that margin does not fit, its angle to the text is this share of the rival prototype's.
pub const EXEMPLAR_ANGLE_SHARE: f32 = 0.7;
/// A text that wins by less than this cosine could lose by rounding.
pub const SAFE_MARGIN: f32 = 0.005;
/// The passes over the corrections, since a new prototype can take a text that was right before.
pub const EXEMPLAR_PASSES: usize = 4;
