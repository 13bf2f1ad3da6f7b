//! Writes a job's result with nothing but its id.

use crate::data::prediction_layout::PredictionLayout;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};
use cctop_common::digest::Files;
use cctop_common::{Digest, InputError};
use cctop_proto::JobReport;

use super::JobHandle;
use crate::data::output_spec::{OutputKind, OutputSpec};
use crate::data::predictions::Predictions;
use crate::data::rows::SpooledRows;
use crate::ops::{embed, predict};
use crate::output::{Destination, OutputFile, OutputFolder, OutputModel};

/// Marks a folder as a job's result, and says whose.
const ID_FILE: &str = "job-id.txt";

impl JobHandle {
    /// Waits for the job, writes its result, and returns its whole id.
    ///
    /// The destination is a file for a table or an array, and a folder for a model or for all of a job's files.
    pub fn fetch(self, destination: &Destination) -> Result<Digest> {
        let report = self.report()?;
        let id = report.id.parse()?;
        match report.kind.as_str() {
            "train" | "update" => self.fetch_model(id, destination),
            "predict" | "embed" | "reshape" => self.fetch_rows(id, &report, destination),
            _ => self.fetch_files(id, destination),
        }?;
        Ok(id)
    }

    fn fetch_model(mut self, id: Digest, destination: &Destination) -> Result<()> {
        OutputModel::open(destination.name(), destination.force(), &self.context)?.produce(
            id,
            || {
                let files = self.result()?;
                Ok(move |folder: &Path| self.session.fetch_files(&files, folder))
            },
        )
    }

    fn fetch_rows(self, id: Digest, report: &JobReport, destination: &Destination) -> Result<()> {
        let spec_json = report.spec.as_ref().map_or("", |spec| &spec.delivery_json);
        if spec_json.is_empty() {
            let hint = "repeat the command that submitted it, without --detach; the work is not done again";
            return Err(
                InputError::new("only this job's own command can write its result", hint).into(),
            );
        }
        let spec = OutputSpec::parse(spec_json)?;
        let output = OutputFile::open(destination, [], &self.context)?;
        let (name, mut session) = (&output.name, self.session);
        let format = name
            .extension()
            .map(|extension| extension.as_encoded_bytes());
        output.produce(Digest::of_work(&(id, spec_json, format)), || {
            let outputs = session.follow(&self.id)?;
            Ok(move |out| {
                let rows = SpooledRows::fetch(&mut session, spec.rows)?;
                match spec.kind {
                    OutputKind::Vectors { width } => {
                        embed::write_array(out, &rows, width, &mut session, &outputs)
                    }
                    OutputKind::Predictions {
                        topic_names,
                        columns,
                    } => {
                        let names = serde_json::from_slice(&session.fetch(topic_names)?)?;
                        predict::write_table(
                            out,
                            name,
                            &PredictionLayout::new(names, columns),
                            &rows,
                            Predictions::new(session, outputs),
                        )
                    }
                }
            })
        })
    }

    /// Writes the one file that has the destination's extension, or else all of them in a folder.
    fn fetch_files(self, id: Digest, destination: &Destination) -> Result<()> {
        let (files, extension) = (self.result()?, destination.name().extension());
        let Self {
            mut session,
            context,
            ..
        } = self;
        let is_wanted = |name: &str| {
            !name.contains('/') && extension.is_some() && Path::new(name).extension() == extension
        };
        if let [(_, &blob)] = Vec::from_iter(files.iter().filter(|(name, _)| is_wanted(name)))[..] {
            let output = OutputFile::open(destination, [], &context)?;
            return output.produce(blob, || Ok(|mut out| session.fetch_into(blob, &mut out)));
        }
        let is_done = |folder: &Path| {
            (context.files.read(&folder.join(ID_FILE)))
                .is_ok_and(|there| there == id.to_string().as_bytes())
        };
        let output = OutputFolder::open(
            destination.name(),
            destination.force(),
            ID_FILE,
            "job's result",
            &context,
        )?;
        output.produce(is_done, || {
            Ok(|folder: &Path| {
                session.fetch_files(&files, folder)?;
                Ok(fs::write(folder.join(ID_FILE), id.to_string())?)
            })
        })
    }

    fn result(&self) -> Result<Files> {
        let last = self.session.follow(&self.id)?.pop();
        Ok(last.context("the job has no result")?.files)
    }
}
