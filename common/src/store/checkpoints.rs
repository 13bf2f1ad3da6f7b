//! A training task's checkpoints. Each has a folder of its own, so none shares an object with another task.

use anyhow::Result;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{CHECKPOINTS, Store};
use crate::Digest;
use crate::digest::json;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub format_version: u32,
    /// The steps behind it, from which the next batch follows.
    pub step: u64,
    /// Names and checks the weights, AdamW's two moments and the losses, as little-endian float32.
    pub state: Digest,
}

impl Checkpoint {
    pub fn new(step: u64, state: Digest) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            step,
            state,
        }
    }

    fn record_path(&self, task: Digest) -> String {
        format!("{CHECKPOINTS}/{task}/{:012}.json", self.step)
    }

    fn state_path(&self, task: Digest) -> String {
        format!("{CHECKPOINTS}/{task}/{}", self.state)
    }
}

impl Store {
    pub async fn put_state(&self, task: Digest, step: u64, state: Bytes) -> Result<Checkpoint> {
        let checkpoint = Checkpoint::new(step, Digest::of(&state));
        self.objects
            .put(&checkpoint.state_path(task), state)
            .await?;
        Ok(checkpoint)
    }

    /// `None` if it is missing or damaged.
    pub async fn state(&self, task: Digest, checkpoint: Checkpoint) -> Result<Option<Bytes>> {
        let state = self.objects.get(&checkpoint.state_path(task)).await?;
        Ok(state.filter(|state| Digest::of(state) == checkpoint.state))
    }

    pub async fn commit_checkpoint(&self, task: Digest, checkpoint: Checkpoint) -> Result<()> {
        self.objects
            .create(&checkpoint.record_path(task), json(&checkpoint).into())
            .await
            .map(drop)
    }

    /// The committed ones, newest first. A record that cannot be read stands for a state that is missing.
    pub async fn checkpoints(&self, task: Digest) -> Result<Vec<Checkpoint>> {
        let mut found = Vec::new();
        for object in self
            .objects
            .list(&format!("{CHECKPOINTS}/{task}"))
            .await?
            .iter()
            .rev()
        {
            let name = object
                .path
                .rsplit('/')
                .next()
                .and_then(|name| name.strip_suffix(".json"));
            if let Some(step) = name.and_then(|step| step.parse().ok()) {
                let record = self.objects.get(&object.path).await?.unwrap_or_default();
                let read = serde_json::from_slice::<Checkpoint>(&record).ok();
                let sound =
                    read.filter(|read| read.format_version <= FORMAT_VERSION && read.step == step);
                found.push(sound.unwrap_or(Checkpoint::new(step, Digest::of(""))));
            }
        }
        Ok(found)
    }

    pub async fn discard_checkpoint(&self, task: Digest, checkpoint: Checkpoint) -> Result<()> {
        self.objects.delete(&checkpoint.record_path(task)).await?;
        self.objects.delete(&checkpoint.state_path(task)).await
    }

    /// Also the states that were never committed.
    pub async fn discard_checkpoints(&self, task: Digest) -> Result<()> {
        for object in self.objects.list(&format!("{CHECKPOINTS}/{task}")).await? {
            self.objects.delete(&object.path).await?;
        }
        Ok(())
    }
}
