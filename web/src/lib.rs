//! cctop's pages: the one on which people answer questions, and the HTML reports.

#![forbid(unsafe_code)]
#![deny(clippy::exit, clippy::print_stderr, clippy::print_stdout)]

mod annotation;
mod charts;
mod patch_report;
mod report;

pub use annotation::{AnnotationPage, PageOptions, Step};
pub use patch_report::{Image, PatchPage};
pub use report::report;
