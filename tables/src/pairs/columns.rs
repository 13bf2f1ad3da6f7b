//! The columns in which answers are written.

use super::{Action, AnswerRow, Draw};
use crate::table::{Cell, Column};
use crate::texts::Text;
use cctop_common::names;

/// A choice of columns. Those that only picks need come last, so that a file of pairs can gain them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Pairs, where nobody is named.
    Bare,
    /// Pairs that a program answered.
    Signed,
    /// The pairs of an audit.
    Audit,
    /// A file that people answer into.
    Log,
    /// A file that a language model answers into.
    ModelLog,
    /// Questions of both kinds to fill in.
    Form,
    /// A model's own copy.
    Stored,
}

impl Layout {
    fn names(self) -> Vec<&'static str> {
        let more: &[&str] = match self {
            Self::Bare => &[],
            Self::Signed => &["by", "at", "split"],
            Self::Audit => &["by", "at", "split", "action", "audit"],
            Self::Log => &["by", "at", "split", "action", "audit", "topic", "drawn"],
            Self::ModelLog => &[
                "by", "at", "split", "action", "audit", "topic", "drawn", "by_kind",
            ],
            Self::Form => &["topic", "drawn"],
            Self::Stored => &["by", "at", "split", "topic", "drawn", "by_kind"],
        };
        [&["id_a", "id_b", "text_a", "text_b", "same"], more].concat()
    }

    pub fn columns(self) -> Vec<Column> {
        self.names()
            .into_iter()
            .map(|name| Column::Text(name.into()))
            .collect()
    }

    /// Gives `write` the row's cells.
    pub fn with_cells<T>(
        self,
        row: &AnswerRow,
        texts: &[Text],
        write: impl FnOnce(&[Cell]) -> T,
    ) -> T {
        let (a, b) = (
            &texts[row.a],
            Some(&texts[row.b]).filter(|_| !row.is_pick()),
        );
        let draw = row.draw.as_deref().map(Draw::word);
        let topics = names::join(row.topics());
        let cell = |name| match name {
            "id_a" => Some(&*a.id),
            "id_b" => b.map(|b| &*b.id),
            "text_a" => Some(&*a.text),
            "text_b" => b.map(|b| &*b.text),
            "same" => row.same().map(|same| if same { "yes" } else { "no" }),
            "by" => Some(&*row.by),
            "by_kind" => row.by_model.then_some("llm"),
            "at" => Some(&*row.at),
            "split" => row.test.then_some("test"),
            "action" => row.action.map(Action::name),
            "audit" => draw.as_deref(),
            "topic" => Some(&*topics),
            "drawn" if row.is_chosen => Some("chosen"),
            "drawn" => draw.as_ref().map(|_| "random"),
            _ => unreachable!("every column is listed"),
        };
        let cells = self.names().into_iter().map(cell);
        let cells = cells.map(|cell| {
            cell.filter(|cell| !cell.is_empty())
                .map_or(Cell::Blank, Cell::Text)
        });
        write(&Vec::from_iter(cells))
    }
}
