//! Tables, TEXTS and PAIRS, through real files.

use std::fs::{self, File};
use std::path::PathBuf;

use cctop_common::Context;
use cctop_common::InputError;
use cctop_tables::pairs::AnswerRows;
use cctop_tables::table::{Cell, Column, Encoding, Table, TableAppender, TableWriter};
use cctop_tables::texts::{Corpus, Source};
use proptest::prelude::*;
use tempfile::TempDir;

fn saved(name: &str, content: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    (folder, path)
}

fn source(path: PathBuf) -> Source {
    Source {
        inputs: vec![path.into()],
        ..Source::default()
    }
}

/// Each row as `id|text`, or the error's message.
fn read(source: &Source) -> Result<Vec<String>, String> {
    let mut rows = Vec::new();
    let outcome = source.each_row(&[], &Context::default(), |row| {
        rows.push(format!("{}|{}", row.id, row.text));
        Ok(())
    });
    outcome.map(|()| rows).map_err(|error| {
        InputError::within(&error)
            .expect("the user's fault")
            .message
            .clone()
    })
}

fn rows(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let (_folder, path) = saved(name, content);
    read(&source(path))
}

fn columns() -> Vec<Column> {
    ["id", "text"].map(|name| Column::Text(name.into())).into()
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let clean = "id,text\n007,\"café, bitte\"\n8,\"two\nlines\"\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants: [(&str, &[u8]); 12] = [
        ("a.csv", "id,text\n007,\"cafe\u{301}, bitte\"\n\u{feff}id,text\n8,\"two\nlines\" \n".as_bytes()),
        ("no-extension", clean.as_bytes()),
        ("no-extension", "\u{feff}{\"id\":\"007\",\"text\":\"café, bitte\"}\r{\"id\":8,\"text\":\"two\\nlines\"}".as_bytes()),
        ("a.csv", clean.as_bytes()),
        ("a.CSV", &utf16),
        ("a.csv", &format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("a.csv", "sep=;\nID;Text\n007;café, bitte\n8;\"two\nlines\"".as_bytes()),
        ("a.csv", "Tickets, March\n\n,\n Id , TEXT ,\n007,\"café, bitte\",\n,,\n\n8,\"two\nlines\"\n,\n".as_bytes()),
        ("a.csv", "text\tid\ncafé, bitte\t007\n\"two\nlines\"\t8\n".as_bytes()),
        ("a.csv", "id,text\r007,\"café, bitte\"\r8,\"two\rlines\"\r".as_bytes()),
        ("a.tsv", "id\ttext\n007\t café, bitte \n8\t\"two\nlines\"\n".as_bytes()),
        ("a.jsonl", "{\"id\":\"007\",\"text\":\"café, bitte\"}\n\n{\"text\":\"two\\nlines\",\"id\":8,\"more\":[1]}".as_bytes()),
    ];
    for (number, (name, content)) in variants.into_iter().enumerate() {
        assert_eq!(
            rows(name, content),
            Ok(vec!["007|café, bitte".into(), "8|two\nlines".into()]),
            "variant {number}"
        );
    }
}

#[test]
fn rows_without_ids_are_numbered_and_an_empty_text_keeps_its_row() {
    assert_eq!(
        rows("a.txt", "a, \"b\n\nc\r\n").unwrap(),
        ["0|a, \"b", "1|c"]
    );
    assert_eq!(
        rows("a.csv", "text\na\n\"\"\nc\n").unwrap(),
        ["0|a", "1|", "2|c"]
    );
    assert_eq!(
        rows("a.csv", "text,label\na,x\n,y\n").unwrap(),
        ["0|a", "1|"]
    );
}

