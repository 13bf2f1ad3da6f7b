//! A module for each command: its flags, its call into the library, and what it prints.

pub mod ask;
pub mod bench;
pub mod completions;
pub mod coordinator;
pub mod diff;
pub mod discover;
pub mod doctor;
pub mod embed;
pub mod eval;
pub mod explain;
pub mod export;
pub mod jobs;
pub mod patch;
pub mod patch_table;
pub mod phases;
pub mod predict;
pub mod reference;
pub mod report;
pub mod sample_pairs;
pub mod serve;
pub mod submit;
pub mod topics;
pub mod train;
pub mod update;
pub mod withdraw;
pub mod worker;
