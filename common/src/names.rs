//! Labels, people and keywords, which people type in more than one way.

use crate::InputError;
use crate::error::excerpt;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

const MAX_NAME_CHARACTERS: usize = 200;
const MAX_DESCRIPTION_CHARACTERS: usize = 1000;

/// Returns the name of a topic or a group as it is saved, with single spaces.
pub fn check_name(typed: &str) -> Result<String, InputError> {
    let name = Vec::from_iter(typed.split_whitespace()).join(" ");
    if name.is_empty()
        || name.chars().count() > MAX_NAME_CHARACTERS
        || typed.trim().contains(char::is_control)
    {
        let hint = format!("a name is one line of 1 to {MAX_NAME_CHARACTERS} characters");
        return Err(InputError::new(
            format!("`{}` cannot be a name", excerpt(typed, 40)),
            hint,
        ));
    }
    Ok(name)
}

/// Returns a description as it is saved, on one line.
pub fn check_description(typed: &str) -> Result<String, InputError> {
    if typed.chars().count() > MAX_DESCRIPTION_CHARACTERS {
        let hint = format!("a description has {MAX_DESCRIPTION_CHARACTERS} characters at most");
        return Err(InputError::new(
            format!("the description `{}` is too long", excerpt(typed, 40)),
            hint,
        ));
    }
    Ok(excerpt(typed, MAX_DESCRIPTION_CHARACTERS))
}

/// Equal for two spellings of one name, which differ in letter case, spacing, Unicode form, the shape
/// of a dash or an apostrophe, or a full stop at the end. `3` and `3.0` are one name too.
pub fn normalize_label(name: &str) -> String {
    let letters = name.nfkc().filter_map(|letter| match letter {
        // A soft hyphen, a space of no width, the marks of direction and the byte order mark.
        '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => None,
        '‐'..='—' | '−' => Some('-'),
        '‘' | '’' => Some('\''),
        other => Some(other),
    });
    // By way of capitals, so that `ß` meets `SS` and `ς` meets `Σ`.
    let folded: String = (letters.flat_map(char::to_uppercase))
        .flat_map(char::to_lowercase)
        .collect();
    let spaced = Vec::from_iter(folded.split_whitespace()).join(" ");
    let unstopped = spaced.strip_suffix('.').filter(|rest| !rest.is_empty());
    without_zero_fraction(unstopped.unwrap_or(&spaced)).into()
}

/// Whether these spell one label, name or person.
pub fn same(a: &str, b: &str) -> bool {
    normalize_label(a) == normalize_label(b)
}

/// Writes several names in one cell, with `|` between them. A `|` within a name becomes `\|`.
pub fn join(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(
        names
            .into_iter()
            .map(|name| name.as_ref().replace('|', r"\|")),
    )
    .join("|")
}

/// The distinct names in a cell that [`join`] or a person wrote.
pub fn split(cell: &str) -> Vec<String> {
    let mut names = Names::default();
    for name in cell
        .replace(r"\|", "\0")
        .split('|')
        .map(str::trim)
        .filter(|name| !name.is_empty())
    {
        names.number(without_zero_fraction(&name.replace('\0', "|")));
    }
    names.names
}

/// `3` for `3.0`, since a column of whole numbers with a gap in it is often saved with decimals.
pub fn without_zero_fraction(name: &str) -> &str {
    let is_whole = |(whole, fraction): &(&str, &str)| {
        let digits = whole.strip_prefix('-').unwrap_or(whole);
        let all =
            |part: &str, allowed: fn(u8) -> bool| !part.is_empty() && part.bytes().all(allowed);
        all(digits, |byte| byte.is_ascii_digit()) && all(fraction, |byte| byte == b'0')
    };
    (name.split_once('.').filter(is_whole)).map_or(name, |(whole, _)| whole)
}

/// The one of the `known` names that `name` was probably meant to be: it differs by a plural, a slip
/// of the finger, an accent or punctuation. `None` if `name` is among them.
pub fn near_miss<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (name, mut nearest) = (normalize_label(name), None);
    let own = Outline::of(&name);
    for candidate in known {
        let spelling = normalize_label(candidate);
        if spelling == name {
            return None;
        }
        if let Some(edits) = own.edits_to(&Outline::of(&spelling))
            && nearest.is_none_or(|(fewest, _)| edits < fewest)
        {
            nearest = Some((edits, candidate));
        }
    }
    nearest.map(|(_, candidate)| candidate)
}

