//! A text as the page shows it.

use cctop_common::cleaning::{Cleaner, Reason};
use cctop_tables::texts::Text;
use serde::Serialize;

/// Far more than anyone reads to answer, and little enough to lay out at once.
const SHOWN_CHARACTERS: usize = 10_000;

#[derive(Serialize)]
pub struct Shown {
    id: String,
    text: String,
    cut: bool,
    /// The start and the end of each part that the encoder does not read, in UTF-16 units as JavaScript counts.
    dropped: Vec<(usize, usize, Reason)>,
}

impl Shown {
    pub fn new(Text { id, text, .. }: &Text, cleaner: &Cleaner) -> Self {
        let start: String = text.chars().take(SHOWN_CHARACTERS).collect();
        let (mut bytes, mut units) = (0, 0);
        let mut advance = |to: usize| {
            let to = to.min(start.len());
            units += start[std::mem::replace(&mut bytes, to)..to]
                .encode_utf16()
                .count();
            units
        };
        let parts = cleaner
            .dropped(text)
            .into_iter()
            .take_while(|part| part.bytes.start < start.len());
        Self {
            dropped: parts
                .map(|part| {
                    (
                        advance(part.bytes.start),
                        advance(part.bytes.end),
                        part.reason,
                    )
                })
                .collect(),
            id: id.clone(),
            cut: start.len() < text.len(),
            text: start,
        }
    }
}
