//! Numbers for names, in order of first appearance. Letter case does not make another name.

use std::collections::HashMap;

#[derive(Default)]
pub struct Names {
    pub names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Names {
    pub fn number(&mut self, name: &str) -> usize {
        *self.numbers.entry(name.to_lowercase()).or_insert_with(|| {
            self.names.push(name.into());
            self.names.len() - 1
        })
    }
}
