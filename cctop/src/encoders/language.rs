//! Tells whether texts are in English, which is all that the default encoder reads.

use whatlang::Lang;

/// The start of a text is enough to tell its language.
const BYTES_READ: usize = 1_000;
/// Below this share of English, topics would follow the languages. Above it, the English encoder is better and faster.
const MIN_ENGLISH_SHARE: f64 = 0.6;

/// Each text counts by how sure the detector is of it, so that codes and short titles say little.
pub fn is_english<T: AsRef<str>>(texts: impl Iterator<Item = T>) -> bool {
    // Texts that say nothing leave the default as it is.
    let (mut english, mut all) = (1.0, 1.0);
    for text in texts {
        let text = text.as_ref();
        if let Some(found) = whatlang::detect(&text[..text.floor_char_boundary(BYTES_READ)]) {
            let weight = found.confidence().powi(2);
            english += weight * f64::from(found.lang() == Lang::Eng);
            all += weight;
        }
    }
    english >= MIN_ENGLISH_SHARE * all
}

#[test]
fn only_texts_that_are_mostly_in_another_language_are_not_english() {
    let english = "I was charged twice for my order last week, and nobody has answered my message.";
    let spanish =
        "Me cobraron dos veces por mi pedido la semana pasada y nadie ha respondido a mi mensaje.";
    let mixed = |others: usize, other| {
        std::iter::repeat_n(english, 10 - others).chain(std::iter::repeat_n(other, others))
    };
    assert!(is_english(mixed(1, spanish)) && is_english(["E-4012", "VPN", "42"].into_iter()));
    assert!(!is_english(mixed(8, spanish)) && !is_english(mixed(8, "退款还没有到账")));
}
