//! What people are told of their labels.

use cctop_common::error::{excerpt, warn_once};
pub use cctop_common::names::{Names, plain};

pub fn warn_of_tags(labels: &Names) {
    if let Some(first) = labels.lists().next() {
        warn_once(format!(
            "{} of the labels seem to hold several tags, such as `{}`. A whole cell is one label, so keep one tag in each.",
            labels.lists().count(),
            excerpt(first, 60)
        ));
    }
}
