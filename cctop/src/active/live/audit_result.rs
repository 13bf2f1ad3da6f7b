//! What an audit on the page has shown.

use std::collections::HashMap;

use cctop_common::model::Model;
use cctop_tables::pairs::AnswerRow;

use crate::active::audit::Audit;
use crate::data::audit_scope::{AuditScope, describe_precision};
use crate::data::pick_accuracy::PickAccuracy;

pub struct AuditScorer {
    /// The model's topic for each text that picks are drawn among, once it has placed them.
    pub topics: HashMap<usize, u32>,
    scope: AuditScope,
    model: Model,
    by_picks: bool,
}

impl AuditScorer {
    pub fn new(audit: &Audit) -> Self {
        Self {
            topics: HashMap::new(),
            scope: audit.scope.clone(),
            model: audit.model.clone(),
            by_picks: audit.by_picks,
        }
    }

    pub fn counts(&self, answer: &AnswerRow) -> bool {
        self.scope.drew(answer) && answer.is_pick() == self.by_picks
    }

    /// The result in words, if it is known.
    pub fn result(&self, mut answers: Vec<AnswerRow>) -> Option<String> {
        if !self.by_picks {
            return Some(describe_precision(self.scope.precision(&answers)));
        }
        answers.retain(|answer| self.counts(answer));
        Some(PickAccuracy::measure(&self.model, &answers, &self.topics)?.describe())
    }
}