/// A plain name without its accents and punctuation.
struct Outline {
    letters: String,
    /// Digits and words of one letter, which tell `Tier 1` from `Tier 2` and `Plan A` from `Plan B`.
    marks: String,
}

impl Outline {
    /// The cost of comparing grows with the square of this.
    const MAX_LETTERS: usize = 200;

    fn of(name: &str) -> Self {
        let is_accent = |letter: &char| ('\u{300}'..='\u{36f}').contains(letter);
        let bare: String = name.nfd().filter(|letter| !is_accent(letter)).collect();
        let words = bare.split(|letter: char| !letter.is_alphanumeric());
        let marks = words.clone().flat_map(|word| {
            (word.chars()).filter(move |letter| letter.is_numeric() || word.len() == 1)
        });
        Self {
            marks: marks.collect(),
            letters: (words.flat_map(str::chars).take(Self::MAX_LETTERS)).collect(),
        }
    }

    fn edits_to(&self, other: &Self) -> Option<usize> {
        let (own, others) = (&self.letters, &other.letters);
        if own == others && own.contains(char::is_alphabetic) {
            return Some(0);
        }
        let is_plural = |many: &str, one: &str| {
            many.strip_prefix(one)
                .is_some_and(|end| end == "s" || end == "es")
                || (many.strip_suffix("ies"))
                    .is_some_and(|stem| one.strip_suffix('y') == Some(stem))
        };
        let allowed = match own.chars().count().min(others.chars().count()) {
            _ if self.marks != other.marks || own == others => return None,
            3.. if is_plural(own, others) || is_plural(others, own) => return Some(1),
            0..5 => return None,
            5..12 => 1,
            _ => 2,
        };
        Some(strsim::osa_distance(own, others)).filter(|&edits| edits <= allowed)
    }
}

/// Numbers for names, in order of first appearance.
#[derive(Default)]
pub struct Names {
    pub names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Names {
    pub fn number(&mut self, name: &str) -> usize {
        *self
            .numbers
            .entry(normalize_label(name))
            .or_insert_with(|| {
                self.names.push(name.into());
                self.names.len() - 1
            })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.numbers.get(&normalize_label(name)).copied()
    }

    /// The names that look like lists of tags: they have a separator, or each word is a name too.
    pub fn lists(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| {
            let is_name = |word| self.numbers.contains_key(&normalize_label(word));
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

#[test]
fn spellings_of_one_name_are_the_same() {
    for (a, b) in [
        (" Credit\u{a0} card. ", "credit card"),
        ("STRASSE", "Straße"),
        ("ΟΔΟΣ", "οδος"),
        ("Can’t sign–in\u{200b}", "can't sign-in"),
        ("3.0", "3"),
        ("-1.00", "-1"),
    ] {
        assert!(same(a, b), "{a}");
    }
    for (a, b) in [("3.1", "3.10"), ("30", "3"), ("v3.0", "v3"), ("C++", "C")] {
        assert!(!same(a, b), "{a}");
    }
}

#[test]
fn a_near_miss_is_told_from_a_new_name() {
    let known = [
        "Credit card",
        "Sign-in",
        "Fee",
        "Delivery",
        "Café",
        "Tier 1",
        "Plan A",
        "12",
    ];
    let misses = [
        "credit cards",
        "signin",
        "Fees",
        "Deliveries",
        "cafe",
        "Teir 1",
    ];
    for (name, meant) in misses.into_iter().zip(known) {
        assert_eq!(near_miss(name, known), Some(meant));
    }
    for name in [
        "CREDIT CARD",
        "Debit card",
        "Sign-up",
        "Few",
        "Tier 2",
        "Plan B",
        "1.2",
    ] {
        assert_eq!(near_miss(name, known), None, "{name}");
    }
}

#[test]
fn several_names_come_back_from_one_cell() {
    let names = ["Lost", "A|B", "c d"];
    assert_eq!(split(&join(names)), names);
    assert_eq!(split(" Lost | lost ||3.0"), ["Lost", "3"]);
}
