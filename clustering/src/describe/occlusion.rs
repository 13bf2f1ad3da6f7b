//! Copies of a text that each lack one word. What a model makes of them shows which words decided.

use std::ops::Range;

use icu_segmenter::WordSegmenter;

/// Up to `limit` of the text's distinct words, the first ones, each with the text from which it is gone.
pub fn without_each_word(text: &str, limit: usize) -> Vec<(&str, String)> {
    let ends = Vec::from_iter(WordSegmenter::new_dictionary(Default::default()).segment_str(text));
    let mut words: Vec<(String, Vec<Range<usize>>)> = Vec::new();
    for place in ends.windows(2).map(|ends| ends[0]..ends[1]) {
        let (word, has_room) = (text[place.clone()].to_lowercase(), words.len() < limit);
        match words.iter_mut().find(|(other, _)| *other == word) {
            Some((_, places)) => places.push(place),
            None if has_room && word.contains(char::is_alphanumeric) => {
                words.push((word, vec![place]))
            }
            None => {}
        }
    }
    let without = |(_, places): (String, Vec<Range<usize>>)| {
        let mut rest = text.to_owned();
        places
            .iter()
            .rev()
            .for_each(|place| rest.replace_range(place.clone(), ""));
        (&text[places[0].clone()], rest)
    };
    words.into_iter().map(without).collect()
}

#[test]
fn every_use_of_a_word_goes() {
    let copies = without_each_word("Card, my card! Lost", 2);
    assert_eq!(
        copies,
        [
            ("Card", ", my ! Lost".into()),
            ("my", "Card,  card! Lost".into())
        ]
    );
}
