use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use super::*;

fn automatic() -> Cleaning {
    Cleaning {
        automatic: true,
        ..Cleaning::default()
    }
}

fn kept(rules: &Cleaning, text: &str) -> String {
    Cleaner::new(rules).unwrap().clean(text).kept.into()
}

#[test]
fn a_ticket_keeps_only_its_own_words() {
    let own = "My card was charged twice & I want it back";
    let older = "The parcel never came to my door.";
    let tickets = [
        "<html><style>p {color: red}</style><p>My card was&nbsp;charged <b>twice</b> &amp; I want it back</p>".into(),
        format!("<div>{own}</div><div>On 3 May 2026, Ann wrote:</div><blockquote><p>{older}</p></blockquote>"),
        format!("From: ann@example.com\nTo: help@example.com\nX-Mailer: Post 2\nSubject: Re: {own}\n"),
        format!("{own}\n\nOn Mon, 3 May 2026 at 10:02, Ann <ann@example.com> wrote:\n> {older}\n>> Hello"),
        format!("ann@example.com writes:\n> {older}\n\n{own}"),
        format!("{own}\nAm 03.05.2026 um 10:02 schrieb Ann Lee:\n{older}"),
        format!("{own}\n-----Original Message-----\n{older}"),
        format!("{own}\n\n________\nFrom: Ann Lee\nSent: Monday\nTo: Help\nSubject: Parcel\n\n{older}"),
        format!("{own}\n-- \nAnn Lee\nExample Ltd"),
    ];
    for ticket in tickets {
        assert_eq!(kept(&automatic(), &ticket), own, "{ticket}");
    }
}

#[test]
fn what_only_looks_like_mail_or_markup_stays() {
    let texts = [
        "How do I centre a <div> if List<String> is empty and a < b?",
        "Why does <br> not work  here?",
        "From: London\nTo: Paris\nDate: 3 May\nProblem: the train was late",
        "Your agent wrote:\nwe will refund you. That never happened.",
        "> only a quote",
        "-----",
    ];
    for text in texts {
        assert_eq!(kept(&automatic(), text), text);
    }
}

#[test]
fn a_forwarded_mail_and_the_quote_under_a_bare_reply_are_the_content() {
    let forward = "Could you take care of this one\n---------- Forwarded message ---------\nFrom: Ann\nSubject: Parcel\n\nIt never came.";
    assert_eq!(
        kept(&automatic(), forward),
        "Could you take care of this one Parcel It never came."
    );
    let bare = "Any update?\n\nFrom: Ann\nSent: Monday\nSubject: Parcel\n\nIt never came.";
    assert_eq!(
        kept(&automatic(), bare),
        "Any update? Parcel It never came."
    );
}

#[test]
fn requested_parts_leave_both_views_unless_nothing_else_is_there() {
    let rules = Cleaning {
        strip: vec![r"^Ref \d+$".into()],
        ignore_words: ["acme", "Acme Bank", "C++", "银行"]
            .map(String::from)
            .into(),
        ..Cleaning::default()
    };
    let cleaner = Cleaner::new(&rules).unwrap();
    let cleaned = cleaner.clean("Ref 12\nACME  bank and acmes use c++ 在银行里");
    assert_eq!([cleaned.kept, cleaned.whole], ["and acmes use 在 里"; 2]);
    assert_eq!(kept(&rules, "Acme!"), "Acme!");
    let broken = Cleaning {
        strip: vec!["(".into()],
        ..rules
    };
    assert!(
        Cleaner::new(&broken)
            .unwrap_err()
            .to_string()
            .contains("unclosed group")
    );
}

#[test]
fn a_disclaimer_is_boilerplate_and_a_form_is_not() {
    const DISCLAIMER: &str = "This message is confidential. Delete it if it is not for you.";
    const FORM: &str = "Please grant access to this share.";
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut prose = |subject: u8| {
        let word =
            |_| String::from_iter([b'a' + subject, rng.random_range(b'a'..=b'z')].map(char::from));
        Vec::from_iter((0..8).map(word)).join(" ")
    };
    let ticket = |number: usize| {
        let form = if number.is_multiple_of(5) { FORM } else { "" };
        let disclaimer = if number.is_multiple_of(3) {
            DISCLAIMER
        } else {
            ""
        };
        format!("{}. {form} {disclaimer}", prose((number % 5) as u8))
    };
    let texts = Vec::from_iter((0..300).map(ticket));
    let rules = Cleaner::new(&automatic())
        .unwrap()
        .learn(texts.iter().map(String::as_str));
    assert_eq!(
        kept(&rules, &format!("No sound. {FORM} {DISCLAIMER}")),
        format!("No sound. {FORM}")
    );
    assert_eq!(kept(&rules, DISCLAIMER), DISCLAIMER);
}

#[test]
fn any_mixture_keeps_some_content_and_lists_its_drops_in_order() {
    let pieces = [
        "<p>",
        "</p>",
        "<blockquote>",
        "</blockquote>",
        "\n",
        "> ",
        "-- \n",
        "From: é@b\n",
        "Subject: ",
        "naïve ",
        "On 1:00 x wrote:\n",
        "-----",
        "日本語",
        "\t",
        "To: x\n",
    ];
    let cleaner = Cleaner::new(&automatic()).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..2000 {
        let text = String::from_iter(
            (0..rng.random_range(1..14)).map(|_| *pieces.choose(&mut rng).unwrap()),
        );
        let has_content = |text: &str| text.contains(char::is_alphanumeric);
        assert_eq!(
            has_content(&cleaner.clean(&text).kept),
            has_content(&text),
            "{text:?}"
        );
        let dropped = cleaner.dropped(&text);
        assert!(
            dropped
                .windows(2)
                .all(|two| two[0].bytes.end <= two[1].bytes.start),
            "{text:?}"
        );
        assert!(
            dropped
                .iter()
                .all(|part| text.get(part.bytes.clone()).is_some())
        );
    }
}
