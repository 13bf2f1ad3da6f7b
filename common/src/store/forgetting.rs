//! Removes texts from the store, with all that was made of them.
//!
//! An uploaded blob says which texts it holds by its own format. Every result's record lists the blobs that it was
//! made from, so the rest follows without a look inside.

use crate::given_vectors::GivenVectors;
use std::collections::HashSet;
use std::io::Read;

use anyhow::Result;
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use super::{BLOBS, OUTPUTS, Record, Store, blob_path};
use crate::Digest;
use crate::output::{VECTORS, WEIGHTS};
use crate::text::normalize_text;

/// Above the largest shard of texts or file of answers. Only weights are larger.
const MAX_TEXT_BYTES: u64 = 1 << 30;

impl Store {
    /// Removes the blobs that hold one of the `texts` or of the topics' `names`, and the results that came of them.
    /// Results that are `in_use` by a running job stay. Returns how many blobs went.
    pub async fn forget(
        &self,
        texts: &[String],
        names: &[String],
        in_use: &HashSet<Digest>,
    ) -> Result<u64> {
        let mut records = Vec::new();
        for object in self.objects.list(OUTPUTS).await? {
            let record = self.objects.get(&object.path).await?.unwrap_or_default();
            records.extend(
                serde_json::from_slice::<Record>(&record).map(|record| (object.path, record)),
            );
        }
        let traced = records.iter().filter(|(_, record)| record.inputs.is_some());
        let results: HashSet<String> = traced
            .flat_map(|(_, record)| record.made())
            .map(blob_path)
            .collect();
        let wanted = Needles {
            texts: texts.iter().map(String::as_str).collect(),
            names: names.iter().map(String::as_str).collect(),
        };
        let mut holders = HashSet::new();
        let blobs = self.objects.list(BLOBS).await?;
        for object in &blobs {
            if object.bytes <= MAX_TEXT_BYTES
                && !results.contains(&object.path)
                && let Some(blob) = self.objects.get(&object.path).await?
                && wanted.is_in(&blob)
            {
                holders.insert(Digest::of(blob));
            }
        }
        // A model's sample is a result, and may have outlived the shards that it was made from.
        for blob in records.iter().flat_map(|(_, record)| record.readable()) {
            if self
                .find(blob)
                .await?
                .is_some_and(|blob| wanted.is_in(&blob))
            {
                holders.insert(blob);
            }
        }

        let (mut tainted, mut withdrawn) = (holders.clone(), Vec::new());
        loop {
            let before = withdrawn.len();
            withdrawn.extend(records.extract_if(.., |(_, record)| record.rests_on(&tainted)));
            if withdrawn.len() == before {
                break;
            }
            tainted.extend(
                withdrawn[before..]
                    .iter()
                    .flat_map(|(_, record)| record.made()),
            );
        }
        for (_, record) in &records {
            record
                .output
                .files
                .values()
                .for_each(|shared| _ = tainted.remove(shared));
        }
        // Nothing tells which texts a shard held once it has expired.
        let present: HashSet<&String> = blobs.iter().map(|object| &object.path).collect();
        let is_clean = |shard| !holders.contains(&shard) && present.contains(&blob_path(shard));
        self.remove_vectors(|shard, _| !shard.is_some_and(is_clean))?;
        tainted.retain(|blob| !in_use.contains(blob));
        // The records go last, so that a removal which is cut short can be repeated. So do the texts that lead to them.
        let derived = tainted.difference(&holders).map(|&blob| blob_path(blob));
        let paths = derived.chain(withdrawn.into_iter().map(|(path, _)| path));
        for path in Vec::from_iter(paths.chain(holders.iter().map(|&blob| blob_path(blob)))) {
            self.objects.delete(&path).await?;
        }
        Ok(tainted.union(&holders).count() as u64)
    }
}

impl Record {
    /// Its files but for those that it only passed on, and for tuned weights, which the next model keeps anyway.
    fn made(&self) -> impl Iterator<Item = Digest> {
        let is_input = |blob: &Digest| self.inputs.iter().flatten().any(|input| input == blob);
        let files = self.output.files.iter();
        let files =
            files.filter(|(name, _)| *name != WEIGHTS && !name.ends_with("model.safetensors"));
        files
            .map(|(_, &blob)| blob)
            .filter(move |blob| !is_input(blob))
    }

    fn readable(&self) -> impl Iterator<Item = Digest> {
        let files = self.output.files.iter();
        let has_words = |name: &str| name.ends_with(".jsonl.gz") || name.ends_with("topics.json");
        files
            .filter(move |(name, _)| has_words(name))
            .map(|(_, &blob)| blob)
    }

    fn rests_on(&self, tainted: &HashSet<Digest>) -> bool {
        match &self.inputs {
            Some(inputs) => {
                (inputs.iter().copied().chain(self.readable())).any(|blob| tainted.contains(&blob))
            }
            // cctop 0.1.0 listed none, so any of its vectors may be those of a forgotten text.
            None => !tainted.is_empty() && self.output.files.contains_key(VECTORS),
        }
    }
}

struct Needles<'a> {
    texts: HashSet<&'a str>,
    names: HashSet<&'a str>,
}

impl Needles<'_> {
    /// Only JSON, JSON Lines and given vectors hold texts.
    fn is_in(&self, blob: &[u8]) -> bool {
        if let Ok(given) = GivenVectors::read(blob) {
            return self
                .texts
                .iter()
                .any(|text| given.of_text.contains_key(&Digest::of(text)));
        }
        let mut unpacked = Vec::new();
        let is_packed = (MultiGzDecoder::new(blob).take(MAX_TEXT_BYTES))
            .read_to_end(&mut unpacked)
            .is_ok();
        let values = serde_json::Deserializer::from_slice(if is_packed { &unpacked } else { blob });
        values
            .into_iter()
            .map_while(Result::ok)
            .any(|value| self.is_in_value(&value))
    }

    fn is_in_value(&self, value: &Value) -> bool {
        let is_text = |cell: &Value| {
            cell.as_str()
                .is_some_and(|cell| self.texts.contains(normalize_text(cell).as_str()))
        };
        let is_name = |cell: &Value| cell.as_str().is_some_and(|cell| self.names.contains(cell));
        let each = |list: &Value| {
            list.as_array()
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
        };
        let is_in_topics = |topics: &Value| {
            (each(topics).iter()).any(|topic| {
                is_name(&topic["name"]) || each(&topic["examples"]).iter().any(is_text)
            })
        };
        match value {
            // A shard.
            Value::Array(texts) => texts.iter().any(is_text),
            // A model's topics.
            Value::Object(model) if model.contains_key("format_version") => [
                &value["topics"],
                &value["former_topics"],
                &value["edits"]["learnt_topics"],
            ]
            .into_iter()
            .chain(
                each(&value["edits"]["log"])
                    .iter()
                    .map(|edit| &edit["topics"]),
            )
            .any(is_in_topics),
            // Topics' names by id.
            Value::Object(names) if names.keys().all(|id| id.parse::<u32>().is_ok()) => {
                names.values().any(is_name)
            }
            // A row of a model's tables, or of the columns that a prediction keeps.
            Value::Object(_) => {
                ["text", "text_a", "text_b"]
                    .iter()
                    .any(|column| is_text(&value[column]))
                    || each(&value["kept"]).iter().any(is_text)
            }
            _ => false,
        }
    }
}
