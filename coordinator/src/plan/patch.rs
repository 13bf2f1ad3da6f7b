//! The rounds of a search for patches.

use cctop_common::patching::PatchJob;

use super::{Plan, Stop};

impl Plan<'_> {
    pub(super) fn patch(&mut self, job: &PatchJob) -> Result<(), Stop> {
        match *job {}
    }
}
