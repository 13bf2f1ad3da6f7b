//! Jobs for the state machine, whose blobs need not exist.

use cctop_common::Digest;
use cctop_common::job::output::Output;
use cctop_common::job::{Job, Shard, TrainJob};
use cctop_common::model::{EncoderSpec, HEAD_FILE, TOPICS_FILE};
use cctop_common::options::{Learning, Precision, Recipe};

fn encoder() -> EncoderSpec {
    let config = serde_json::json!({
        "model_type": "bert", "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1,
        "num_attention_heads": 1, "max_position_embeddings": 8,
    });
    EncoderSpec::new(config, Digest::of("weights"), Digest::of("tokenizer")).unwrap()
}

fn shards(numbers: impl IntoIterator<Item = u32>) -> Vec<Shard> {
    numbers
        .into_iter()
        .map(|number| Shard {
            blob: Digest::of(number.to_le_bytes()),
            texts: 10,
        })
        .collect()
}

pub fn embedding(numbers: impl IntoIterator<Item = u32>) -> Job {
    Job::Embed {
        encoder: encoder(),
        shards: shards(numbers),
        precision: Precision::Auto,
    }
}

/// Trains, embeds and describes. Jobs with one seed share their training task.
pub fn training(seed: u64, name: &str, numbers: impl IntoIterator<Item = u32>) -> Job {
    Job::Train(TrainJob {
        encoder: encoder(),
        encoder_source: name.into(),
        validation: None,
        is_multi_label: false,
        learning: Learning {
            recipe: Recipe::CcTop,
            seed,
            ..Learning::default()
        },
        columns: Default::default(),
        sample: shards(numbers),
        extra: Vec::new(),
        supervision: Digest::of("lesson"),
        ids: None,
        answers: 10,
        same_answers: 5,
        records: Default::default(),
    })
}

/// Whatever a later stage may ask for, each showing which task it came from.
pub fn output_of(task: Digest) -> Output {
    let names = [
        "vectors",
        "weights",
        "head",
        "losses",
        HEAD_FILE,
        TOPICS_FILE,
    ];
    Output::folder(names.map(|name| (name.into(), task)).into())
}
