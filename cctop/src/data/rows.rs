//! Sends a stream of rows to the workers and matches the results up again, in bounded memory.

use std::collections::HashSet;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use cctop_common::cache::scratch_file;
use cctop_common::digest::json;
use cctop_common::job::Shard;
use cctop_common::job::output::{Output, truncated_texts};
use cctop_common::{Context, Digest};
use cctop_tables::texts::Source;
use serde::{Deserialize, Serialize};

use super::corpus::{report_rows, report_truncated};
use crate::client::{JobInputs, Session, Sharder};

/// A row without its text.
#[derive(Serialize, Deserialize)]
pub struct RowMeta {
    pub id: String,
    pub has_text: bool,
    pub label: Option<String>,
    /// The labels after the main one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub further_labels: Vec<String>,
    pub kept: Vec<String>,
}

/// The rows of TEXTS: their texts in shards, and the rest waiting on disk.
pub struct SpooledRows {
    pub shards: Vec<Shard>,
    pub count: u64,
    pub empty: u64,
    metadata: File,
}

impl SpooledRows {
    pub fn read(
        source: &Source,
        keep: &[String],
        inputs: &mut JobInputs,
        context: &Context,
    ) -> Result<Self> {
        Self::read_with(true, source, keep, inputs, context)
    }

    /// The row of a text that the model has forgotten counts as empty.
    pub fn read_unforgotten(
        source: &Source,
        keep: &[String],
        inputs: &mut JobInputs,
        context: &Context,
    ) -> Result<Self> {
        Self::read_with(false, source, keep, inputs, context)
    }

    fn read_with(
        keeps_forgotten: bool,
        source: &Source,
        keep: &[String],
        inputs: &mut JobInputs,
        context: &Context,
    ) -> Result<Self> {
        let (mut sharder, mut metadata) = (Sharder::new(inputs), BufWriter::new(scratch_file()?));
        let (mut count, mut empty, mut distinct) = (0, 0, HashSet::new());
        source.each_row(keep, context, |row| {
            let is_forgotten = sharder.inputs.has_forgotten(&row, count);
            let has_text = !row.text.is_empty() && (keeps_forgotten || !is_forgotten);
            if has_text && is_forgotten {
                sharder.inputs.forgotten_texts.push(row.text.clone());
            }
            writeln!(
                metadata,
                "{}",
                json(&RowMeta {
                    id: row.id,
                    has_text,
                    label: row.labels.first().cloned(),
                    further_labels: row.labels.into_iter().skip(1).collect(),
                    kept: row.kept
                })
            )?;
            count += 1;
            empty += u64::from(!has_text);
            if has_text {
                // Only for a count, and a quarter of a digest's size.
                distinct.insert(distinct.hasher().hash_one(&row.text));
                sharder.push(row.text)
            } else {
                Ok(())
            }
        })?;
        report_rows(count, empty, distinct.len(), context);
        Ok(Self {
            shards: sharder.finish()?,
            count,
            empty,
            metadata: metadata.into_inner()?,
        })
    }

    /// Adds all but the texts to the `inputs`, for [`Self::fetch`].
    pub fn pack(&self, inputs: &mut JobInputs) -> Result<Digest> {
        inputs.add(std::io::read_to_string(self.rewound()?)?)
    }

    pub fn fetch(session: &mut Session, packed: Digest) -> Result<Self> {
        let mut rows = Self {
            shards: Vec::new(),
            count: 0,
            empty: 0,
            metadata: scratch_file()?,
        };
        session.fetch_into(packed, &mut rows.metadata)?;
        let tally = |(count, empty), row: Result<RowMeta>| {
            anyhow::Ok((count + 1, empty + u64::from(!row?.has_text)))
        };
        let counts = rows.metadata()?.try_fold((0, 0), tally)?;
        (rows.count, rows.empty) = counts;
        Ok(rows)
    }

    /// Names these rows together with some work on them.
    pub fn digest_with(&self, work: &impl Serialize) -> Result<Digest> {
        Ok(Digest::of_work(&(
            Digest::of_reader(self.rewound()?)?,
            work,
        )))
    }

    /// Reads the rows again from the first. Only the latest of these iterators may be used.
    pub fn metadata(&self) -> Result<impl Iterator<Item = Result<RowMeta>> + use<>> {
        Ok(BufReader::new(self.rewound()?.try_clone()?)
            .lines()
            .map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    /// Says how many of the texts a job truncated.
    pub fn report_truncated(&self, outputs: &[Output], max_tokens: usize, context: &Context) {
        let texts = (self.count - self.empty) as usize;
        report_truncated(truncated_texts(outputs), texts, max_tokens, context);
    }

    fn rewound(&self) -> Result<&File> {
        (&self.metadata).rewind()?;
        Ok(&self.metadata)
    }
}
