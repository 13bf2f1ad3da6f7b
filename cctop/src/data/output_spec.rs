//! What a detached job carries along, so that `jobs fetch` can write its table or array without the inputs.

use anyhow::{Context as _, Result, ensure};
use cctop_common::Digest;
use cctop_common::digest::json;
use serde::{Deserialize, Serialize};

use super::rows::SpooledRows;
use crate::client::JobInputs;

const FORMAT_VERSION: u32 = 1;

/// How to write a job's result. It is stored with the job.
#[derive(Serialize, Deserialize)]
pub struct OutputSpec {
    format_version: u32,
    /// The blob that [`SpooledRows::pack`] made.
    pub rows: Digest,
    #[serde(rename = "layout")]
    pub kind: OutputKind,
}

/// What the result's rows hold.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputKind {
    /// `topic_names` is a JSON object by id.
    Predictions {
        topic_names: Digest,
        #[serde(flatten)]
        columns: PredictionColumns,
    },
    Vectors {
        width: usize,
    },
}

/// The columns that predictions have beside the usual six.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PredictionColumns {
    pub keep: Vec<String>,
    /// The group of each topic that has one.
    #[serde(default)]
    pub parents: Vec<(u32, u32)>,
    #[serde(default)]
    pub top: usize,
    #[serde(default)]
    pub multi: bool,
}

impl OutputSpec {
    pub fn attach(rows: &SpooledRows, kind: OutputKind, inputs: &mut JobInputs) -> Result<()> {
        inputs.output_spec_json = json(&Self {
            format_version: FORMAT_VERSION,
            rows: rows.pack(inputs)?,
            kind,
        });
        Ok(())
    }

    pub fn parse(json: &str) -> Result<Self> {
        const TOO_NEW: &str = "this job's result needs a newer cctop";
        let spec: Self = serde_json::from_str(json).context(TOO_NEW)?;
        ensure!(spec.format_version <= FORMAT_VERSION, TOO_NEW);
        Ok(spec)
    }
}
