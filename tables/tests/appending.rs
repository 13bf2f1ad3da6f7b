//! Adding rows to a PAIRS file that crashes and spreadsheets have been at.

use std::fs;
use std::path::{Path, PathBuf};

use cctop_common::Context;
use cctop_tables::pairs::{Action, AnswerRow, AnswerRows, Draw, Layout};
use cctop_tables::table::{Encoding, TableAppender};
use cctop_tables::texts::Corpus;
use tempfile::TempDir;

fn saved(name: &str, content: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    (folder, path)
}

fn corpus() -> Corpus {
    let mut corpus = Corpus::default();
    for (id, text) in ["plain", "two\nlines, \"quoted\"", "退款 é"]
        .iter()
        .enumerate()
    {
        corpus.intern(text.to_string(), &id.to_string());
    }
    corpus
}

fn open(path: &Path) -> TableAppender {
    TableAppender::open(path, Layout::Audit.columns()).unwrap()
}

fn append(file: &mut TableAppender, pair: &AnswerRow) {
    Layout::Audit
        .with_cells(pair, &corpus().texts, |cells| file.append(cells))
        .unwrap();
}

fn read(path: &Path) -> AnswerRows {
    let mut pairs = AnswerRows::default();
    pairs
        .read(&path.into(), None, &mut corpus(), &Default::default())
        .unwrap();
    pairs
}

fn by_ana(a: usize, b: usize, same: Option<bool>) -> AnswerRow {
    AnswerRow {
        by: "ana".into(),
        ..AnswerRow::pair(a, b, same)
    }
}

#[test]
fn a_file_cut_at_any_byte_of_its_last_row_keeps_the_rows_before() {
    for name in ["a.csv", "a.tsv", "a.jsonl"] {
        let (_folder, path) = saved(name, "");
        let (first, last) = (by_ana(0, 2, Some(true)), by_ana(0, 1, Some(false)));
        append(&mut open(&path), &first);
        let start = fs::read(&path).unwrap().len();
        append(&mut open(&path), &by_ana(1, 2, Some(true)));
        let bytes = fs::read(&path).unwrap();
        // Without its line break alone, the row is whole.
        for cut in start + 1..bytes.len() - 1 {
            fs::write(&path, &bytes[..cut]).unwrap();
            let mut file = open(&path);
            append(&mut file, &last);
            assert_eq!(
                read(&path).rows,
                [first.clone(), last.clone()],
                "{name} {cut}"
            );
            let kept = fs::read(file.set_aside.unwrap()).unwrap();
            assert!(kept.ends_with(&[&bytes[start..cut], b"\n"].concat()));
        }
        fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
        append(&mut open(&path), &last);
        assert_eq!(read(&path).rows.len(), 3);
    }
}

#[test]
fn a_stray_quote_further_up_is_no_tear_and_nor_are_short_rows() {
    for content in [
        "text_a,text_b,same\n\"a,b,yes\nc,d,no\n",
        "text_a,text_b,same,note\na,b,yes\nc,d,no",
    ] {
        let (_folder, path) = saved("a.csv", content);
        assert!(open(&path).set_aside.is_none());
        assert_eq!(fs::read_to_string(&path).unwrap(), content);
    }
}

#[test]
fn widening_changes_only_the_header() {
    let more = "id_a;id_b;by;at;split;action;audit";
    let (_folder, path) = saved("a.csv", "\u{feff}Round 1\r\nText A;Text B;Same\r\na;b;yes");
    let mut file = open(&path).widen().unwrap();
    append(&mut file, &by_ana(0, 2, Some(false)));
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        format!(
            "\u{feff}Round 1\r\nText A;Text B;Same;{more}\r\na;b;yes\nplain;退款 é;no;0;2;ana;;;;\r\n"
        )
    );
    assert!(file.is_current() && TableAppender::open(&path, Vec::new()).is_err());

    // The reader takes its columns from the first thousand objects.
    let bare = "{\"text_a\":\"a}\",\"text_b\":\"b\",\"same\":true}\n".repeat(1001);
    let (_folder, path) = saved("a.jsonl", bare);
    let drawn = AnswerRow {
        test: true,
        draw: Some(Box::new(Draw {
            model: "1e5".into(),
            within: true,
            weight: 12,
        })),
        ..by_ana(0, 2, Some(false))
    };
    append(&mut open(&path).widen().unwrap(), &drawn);
    assert_eq!(read(&path).rows.pop(), Some(drawn));
}

