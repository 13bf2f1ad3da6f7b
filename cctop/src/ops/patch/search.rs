//! One search for patches, and its outputs.

use std::io::Write;

use anyhow::{Result, anyhow};
use cctop_common::job::Job;
use cctop_common::patching::outcome::Outcome;
use cctop_common::patching::{Method, Metric, PatchJob, Search};
use cctop_common::{Context, Digest};
use cctop_patches::files::{PATCHES_NPY, SCORES_JSON, write_patches};
use cctop_tables::npy;
use ndarray::Array2;

use super::options::{PatchInput, SearchOptions};
use super::request::PatchData;
use super::summary::Summary;
use crate::client::{Client, JobInputs};
use crate::output::{Destination, OutputFile};

/// What to steer, towards what, and how.
#[derive(Clone, Debug)]
pub struct PatchOptions {
    pub input: PatchInput,
    pub search: SearchOptions,
    /// The `random_state` of the user's k-means, if it is fixed.
    pub kmeans_seed: Option<u32>,
    /// The default is ARI, or the silhouette where there are no labels and no pairs.
    pub metric: Option<Metric>,
    pub method: Method,
}

/// The patches that were found, and what they achieve.
pub struct Patches {
    /// A row for each patch, in the table's units.
    pub patches: Array2<f64>,
    /// The names of its columns.
    pub columns: Vec<String>,
    pub outcome: Outcome,
    pub summary: Summary,
}

/// Draws the page of a search.
pub trait PatchRenderer {
    /// Refuses, before the search, a table that it cannot draw. Returns a name for its own settings.
    fn check(&self, data: &PatchData) -> Result<Digest>;

    fn render(&self, data: &PatchData, found: &Patches) -> Result<String>;
}

/// Searches for patches, and returns them.
pub fn find_patches(client: &Client, options: &PatchOptions, context: &Context) -> Result<Patches> {
    Work::new(options, context)?.run(client, Vec::new(), context)
}

/// Searches for patches, and writes them. A page takes four more searches with fewer patches.
pub fn find_patches_to(
    client: &Client,
    options: &PatchOptions,
    destination: &Destination,
    page: Option<(&Destination, &dyn PatchRenderer)>,
    context: &Context,
) -> Result<Patches> {
    let open = |destination| OutputFile::open(destination, options.input.paths(), context);
    let output = open(destination)?;
    let page_file = page.map(|(destination, _)| open(destination)).transpose()?;
    (page_file.iter()).try_for_each(|file| file.check_apart_from(&output))?;
    let work = Work::new(options, context)?;
    let fewer = page.map_or(Vec::new(), |_| fewer_counts(work.search.count));
    let find = || work.run(client, fewer.clone(), context);

    // The scores are always returned, so a finished job is looked up even if its files are up to date.
    let search_and_write = || -> Result<Patches> {
        let mut found = None;
        output.produce(
            Digest::of_work(&(work.search, output.name.file_name())),
            || {
                let values = found
                    .insert(find()?)
                    .patches
                    .as_slice()
                    .expect("standard layout");
                Ok(|out| write_patches(out, &output.name, &work.data.frame.names, values))
            },
        )?;
        found.map_or_else(find, Ok)
    };
    let mut found = None;
    if let Some((file, (_, renderer))) = page_file.zip(page) {
        let settings = renderer.check(&work.data)?;
        file.produce(
            Digest::of_work(&(work.search, settings, &work.data.name)),
            || {
                let html = renderer.render(&work.data, found.insert(search_and_write()?))?;
                Ok(move |mut out: Box<dyn Write + Send>| Ok(out.write_all(html.as_bytes())?))
            },
        )?;
    }
    found.map_or_else(search_and_write, Ok)
}

/// A search whose inputs have been read and checked.
struct Work {
    data: PatchData,
    search: Search,
    inputs: JobInputs,
}

impl Work {
    fn new(options: &PatchOptions, context: &Context) -> Result<Self> {
        let mut inputs = JobInputs::new(context)?;
        let data = PatchData::read(&options.input, None, &mut inputs, context)?;
        let search = data.search(
            &options.search,
            options.metric,
            options.method,
            options.kmeans_seed,
        )?;
        Ok(Self {
            data,
            search,
            inputs,
        })
    }

    fn run(&self, client: &Client, fewer: Vec<usize>, context: &Context) -> Result<Patches> {
        let job = Job::Patch(
            PatchJob::Steer {
                search: self.search.into(),
                fewer,
            }
            .into(),
        );
        let mut session = client.session(context)?;
        let folder = session.run(&job, &self.inputs)?.remove(0);
        let patches = session.fetch(folder.file(PATCHES_NPY)?)?;
        let npy::Array { width, values } =
            npy::read(&patches[..]).map_err(|cause| anyhow!(cause))?;
        let outcome: Outcome = serde_json::from_slice(&session.fetch(folder.file(SCORES_JSON)?)?)?;
        Ok(Patches {
            patches: Array2::from_shape_vec((values.len() / width, width), values)?,
            columns: self.data.frame.names.clone(),
            summary: Summary::new(&outcome, &self.data.basis(outcome.metric)),
            outcome,
        })
    }
}

/// The counts of patches at which the page's curve has its other points.
fn fewer_counts(count: usize) -> Vec<usize> {
    let mut counts = vec![1, count / 10, count / 4, count / 2];
    counts.retain(|fewer| (1..count).contains(fewer));
    counts.dedup();
    counts
}
