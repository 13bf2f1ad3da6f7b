//! The search for patches.

use arrow_array::Float64Array;
use cctop::Destination;
use cctop::patch::{
    PatchInput, PatchOptions, PatchRenderer, SearchOptions, find_patches, find_patches_to,
};
use cctop_common::patching::Method;
use cctop_web::PatchPage;
use pyo3::prelude::*;
use serde_json::json;
use std::sync::{Arc, Mutex};

use super::outcome::{Operation, Outcome};
use crate::arguments::Arguments;
use crate::errors::bad_argument;

pub fn patch(given: &Arguments) -> PyResult<Operation> {
    let options = PatchOptions {
        input: PatchInput {
            table: given
                .table("table")?
                .ok_or_else(|| bad_argument("table", "is missing", "pass it"))?,
            features: given.strings("features")?,
            label_column: given.optional("label_column")?,
            unlabelled: given.strings("unlabelled")?,
            labels: given.table("labels")?,
            pairs: given.tables("pairs")?,
            id_column: given.optional("id_column")?,
            texts: given.tables("texts")?,
            text_column: given.strings("text_column")?,
            encoding: given.encoding()?,
        },
        search: SearchOptions {
            num_clusters: given.required("num_clusters")?,
            n_init: given.optional("n_init")?.unwrap_or(1),
            count: given.optional("count")?,
            share: given.optional("share")?,
            budget: given.optional("budget")?,
            round: given.optional("round")?,
            unbounded: given.or_default("unbounded")?,
            seed: given.or_default("seed")?,
        },
        kmeans_seed: given.optional("kmeans_seed")?,
        metric: given.choice("metric")?,
        method: given.choice("method")?.unwrap_or(Method::Gradient),
    };
    let ([page], renderer) = (
        given.destinations(["report"])?,
        PatchPage {
            image: given.parsed("image")?,
        },
    );
    Ok(Box::new(move |client, context, _| {
        let found = match &page {
            Some(page) => {
                let nowhere = Destination::Stream(Arc::new(Mutex::new(std::io::sink())));
                find_patches_to(
                    client,
                    &options,
                    &nowhere,
                    Some((page, &renderer as &dyn PatchRenderer)),
                    context,
                )?
            }
            None => find_patches(client, &options, context)?,
        };
        let summary = json!({
            "width": found.patches.ncols(), "columns": found.columns, "scores": found.outcome, "summary": found.summary.to_string(),
        });
        Outcome::of_array(summary, Float64Array::from_iter_values(found.patches))
    }))
}
