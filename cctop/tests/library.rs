//! The library as a program uses it, with real workers and the stored model's small encoder.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use cctop::active::{Annotated, Annotator, AskOptions, Question, Reply, annotate};
use cctop::arrow_array::cast::AsArray;
use cctop::arrow_array::types::{Float64Type, Int64Type};
use cctop::arrow_array::{RecordBatch, record_batch};
use cctop::{
    CancelToken, Cancelled, Client, Context, Destination, EmbedOptions, Event, InputError,
    LocalOptions, PredictOptions, Source, TableInput, UpdateOptions,
};
use std::os::unix::fs::PermissionsExt;
use tempfile::TempDir;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A client whose workers each note their process id in the folder's file `started`.
fn client(folder: &TempDir) -> Client {
    let worker_program = folder.path().join("worker");
    let (worker, started) = (
        in_project("target/release/cctop-worker"),
        folder.path().join("started"),
    );
    let script = format!("#!/bin/sh\necho $$ >> {started:?}\nexec {worker:?} \"$@\"\n");
    // Written by another process, since a file that this one holds open for writing may not be run.
    let mut write = std::process::Command::new("sh");
    write
        .args(["-c", r#"printf %s "$0" > "$1""#, &script])
        .arg(&worker_program)
        .status()
        .unwrap();
    std::fs::set_permissions(&worker_program, PermissionsExt::from_mode(0o700)).unwrap();
    Client::local(LocalOptions {
        worker_program,
        ..Default::default()
    })
    .unwrap()
}

fn started_workers(folder: &TempDir) -> Vec<String> {
    let ids = std::fs::read_to_string(folder.path().join("started")).unwrap_or_default();
    ids.lines().map(String::from).collect()
}

fn is_running(process: &str) -> bool {
    let probe = std::process::Command::new("sh")
        .args(["-c", "kill -0 $0", process])
        .output();
    probe.unwrap().status.success()
}

fn with_stored_model(texts: impl Into<TableInput>) -> PredictOptions {
    PredictOptions {
        model: in_project("tests/stored/v2/model"),
        texts: Source::new(texts),
        ..Default::default()
    }
}

fn predict(client: &Client, options: PredictOptions, context: &Context) -> Result<RecordBatch> {
    Ok(cctop::predict(client, options, context)?.next().unwrap()?)
}

#[test]
fn batches_give_what_a_file_gives_and_one_worker_serves_every_call() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (client, context) = (client(&folder), Context::default());
    let file = folder.path().join("texts.csv");
    std::fs::write(
        &file,
        "key,body\n7,=my card is lost\n8,\n9,where is my parcel\n",
    )?;
    let batch = record_batch!(
        ("key", Int64, [7, 8, 9]),
        (
            "body",
            Utf8,
            [Some("=my card is lost"), None, Some("where is my parcel")]
        )
    )?;
    let batches = TableInput::batches("texts", [batch.slice(0, 1), batch.slice(1, 2)]);

    let mut options = with_stored_model(batches.clone());
    options.keep = vec!["body".into()];
    let found = predict(&client, options, &context)?;
    let expected = predict(&client, with_stored_model(&file), &context)?;
    assert_eq!(found.columns()[..6], *expected.columns());
    assert_eq!(
        Vec::from_iter(found["id"].as_string::<i32>().iter().flatten()),
        ["7", "8", "9"]
    );
    // A text is not escaped as it is for a spreadsheet, and a row without one has no topic.
    assert_eq!(
        found["body"].as_string::<i32>().value(0),
        "=my card is lost"
    );
    let topics = found["topic_id"].as_primitive::<Int64Type>();
    assert_eq!(
        Vec::from_iter(topics.iter().map(|topic| topic.is_some())),
        [true, false, true]
    );
    assert!(found["confidence"].as_primitive::<Float64Type>().value(0) > 0.0);

    let options = EmbedOptions {
        texts: Source::new(batches),
        model: Some(in_project("tests/stored/v2/model")),
        ..Default::default()
    };
    let vectors = cctop::embed(&client, options, &context)?;
    let lengths = vectors
        .outer_iter()
        .map(|vector| vector.dot(&vector).round());
    assert_eq!(Vec::from_iter(lengths), [1.0, 0.0, 1.0]);

    let [worker] = &started_workers(&folder)[..] else {
        panic!("{:?}", started_workers(&folder))
    };
    assert!(is_running(worker));
    drop(client);
    assert!(!is_running(worker));
    Ok(())
}

#[test]
fn a_fault_in_the_input_is_returned_before_any_worker_starts() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let texts = TableInput::batches("tickets", [record_batch!(("note", Utf8, ["hello"]))?]);
    let error = predict(
        &client(&folder),
        with_stored_model(texts),
        &Context::default(),
    )
    .unwrap_err();
    let message = &InputError::within(&error).unwrap().message;
    assert_eq!(
        message,
        "`tickets` has no column `body`; its columns are `note`"
    );
    assert!(started_workers(&folder).is_empty());
    Ok(())
}

