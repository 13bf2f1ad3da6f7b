//! Embeds a shard of texts.

use anyhow::Result;
use cctop_common::arrays;
use cctop_common::job::Shard;
use cctop_common::job::output::EmbedOutput;
use cctop_common::model::EncoderSpec;
use cctop_common::options::Precision;

use super::context::TaskContext;
use crate::inference::Vectorizer;
use crate::tensors::to_vec;

/// The encoder that embedded the last shard, kept loaded for the next.
pub struct CachedVectorizer {
    encoder: EncoderSpec,
    precision: Precision,
    vectorizer: Vectorizer,
}

pub fn run(
    context: &TaskContext,
    cache: &mut Option<CachedVectorizer>,
    encoder: &EncoderSpec,
    shard: Shard,
    precision: Precision,
) -> Result<EmbedOutput> {
    let is_same = |it: &CachedVectorizer| it.encoder == *encoder && it.precision == precision;
    let blobs = &|blob| context.get(blob);
    let mut cached = match cache.take().filter(is_same) {
        Some(cached) => cached,
        None => {
            let mut vectorizer = Vectorizer::load(encoder, precision, &context.hardware, blobs)?;
            vectorizer.cache_in(&context.store, encoder, precision, &context.hardware)?;
            CachedVectorizer {
                encoder: encoder.clone(),
                precision,
                vectorizer,
            }
        }
    };
    let (vectors, tokens) = cached
        .vectorizer
        .vectors(&context.texts(shard)?, shard.blob)?;
    *cache = Some(cached);
    Ok(EmbedOutput {
        vectors: context.put(arrays::to_bytes(&to_vec(&vectors)))?,
        words: (encoder.cleaning.as_ref())
            .map(|_| context.put(tokens.words.to_bytes()))
            .transpose()?,
        truncated: tokens.cut as u64,
    })
}
