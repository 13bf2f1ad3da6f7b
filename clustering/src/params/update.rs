//! How an update weighs the previous model against new answers, and what it holds out and records.

/// The log-odds that link a micro-cluster of known texts to its previous topic. They are less than one answer
/// is worth.
pub const KNOWN_JOINS: f32 = 2.5;
/// The log-odds that part it from each other previous topic.
pub const KNOWN_PARTS: f32 = 1.0;
/// The log-odds that part a micro-cluster of novel texts from each previous topic.
pub const NOVEL_PARTS: f32 = 1.5;
/// A micro-cluster has a previous topic if it holds this share of the known texts that its size leads one to
/// expect.
pub const ENOUGH_KNOWN: f32 = 0.5;
/// Without a label, fewer texts make no new topic.
pub const MIN_TOPIC_TEXTS: usize = 3;
/// By how many the new "different" answers must lead for known texts to leave as a topic, so that one wrong
/// answer splits nothing.
pub const SPLIT_LEAD: i32 = 2;
/// A cluster is made of known texts if it has this share of those that its size leads one to expect.
pub const KNOWN_SHARE: f32 = 0.4;
/// A new label on this share of an old topic's texts is another word for that topic.
pub const SYNONYM_SHARE: f32 = 0.33;
/// An unsupervised model's topics give way once there are this many answers for each of them.
pub const OUTWEIGHING_ANSWERS: usize = 2;
/// The new answers that it takes to overrule old ones, so that no single wrong answer does.
pub const MIN_OBJECTIONS: usize = 3;
/// The share of the new answers inside a topic that must object too. It is low, because a topic of two halves
/// still gets many a "same".
pub const SHARE_INSIDE: f32 = 0.25;
/// The share of those between two topics that must object.
pub const SHARE_BETWEEN: f32 = 0.6;
/// One in this many of a topic's unannotated texts is held out of training, to measure churn on.
pub const HOLD_OUT_ONE_IN: usize = 15;
/// The most texts that are held out. More would sharpen the churn, and leave less to train on.
pub const MAX_HELD_OUT: usize = 500;
/// The largest flows of texts between topics that a model records. It bounds `topics.json`.
pub const MAX_FLOWS: usize = 100;
