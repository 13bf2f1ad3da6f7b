//! Labels, people and keywords, which people type in more than one way.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// Equal for two spellings of one name, which differ in letter case, Unicode form or a full stop at the end.
pub fn plain(name: &str) -> String {
    let name = name
        .strip_suffix('.')
        .filter(|rest| !rest.is_empty())
        .unwrap_or(name);
    name.nfkc().flat_map(char::to_lowercase).collect()
}

/// Numbers for names, in order of first appearance.
#[derive(Default)]
pub struct Names {
    pub names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Names {
    pub fn number(&mut self, name: &str) -> usize {
        *self.numbers.entry(plain(name)).or_insert_with(|| {
            self.names.push(name.into());
            self.names.len() - 1
        })
    }

    /// The names that look like lists of tags: they have a separator, or each word is a name too.
    pub fn lists(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| {
            let is_name = |word| self.numbers.contains_key(&plain(word));
            let is_tag = |word| is_name(word) || word.contains('_');
            name.contains([',', ';', '|', '\n', '、', '，'])
                || (name.contains(' ') && name.split_whitespace().all(is_tag))
        })
    }
}

#[test]
fn a_list_of_tags_is_told_from_a_label_of_several_words() {
    let mut names = Names::default();
    let labels = [
        "Login",
        "login.",
        "refund",
        "lost card",
        "a;b",
        "login Refund",
        "refund vip_user",
        "[\"a\",\"b\"]",
    ];
    assert_eq!(
        labels.map(|label| names.number(label)),
        [0, 0, 1, 2, 3, 4, 5, 6]
    );
    assert_eq!(Vec::from_iter(names.lists()), labels[4..]);
}
