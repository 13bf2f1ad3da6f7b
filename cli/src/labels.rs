//! Numbers for names, in order of first appearance. Neither letter case nor the way that
//! Unicode spells a letter makes another name.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

#[derive(Default)]
pub struct Names {
    pub names: Vec<String>,
    numbers: HashMap<String, usize>,
}

/// Equal for two spellings of one name.
pub fn plain(name: &str) -> String {
    name.nfkc().flat_map(char::to_lowercase).collect()
}

impl Names {
    pub fn number(&mut self, name: &str) -> usize {
        *self.numbers.entry(plain(name)).or_insert_with(|| {
            self.names.push(name.into());
            self.names.len() - 1
        })
    }
}
