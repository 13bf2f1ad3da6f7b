//! Which columns of a table hold the texts, ids, labels and dates. A model remembers them.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The columns of a table of texts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Columns {
    /// The columns of texts, which are joined. The default is `text`.
    pub text: Vec<String>,
    /// The column of ids. The default is `id`, or else each row's number from 0.
    pub id: Option<String>,
    /// The column of labels, in which a blank cell is unlabelled.
    pub label: Option<String>,
    /// What separates the labels in a cell, if a text may have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_separator: Option<char>,
    /// The labels that mean "no label". The default is `-1`, `N/A`, `null`, `unknown` and the like.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unlabelled: Vec<String>,
    /// The column of dates, by which a report counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    /// How dates are written, if they do not show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_format: Option<DateFormat>,
}

/// Which of three numbers comes first, where they do not show it themselves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    DayFirst,
    MonthFirst,
    YearFirst,
}

/// How a column's dates are written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum DateFormat {
    Order(Order),
    /// A pattern as `strptime` takes it.
    Pattern(String),
}

impl FromStr for DateFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('%') {
            return Ok(Self::Pattern(text.into()));
        }
        let mut letters = Vec::from_iter(text.to_lowercase().chars().filter(|c| c.is_alphabetic()));
        letters.dedup();
        // The second of each is what is left of a spreadsheet's format, such as DD/MM/YYYY.
        Ok(Self::Order(match String::from_iter(letters).as_str() {
            "dayfirst" | "dmy" => Order::DayFirst,
            "monthfirst" | "mdy" => Order::MonthFirst,
            "yearfirst" | "ymd" => Order::YearFirst,
            _ => Err("expected day-first, month-first, year-first, or a pattern such as %d.%m.%Y")?,
        }))
    }
}