#[test]
fn a_fault_names_its_row_and_its_cause() {
    let endless = format!("text\n{}", "a".repeat(33 << 20));
    let long = format!("text\n{}", "a".repeat(5 << 20));
    let wide = format!("id,text\n{}", ",".repeat(100_000));
    let deep = format!(
        "{{\"text\":\"a\",\"b\":{}{}}}",
        "[".repeat(128),
        "]".repeat(128)
    );
    let faults: [(&str, &[u8], &str); 17] = [
        (
            "a.csv",
            long.as_bytes(),
            "row 2: its text is longer than the limit of 4 MiB",
        ),
        (
            "a.csv",
            wide.as_bytes(),
            "row 2: it has more than the limit of 100000 columns",
        ),
        (
            "a.jsonl",
            deep.as_bytes(),
            "row 1: it is nested deeper than the limit",
        ),
        (
            "a.tsv",
            b"id\ttext\n1\ta\n2\t\"b\n3\tc\n4\tsay \"d\"\n",
            "row 3: a quote opens here",
        ),
        ("a.xls", b"\xd0\xcf\x11\xe0", "old .xls workbook"),
        ("a.json", b"[{\"text\":\"a\"},\n", "the array never ends"),
        (
            "a.json",
            b"{\"body\":\"a\",\"tags\":[]}",
            "no column `text`",
        ),
        (
            "a.csv",
            b"id;body\n1;a\n",
            "no column `text`; its columns are `id`, `body`",
        ),
        ("a.csv", b"text,text\na,b\n", "2 columns named `text`"),
        ("a.csv", b"id,text\n1,a\n2,b,c\n", "row 3: it has 3 cells"),
        (
            "a.csv",
            b"id,text\r\n\r\n1,\"a\r\nb\"\r\n2,b,c\r\n",
            "row 5: it has 3 cells",
        ),
        (
            "a.csv",
            b"id,text\n1,a\n2,\"b\n3,c\n",
            "row 3: a quote opens here",
        ),
        ("a.csv", b"id,text\n1,caf\xe9\n", "row 2: it is not UTF-8"),
        (
            "a.jsonl",
            b"{\"text\":\"a\"}\n[1]\n",
            "row 2: it is not a JSON object",
        ),
        ("a.csv.gz", b"\x1f\x8b\x08", "cannot read"),
        (
            "a.csv",
            endless.as_bytes(),
            "row 2: it is longer than the limit",
        ),
        (
            "a.txt",
            endless.as_bytes(),
            "row 2: it is longer than the limit",
        ),
    ];
    for (name, content, expected) in faults {
        let message = rows(name, content).unwrap_err();
        assert!(
            message.contains(expected) && message.contains(name),
            "{message}"
        );
    }
}

#[test]
fn a_file_with_no_rows_is_a_fault_only_where_texts_are_needed() {
    for (content, expected) in [("", "is empty"), ("id,text\n", "no texts")] {
        assert_eq!(rows("a.csv", content), Ok(Vec::new()));
        let (_folder, path) = saved("a.csv", content);
        let message = Corpus::read(&source(path), &Context::default())
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected) && message.contains("a.csv"));
    }
}

#[test]
fn a_named_encoding_is_for_the_files_that_need_it() {
    let utf16 = Vec::from_iter("text\ncafe\n".encode_utf16().flat_map(u16::to_le_bytes));
    for (content, encoding, expected) in [
        ("text\ncafé\n".as_bytes(), "latin1", "0|café"),
        ("text\ncafé\n".as_bytes(), "utf-16le", "0|café"),
        (b"text\ncaf\xe9", "latin1", "0|café"),
        (&utf16, "utf-16le", "0|cafe"),
    ] {
        let (_folder, path) = saved("a.csv", content);
        let encoding = Encoding::for_label(encoding.as_bytes());
        assert_eq!(
            read(&Source {
                encoding,
                ..source(path)
            })
            .unwrap(),
            [expected]
        );
    }
}

