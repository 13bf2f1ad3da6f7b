//! Hides e-mail addresses, and phone, card and account numbers.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The shortest phone numbers have seven digits.
const MIN_DIGITS: usize = 7;

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r"(?<email>[\w.!#$%&'*+=^`{|}~-]+(?:@|%40|＠)[\w-]+(?:\.[\w-]+)*)",
        r"(?<iban>\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?\d{1,3})?\b)",
        // Up to three separators come between two digits, as in `(030) - 123`.
        r"[+(]{0,2}\d(?:[\s()./\p{Pd}]{0,3}\d)+",
    ];
    Regex::new(&parts.join("|")).expect("it is a pattern")
});
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let date =
        r"^\(?(?:(?:19|20)\d\d[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./](?:19|20)\d\d)(?: \d\d?)?$";
    Regex::new(date).expect("it is a pattern")
});

pub fn mask(text: &str) -> Cow<'_, str> {
    PATTERN.replace_all(text, |found: &Captures| {
        let digits = found[0]
            .chars()
            .filter(|letter| letter.is_numeric())
            .count();
        match found.name("email") {
            Some(_) => "[email]".to_owned(),
            None if digits >= MIN_DIGITS && !DATE.is_match(&found[0]) => "[number]".to_owned(),
            None => found[0].to_owned(),
        }
    })
}

#[test]
fn contacts_and_cards_go_and_dates_and_amounts_stay() {
    let numbers = [
        "+49 (30) 1234-567",
        "(415) 555-0132",
        "555.0132",
        "4111 1111 1111 1111",
        "4111\u{a0}1111–1111\n1111",
        "DE89 3704 0044 0532 0130 00",
        "０３-１２３４-５６７８",
    ];
    for number in numbers {
        assert_eq!(
            mask(&format!("Use {number}, please")),
            "Use [number], please"
        );
    }
    assert_eq!(
        mask("<o'neil+x@mail.example.org>, jürgen@büro.de."),
        "<[email]>, [email]."
    );
    let kept =
        "On 2026-03-04 10:15 and 4/3/2026 I paid $1,250.00 for order 12345, error 0x80070 @ home";
    assert_eq!(mask(kept), kept);
}
