//! Pairs the vectors that a user gives with their texts.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use cctop_common::error::excerpt;
use cctop_common::model::{EncoderSpec, GivenVectors};
use cctop_common::patching::MAX_CELLS;
use cctop_common::{Context, Digest, InputError};
use cctop_tables::texts::Source;
use cctop_tables::{VectorInput, npy};
use ndarray::ArrayView1;

use crate::client::JobInputs;

const HINT: &str = "--vectors takes an array with a row for each row of TEXTS, in their order";
const MIN_WIDTH: usize = 2;
/// Learning a linear map takes its square.
const MAX_WIDTH: usize = 8192;
/// A service's vectors of one text differ a little from call to call. Those of another encoder differ far more.
const MIN_COSINE: f32 = 0.95;

/// An encoder that knows the vectors of the `source`, and any that a model has `held`.
pub fn load(
    source: &Source,
    held: Option<GivenVectors>,
    inputs: &mut JobInputs,
    context: &Context,
) -> Result<EncoderSpec> {
    let mut all = held;
    if let Some(input) = &source.vectors {
        let given = read(source, input, inputs, context)?;
        all = Some(match all {
            Some(held) => joined(held, given)?,
            None => given,
        });
    } else if !source.inputs.is_empty() {
        return Err(InputError::new(
            "this model was learnt from given vectors, and has no encoder",
            HINT,
        )
        .into());
    }
    let all = all.expect("there are vectors, or a model that holds some");
    Ok(EncoderSpec::given(all.width, inputs.add(all.write()?)?))
}

fn read(
    source: &Source,
    input: &VectorInput,
    inputs: &mut JobInputs,
    context: &Context,
) -> Result<GivenVectors> {
    let (width, values) = numbers(input, context)?;
    let (mut rows, mut count, mut of_text) = (values.chunks_exact(width), 0, BTreeMap::new());
    source.each_row(&[], context, |row| {
        if let Some(vector) = rows.next().filter(|_| !row.text.is_empty()) {
            let vector = unit(vector).ok_or_else(|| {
                let message = format!(
                    "the vector of the text `{}` is all zeros, or is not finite",
                    excerpt(&row.id, 60)
                );
                InputError::new(message, "correct that row of --vectors")
            })?;
            of_text.entry(Digest::of(&row.text)).or_insert(vector);
            if inputs.has_forgotten(&row, count) {
                inputs.forgotten_texts.push(row.text);
            }
        }
        count += 1;
        Ok(())
    })?;
    let rows = values.len() / width;
    if rows as u64 != count {
        return Err(InputError::new(
            format!("there are {rows} vectors for {count} rows of texts"),
            HINT,
        )
        .into());
    }
    Ok(GivenVectors { width, of_text })
}

fn numbers(input: &VectorInput, context: &Context) -> Result<(usize, Arc<[f32]>), InputError> {
    let (width, values) = match input {
        VectorInput::Values { width, values } => (*width, values.clone()),
        VectorInput::Path(path) => {
            let file = context.files.open(path).map_err(|error| error.to_string());
            let array = file.and_then(|file| npy::read_as(file, |number| number as f32));
            let array = array.map_err(|why| {
                InputError::new(format!("cannot read `{}`: {why}", path.display()), HINT)
            })?;
            (array.width, array.values.into())
        }
    };
    if !(MIN_WIDTH..=MAX_WIDTH).contains(&width) {
        let message =
            format!("a vector has {width} numbers, and may have from {MIN_WIDTH} to {MAX_WIDTH}");
        return Err(InputError::new(message, HINT));
    }
    if values.len() > MAX_CELLS {
        let message = format!(
            "the vectors have {} numbers, and may have {MAX_CELLS}",
            values.len()
        );
        return Err(InputError::new(
            message,
            "pass TEXTS and --vectors in parts",
        ));
    }
    Ok((width, values))
}

fn unit(vector: &[f32]) -> Option<Box<[f32]>> {
    let length = vector
        .iter()
        .map(|&value| f64::from(value).powi(2))
        .sum::<f64>()
        .sqrt();
    let scaled = vector
        .iter()
        .map(|&value| (f64::from(value) / length) as f32);
    (length > 0.0 && length.is_finite()).then(|| scaled.collect())
}

/// A text that the model holds keeps its vector, and shows whether the new ones come from the same encoder.
fn joined(mut held: GivenVectors, mut given: GivenVectors) -> Result<GivenVectors, InputError> {
    let refuse = |message| {
        Err(InputError::new(
            message,
            "make --vectors as those that the model was trained on were made",
        ))
    };
    if given.width != held.width {
        return refuse(format!(
            "a vector has {} numbers, and the model's have {}",
            given.width, held.width
        ));
    }
    let cosines = Vec::from_iter(held.of_text.iter().filter_map(|(hash, own)| {
        Some(ArrayView1::from(&**own).dot(&ArrayView1::from(&**given.of_text.get(hash)?)))
    }));
    if cosines.iter().sum::<f32>() < MIN_COSINE * cosines.len() as f32 {
        return refuse(format!(
            "{} of the texts are the model's own, and their vectors are not those that it has",
            cosines.len()
        ));
    }
    given.of_text.append(&mut held.of_text);
    Ok(given)
}