#[test]
fn a_txt_file_is_a_table_only_if_it_starts_with_a_header() {
    assert_eq!(rows("a.txt", "id\ttext\n7\ta\n").unwrap(), ["7|a"]);
    let (_folder, path) = saved("a.txt", "a\tb\n");
    let mut source = source(path);
    source.columns.text = vec!["subject".into(), "body".into()];
    source.columns.id = Some("key".into());
    assert_eq!(read(&source).unwrap(), ["0|a\tb"]);
}

#[test]
fn json_lines_keep_a_late_key_and_every_digit() {
    let early = "{\"text\":\"a\",\"b\":[\"\\\"[\"]}\n".repeat(2000);
    let found = rows(
        "a.jsonl",
        early + "{\"text\":\"b\",\"id\":123456789012345678901234}",
    );
    assert_eq!(found.unwrap()[2000], "123456789012345678901234|b");
}

#[test]
fn a_parquet_file_with_any_byte_damaged_is_read_or_refused() {
    let (_folder, path) = saved("a.parquet", "");
    let mut writer = TableWriter::new(File::create(&path).unwrap(), &path, columns()).unwrap();
    writer.write(&[Cell::Text("1"), Cell::Text("a")]).unwrap();
    writer.finish().unwrap();
    let bytes = fs::read(&path).unwrap();
    let refused = (0..bytes.len()).filter(|&place| {
        let mut damaged = bytes.clone();
        damaged[place] ^= 1;
        rows("a.parquet", damaged).is_err()
    });
    assert!((1..bytes.len()).contains(&refused.count()));
}

#[test]
fn decimal_commas_are_no_separators() {
    let (_folder, path) = saved("a.csv", "width;height\n1,5;2,5\n3,5;4\n");
    assert_eq!(
        Table::open(&(&path).into(), None, &["id"], &Context::default())
            .unwrap()
            .header(),
        ["width", "height"]
    );
}

