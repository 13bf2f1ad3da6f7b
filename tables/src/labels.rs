//! What a cell of labels says: its labels, or that its text has none.

use cctop_common::Context;
use cctop_common::error::excerpt;
use cctop_common::names::{Names, normalize_label, without_zero_fraction};

/// What programs and people write for "no label", in plain form.
const PLACEHOLDERS: &[&str] = &[
    "-1",
    "-100",
    "n/a",
    "n.a",
    "na",
    "<na>",
    "nan",
    "none",
    "null",
    "nil",
    "undefined",
    "\\n",
    "#n/a",
    "#nv",
    "#ref!",
    "#value!",
    "#name?",
    "blank",
    "empty",
    "not set",
    "no label",
    "unlabelled",
    "unlabeled",
    "uncategorised",
    "uncategorized",
    "unclassified",
    "unassigned",
    "untagged",
    "unknown",
    "tbd",
    "todo",
];

/// Reads the cells of one column, and counts those that it finds no label in.
pub struct Labels {
    /// In place of the usual placeholders, unless it is empty.
    unlabelled: Vec<String>,
    separator: Option<char>,
    placeholders: Tally,
    lists: Tally,
}

#[derive(Default)]
struct Tally {
    count: u64,
    example: String,
}

impl Labels {
    pub fn new(unlabelled: &[String], separator: Option<char>) -> Self {
        Self {
            separator,
            unlabelled: unlabelled
                .iter()
                .map(|label| normalize_label(label))
                .collect(),
            placeholders: Tally::default(),
            lists: Tally::default(),
        }
    }

    /// The distinct labels in a cell. Without a separator there is one at most.
    pub fn read(&mut self, cell: &str) -> Vec<String> {
        let (cell, mut labels) = (cell.trim(), Names::default());
        let items = list(cell).unwrap_or_else(|| {
            cell.split(|c| Some(c) == self.separator)
                .map(String::from)
                .collect()
        });
        for item in items
            .iter()
            .map(|item| item.trim())
            .filter(|item| !self.is_placeholder(item))
        {
            labels.number(without_zero_fraction(item));
        }
        if labels.names.is_empty() && !cell.is_empty() {
            self.placeholders.add(cell);
        } else if labels.names.len() > 1 && self.separator.is_none() {
            self.lists.add(cell);
            return Vec::new();
        }
        labels.names
    }

    fn is_placeholder(&self, label: &str) -> bool {
        let label = normalize_label(label);
        if !self.unlabelled.is_empty() {
            return label.is_empty() || self.unlabelled.contains(&label);
        }
        // As in `(blank)`, `--None--` and `???`.
        let bare = label.trim_matches(['(', ')', '[', ']', '-', '_', '?', '.', '"', '\'', ' ']);
        bare.is_empty() || PLACEHOLDERS.contains(&bare) || PLACEHOLDERS.contains(&label.as_str())
    }

    pub fn announce(&self, context: &Context) {
        let Self {
            placeholders,
            lists,
            ..
        } = self;
        if placeholders.count > 0 {
            context.warn_once(format!(
                "{} rows count as unlabelled, since their label is a placeholder such as `{}`. If that is a real label, name the placeholders with --unlabelled, or pass --unlabelled '' for none.",
                placeholders.count, placeholders.example
            ));
        }
        if lists.count > 0 {
            context.warn_once(format!(
                "{} rows count as unlabelled, since they list several labels, as in `{}`. To keep them all, pass --label-separator.",
                lists.count, lists.example
            ));
        }
    }
}

impl Tally {
    fn add(&mut self, cell: &str) {
        if self.count == 0 {
            self.example = excerpt(cell, 60);
        }
        self.count += 1;
    }
}

/// The items of a list as JSON, Python, NumPy or PostgreSQL spells it.
fn list(cell: &str) -> Option<Vec<String>> {
    if let Ok(items) = serde_json::from_str::<Vec<String>>(cell) {
        return Some(items);
    }
    let within = |open, close| cell.strip_prefix(open)?.strip_suffix(close);
    let mut rest = within('[', ']').or_else(|| within('{', '}'))?;
    let mut items = Vec::new();
    loop {
        rest = rest.trim_start_matches([',', ' ', '\n']);
        let (item, after) = match rest.chars().next() {
            None => return Some(items),
            Some(quote @ ('\'' | '"')) => rest[1..].split_once(quote)?,
            Some(_) => Some(rest.split_once(',').unwrap_or((rest, "")))
                .filter(|(item, _)| !item.contains(['[', ']', '{', '}', ':']))?,
        };
        items.push(item.into());
        rest = after;
    }
}

#[test]
fn a_cell_gives_one_label_or_none() {
    let mut labels = Labels::new(&[], None);
    let billing = [
        "Billing",
        "[\"Billing\"]",
        "['Billing']",
        "{Billing}",
        "['Billing' 'billing']",
        "[\"Billing\", null]",
    ];
    for cell in billing {
        assert_eq!(labels.read(cell), ["Billing"], "{cell}");
    }
    for cell in ["1", "0", "C#", "[Bug] in [app]", "Other", "a, b", "-2"] {
        assert_eq!(labels.read(cell), [cell]);
    }
    assert_eq!(labels.read("3.0"), ["3"]);
    let none = [
        "-1", "-1.0", "N/A", "n.a.", "NaN", "(blank)", "--None--", "?", "—", "[]", "{}", "[-1]",
        "[\"\"]",
    ];
    for cell in none.into_iter().chain([" ", "['a', 'b']"]) {
        assert_eq!(labels.read(cell), [""; 0], "{cell}");
    }
    assert_eq!(
        (labels.placeholders.count, labels.lists.count),
        (none.len() as u64, 1)
    );

    let mut labels = Labels::new(&["Misc".into()], None);
    assert_eq!(
        ["-1", "misc"].map(|cell| labels.read(cell)),
        [vec!["-1"], vec![]]
    );
    let mut labels = Labels::new(&[], Some(';'));
    for cell in ["a; b;A;", "a;N/A;b", "['a', 'b']"] {
        assert_eq!(labels.read(cell), ["a", "b"], "{cell}");
    }
}
