//! The tasks of a search for patches.

use anyhow::Result;
use cctop_common::patching::PatchTask;
use cctop_common::task::Output;

use super::{OnProgress, Workshop};

pub(super) struct Loaded;

impl Workshop {
    pub(super) fn patch(&mut self, task: &PatchTask, _: OnProgress) -> Result<Output> {
        match *task {}
    }
}