#[test]
fn another_encoding_is_read_when_it_is_named() {
    let (_folder, path) = saved("a.csv", b"text\ncaf\xe9\n");
    assert_eq!(
        read(&Source {
            encoding: Encoding::for_label(b"latin1"),
            ..source(path)
        })
        .unwrap(),
        ["0|café"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_format_gives_back_what_was_written(texts in prop::collection::vec("[-=+@＝'\",;|\t\n 1aé語]{0,9}", 1..8)) {
        for name in ["a.csv", "a.tsv.gz", "a.jsonl", "a.xlsx", "a.parquet"] {
            let (_folder, path) = saved(name, "");
            let mut writer = TableWriter::new(File::create(&path).unwrap(), &path, columns()).unwrap();
            texts.iter().for_each(|text| writer.write(&[Cell::Text("x"), Cell::Text(text)]).unwrap());
            writer.finish().unwrap();
            let found: Vec<String> = Table::open(&(&path).into(), None, &["text"], &Context::default()).unwrap().map(|row| row.unwrap().cells[1].clone()).collect();
            prop_assert_eq!(&found, &texts, "{}", name);
        }
    }
}

#[test]
fn appended_rows_follow_the_files_own_layout_and_cannot_become_formulas() {
    let (_folder, path) = saved("a.csv", "Text;note;ID\nfirst;x;1");
    let mut appender = TableAppender::open(&path, columns()).unwrap();
    appender
        .append(&[Cell::Text("-2"), Cell::Text("=SUM(A1)")])
        .unwrap();
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        "Text;note;ID\nfirst;x;1\n'=SUM(A1);;-2\n"
    );
    assert!(
        TableAppender::open(&path, columns()).is_err(),
        "the first holds the lock"
    );
}

/// Each answer as `text text same test`, or the error's message.
fn answers(pairs: &str) -> Result<Vec<String>, String> {
    let (_texts, texts) = saved("texts.csv", "id,text\n1,a\n2,b\n3,c\n4,\n5,a\n6,d\n6,e\n");
    let (_pairs, path) = saved("pairs.csv", pairs);
    let (mut corpus, mut pairs) = (
        Corpus::read(&source(texts), &Context::default()).unwrap(),
        AnswerRows::default(),
    );
    pairs
        .read(&path.into(), None, &mut corpus, &Context::default())
        .map_err(|error| error.message)?;
    let text = |index: usize| &corpus.texts[index].text;
    Ok(pairs
        .answers()
        .iter()
        .map(|pair| {
            format!(
                "{} {} {} {}",
                text(pair.a),
                text(pair.b),
                pair.same().unwrap(),
                pair.test
            )
        })
        .collect())
}

#[test]
fn each_persons_latest_answer_counts_once() {
    let pairs = "id_a,id_b,same,by,at\n1,2,yes,ann,\n2,5,No.,Ann,\n1,2,TRUE,bo,\n1,2,,bo,\n\
                 1,3,1,ann,2026-03-02 10:00\n1,3,0,ann,2026-03-02T10:30:00+01:00\n1,4,yes,,\n1,5,no,,\n";
    assert_eq!(
        answers(pairs).unwrap(),
        ["b a false false", "a b true false", "a c true false"]
    );
}

#[test]
fn times_that_a_spreadsheet_respelt_still_order_the_answers() {
    // The row that cctop appended has a time between the two readings of 3/4/2026.
    for (other, expected) in [
        ("13/4/2026", "a b true false"),
        ("4/13/2026", "a b false false"),
    ] {
        let pairs = format!(
            "id_a,id_b,same,at\n1,2,yes,3/4/2026 9:00\n1,3,no,{other} 1:00 PM\n1,2,no,2026-03-20T10:00:00Z\n"
        );
        assert_eq!(answers(&pairs).unwrap()[0], expected);
    }
    let sorted = "id_a,id_b,same,at\n1,2,yes,3/4/26 1:00 PM\n1,2,no,3/4/26 9:00 AM\n";
    assert_eq!(answers(sorted).unwrap(), ["a b true false"]);
}

#[test]
fn texts_win_over_ids_and_a_held_out_pair_stays_held_out() {
    let pairs = "id_a,id_b,text_a,text_b,same,by,split\n1,99,c,new,yes,,\n1,2,,,no,ann,Test\n2,1,,,no,bo,\n1,3,,,no,,validation\n";
    assert_eq!(
        answers(pairs).unwrap(),
        [
            "c new true false",
            "a b false true",
            "b a false true",
            "a c false true"
        ]
    );
}

#[test]
fn answers_are_read_as_people_and_spreadsheets_spell_them() {
    let read = |word: &str| answers(&format!("id_a,id_b,same\n1.0,2.0,{word}\n")).unwrap();
    for word in ["Same", "WAHR", "VRAI", "ИСТИНА", "DOĞRU", "Sí", "1.00"] {
        assert_eq!(read(word), ["a b true false"], "{word}");
    }
    for word in [
        "different",
        "Not the same",
        "FALSCH",
        "ЛОЖЬ",
        "YANLIŞ",
        "FAŁSZ",
        "0.0",
    ] {
        assert_eq!(read(word), ["a b false false"], "{word}");
    }
    assert!(
        ["?", "N/A", "not sure"]
            .into_iter()
            .all(|word| read(word).is_empty())
    );
}

#[test]
fn a_bad_pair_names_its_row() {
    for (pairs, expected) in [
        (
            "id_a,id_b,same\n1,2,yes\n1,9,no\n",
            "row 3: the id `9` is not among the texts",
        ),
        (
            "id_a,id_b,same\n1,6,yes\n",
            "row 2: the id `6` belongs to several different texts",
        ),
        ("id_a,id_b,same\n1,2,maybe\n", "row 2: `same` is `maybe`"),
        ("id_a,id_b\n1,2\n", "no column `same`"),
        (
            "id_a,text_b,same\n1,b,no\n",
            "no pair of id or text columns",
        ),
    ] {
        let message = answers(pairs).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}