#[test]
fn a_cancelled_operation_leaves_nothing_behind_and_the_client_goes_on() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let client = client(&folder);
    let cancel = CancelToken::default();
    let token = cancel.clone();
    let mut context = Context::new(move |event| {
        if matches!(event, Event::Progress(_) | Event::JobEnded { .. }) {
            token.cancel();
        }
    });
    context.cancel = cancel;
    let options = with_stored_model(in_project("tests/stored/v2/texts.csv"));
    let output = Destination::File {
        path: folder.path().join("topics.csv"),
        force: false,
    };

    let error = cctop::predict_to(&client, options.clone(), &output, &context).unwrap_err();
    assert!(error.is::<Cancelled>(), "{error:?}");
    assert!(!is_running(&started_workers(&folder)[0]));
    assert_eq!(
        folder.path().read_dir()?.count(),
        2,
        "only the script and its notes are there"
    );

    assert_eq!(
        cctop::predict_to(&client, options, &output, &Context::default())?.texts,
        40
    );
    assert!(output.name().exists());
    Ok(())
}

/// Says that texts belong together if they are about equally long, and passes on every third question.
struct ByLength {
    asked: usize,
}

impl Annotator for ByLength {
    fn name(&self) -> &str {
        "ruler"
    }

    fn batch_size(&self) -> usize {
        4
    }

    fn answer(&mut self, questions: &[Question]) -> Result<Vec<Option<Reply>>> {
        assert!(questions.len() <= 4);
        let reply = |question: &Question| {
            self.asked += 1;
            let Question::Pair(a, b) = question else {
                panic!("pairs are the default")
            };
            (!self.asked.is_multiple_of(3))
                .then(|| Reply::Same(a.text.len().abs_diff(b.text.len()) < 20))
        };
        Ok(questions.iter().map(reply).collect())
    }
}

#[test]
fn any_annotator_can_answer_and_an_update_learns_from_it() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (client, events) = (client(&folder), Arc::new(Mutex::new(Vec::new())));
    let heard = events.clone();
    let context = Context::new(move |event| heard.lock().unwrap().push(event));
    let (model, answers) = (
        in_project("tests/stored/v2/model"),
        folder.path().join("answers.csv"),
    );
    let texts = Source::new(in_project("tests/stored/v2/texts.csv"));
    let options = AskOptions {
        texts: texts.clone(),
        answers: answers.clone(),
        model: Some(model.clone()),
        tune: Some(false),
        ..Default::default()
    };

    let mut annotator = ByLength { asked: 0 };
    let done = annotate(&client, options, &mut annotator, 10, &context)?;
    assert_eq!(
        (done, annotator.asked),
        (
            Annotated {
                answers: 10,
                added: 10
            },
            14
        )
    );
    assert_eq!(
        std::fs::read_to_string(&answers)?.matches(",ruler").count(),
        10
    );
    let read = Event::Info("Read 40 texts: 0 empty, 0 repeated.".into());
    assert!(events.lock().unwrap().contains(&read));

    let options = UpdateOptions {
        model,
        texts,
        answers: vec![answers.into()],
        output: folder.path().join("next"),
        ..Default::default()
    };
    assert_eq!(cctop::update(&client, options, &context)?.new_answers, 10);
    assert_eq!(started_workers(&folder).len(), 1);
    Ok(())
}
