//! Keeps text from becoming a formula when a spreadsheet opens a delimited file.
//!
//! Such a cell gets an apostrophe in front, and reading takes one off again.

use std::borrow::Cow;

fn is_risky(cell: &str) -> bool {
    let bare = cell.trim_start_matches(['\'', ' ']);
    let is_number = bare.parse::<f64>().is_ok_and(f64::is_finite) && !bare.starts_with('+');
    bare.starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '＝', '＋', '－', '＠']) && !is_number
}

pub fn guard(cell: &str) -> Cow<'_, str> {
    if is_risky(cell) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

pub fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'')
        .filter(|rest| is_risky(rest))
        .unwrap_or(cell)
}
