//! The groups of arguments that several operations share, as the library's options.

use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_pyarrow::PyArrowType;
use cctop::{
    ClassOptions, CleaningOptions, Columns, Destination, EncoderOptions, Encoding, Learning,
    LlmOptions, Precision, Source, Tuning, VectorInput,
};
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::errors::bad_argument;

impl Arguments<'_> {
    pub fn source(&self) -> PyResult<Source> {
        Ok(Source {
            inputs: self.tables("texts")?,
            encoding: self.encoding()?,
            lines: self.or_default("lines")?,
            columns: Columns {
                text: self.strings("text_column")?,
                id: self.optional("id_column")?,
                label: self.optional("label_column")?,
                label_separator: self.optional("label_separator")?,
                unlabelled: self.strings("unlabelled")?,
                date: self.optional("date_column")?,
                date_format: self.parsed("date_format")?,
            },
            vectors: self.vectors()?,
        })
    }

    pub fn encoding(&self) -> PyResult<Option<&'static Encoding>> {
        let hint = "expected a name such as windows-1252 or shift_jis";
        self.converted("encoding", |name| {
            Encoding::for_label(name.as_bytes()).ok_or(hint)
        })
    }

    /// A path, or the width and a batch whose one column has all the numbers.
    fn vectors(&self) -> PyResult<Option<VectorInput>> {
        let Some(given) = self.optional::<Bound<PyAny>>("vectors")? else {
            return Ok(None);
        };
        if let Ok(path) = given.extract() {
            return Ok(Some(VectorInput::Path(path)));
        }
        let (width, PyArrowType::<RecordBatch>(batch)) = given.extract()?;
        let values = batch.column(0).as_primitive::<Float32Type>().values()[..].into();
        Ok(Some(VectorInput::Values { width, values }))
    }

    pub fn encoder(&self) -> PyResult<EncoderOptions> {
        Ok(EncoderOptions {
            name: self.encoder_name()?,
            max_tokens: self.optional("max_tokens")?,
        })
    }

    pub fn encoder_name(&self) -> PyResult<Option<String>> {
        Ok(self
            .optional::<PathBuf>("encoder")?
            .map(|name| name.display().to_string()))
    }

    pub fn cleaning(&self) -> PyResult<CleaningOptions> {
        Ok(CleaningOptions {
            raw: self.or_default("raw_texts")?,
            strip: self.strings("strip")?,
            ignore_words: self.strings("ignore_words")?,
        })
    }

    pub fn classes(&self) -> PyResult<ClassOptions> {
        match (self.table("classes")?, self.or_default("closed")?) {
            (None, true) => Err(bad_argument(
                "closed",
                "needs a list of classes",
                "pass `classes`",
            )),
            (list, closed) => Ok(ClassOptions { list, closed }),
        }
    }

    pub fn learning(&self) -> PyResult<Learning> {
        Ok(Learning {
            recipe: self.choice("recipe")?.unwrap_or_default(),
            frozen: self.or_default("frozen")?,
            num_topics: self.optional("num_topics")?,
            seed: self.or_default("seed")?,
            precision: self.choice("precision")?.unwrap_or_default(),
            loss: self.choice("loss")?,
            head_size: self.optional("head_size")?,
            tuning: self.tuning()?,
        })
    }

    pub fn tuning(&self) -> PyResult<Tuning> {
        Ok(Tuning {
            epochs: self.optional("epochs")?,
            batch: self.optional("batch")?,
            learning_rate: self.optional("learning_rate")?,
            weight_decay: self.optional("weight_decay")?,
            adam_epsilon: self.optional("adam_epsilon")?,
            dropout: self.optional("dropout")?,
            token_budget: self.optional("token_budget")?,
        })
    }

    pub fn prediction_precision(&self) -> PyResult<Precision> {
        Ok(self.choice("precision")?.unwrap_or(Precision::Auto))
    }

    pub fn llm(&self) -> PyResult<Option<LlmOptions>> {
        let Some(name) = self.optional::<String>("llm")? else {
            return Ok(None);
        };
        let named = LlmOptions::new(name, self.required::<String>("llm_url")?);
        Ok(Some(LlmOptions {
            goal: self.optional("goal")?,
            mask: !self.or_default::<bool>("no_mask")?,
            concurrency: self
                .optional("llm_concurrency")?
                .unwrap_or(named.concurrency),
            ..named
        }))
    }

    /// The files that these arguments name. `force` holds for all of them.
    pub fn destinations<const N: usize>(
        &self,
        names: [&str; N],
    ) -> PyResult<[Option<Destination>; N]> {
        let (force, mut all) = (self.or_default("force")?, [const { None }; N]);
        for (destination, name) in all.iter_mut().zip(names) {
            *destination = self
                .optional(name)?
                .map(|path| Destination::File { path, force });
        }
        Ok(all)
    }
}