#[test]
fn a_file_gets_a_byte_order_mark_with_its_first_letter_beyond_ascii() {
    let (_folder, path) = saved("a.csv", "");
    let mut file = open(&path);
    let rows = [(0, 1), (0, 2), (1, 2)].map(|(a, b)| by_ana(a, b, Some(true)));
    for (row, start) in rows.iter().zip(["id_a", "\u{feff}id_a", "\u{feff}id_a"]) {
        append(&mut file, row);
        assert!(fs::read_to_string(&path).unwrap().starts_with(start));
        assert!(file.is_current() && TableAppender::open(&path, Vec::new()).is_err());
    }
    assert_eq!(read(&path).rows, rows);
}

#[test]
fn json_that_is_not_in_lines_is_not_appended_to() {
    let row = "{\"text_a\":\"a\",\"text_b\":\"b\",\"same\":NaN}";
    for content in [
        format!("[{row}]"),
        format!("{{\"rows\":[{row}]}}"),
        row.replace(',', ",\n"),
    ] {
        let (_folder, path) = saved("a.json", &content);
        assert!(TableAppender::open(&path, Layout::Audit.columns()).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), content);
    }
    let (_folder, path) = saved("a.json", row);
    assert!(open(&path).set_aside.is_none());
}

#[test]
fn writing_over_a_file_or_replacing_it_shows() {
    let (folder, path) = saved("a.csv", "id_a,id_b,same\n");
    let file = open(&path);
    fs::write(&path, "id_a,id_b,same\n1,2,no\n").unwrap();
    assert!(!file.is_current());
    drop(file);
    let file = open(&path);
    fs::copy(&path, folder.path().join("copy")).unwrap();
    assert!(file.is_current());
    fs::rename(folder.path().join("copy"), &path).unwrap();
    assert!(!file.is_current());
}

#[test]
fn only_utf8_is_appended_to_and_it_reads_back_under_any_encoding_flag() {
    let (_folder, path) = saved("a.csv", b"text_a,text_b,same\ncaf\xe9,b,yes\n");
    let error = TableAppender::open(&path, Layout::Audit.columns()).err();
    assert!(error.unwrap().to_string().ends_with("it is not UTF-8"));

    let (_other, utf8) = saved("a.csv", "text_a,text_b,same\ncafé,b,yes\n");
    for path in [path, utf8] {
        let (mut corpus, encoding) = (Corpus::default(), Encoding::for_label(b"latin1"));
        AnswerRows::default()
            .read(&(&path).into(), encoding, &mut corpus, &Context::default())
            .unwrap();
        assert_eq!(corpus.texts[0].text, "café");
    }
}

#[test]
fn an_undo_withdraws_one_persons_answer_and_a_skip_none() {
    let blank = |action, by: &str| AnswerRow {
        action: Some(action),
        by: by.into(),
        ..AnswerRow::pair(1, 0, None)
    };
    let answers = |rows: &[AnswerRow]| {
        let (_folder, path) = saved("a.csv", "");
        rows.iter().for_each(|row| append(&mut open(&path), row));
        Vec::from_iter(
            read(&path)
                .answers()
                .iter()
                .map(|pair| pair.same().unwrap()),
        )
    };
    let (yes, no) = (by_ana(0, 1, Some(true)), by_ana(0, 1, Some(false)));
    assert_eq!(answers(&[yes.clone(), blank(Action::Skip, "ana")]), [true]);
    assert_eq!(answers(&[yes.clone(), blank(Action::Undo, "ben")]), [true]);
    assert!(answers(&[yes.clone(), yes.clone(), blank(Action::Undo, "ana")]).is_empty());
    assert_eq!(answers(&[yes, blank(Action::Undo, "ana"), no]), [false]);
}
