//! A search for patches, as a job and as tasks.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PatchJob {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PatchTask {}
