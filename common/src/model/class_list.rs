//! The classes that a business has already, from which a model can start.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClassList {
    /// Each becomes a topic.
    pub classes: Vec<Class>,
    /// The rows that others name as their parent. Each becomes a group.
    pub groups: Vec<Class>,
    /// Whether there can be no other topic.
    pub closed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Class {
    pub name: String,
    pub description: String,
    pub parent: Option<String>,
}

impl Class {
    /// The text that stands for it, in which a name such as `card_arrival` or `CardArrival` is spelt as words.
    pub fn text(&self) -> String {
        let mut words = String::new();
        let before = std::iter::once(' ').chain(self.name.chars());
        let after = self.name.chars().skip(1).chain([' ']);
        for ((before, letter), after) in before.zip(self.name.chars()).zip(after) {
            let is_one_word = !self.name.contains(' ');
            if is_one_word && before.is_lowercase() && letter.is_uppercase() && after.is_lowercase()
            {
                words.push(' ');
            }
            words.push(if "_.>".contains(letter) { ' ' } else { letter });
        }
        let words = Vec::from_iter(words.split_whitespace()).join(" ");
        let name = if words.is_empty() { &self.name } else { &words };
        match self.description.as_str() {
            "" => name.clone(),
            description => format!("{name}: {description}"),
        }
    }
}

#[test]
fn a_name_is_spelt_as_words() {
    let text = |name: &str, description: &str| {
        let (name, description) = (name.into(), description.into());
        Class {
            name,
            description,
            parent: None,
        }
        .text()
    };
    assert_eq!(text("card_arrival", ""), "card arrival");
    assert_eq!(
        text("CardArrival", "It is late."),
        "Card Arrival: It is late."
    );
    assert_eq!(text("Apps > iPhone crash", ""), "Apps iPhone crash");
    assert_eq!(text("...", ""), "...");
}
