//! The commands that come after the page, spelt so that they can be pasted.

use std::path::{Path, PathBuf};

use cctop::active::AskOptions;
use cctop_common::model::DEFAULT_MAX_TOKENS;

use super::options::Step;

pub fn after_audit(options: &AskOptions) -> Vec<Step> {
    let model = options.model.as_ref().expect("--audit requires it");
    let words = [
        vec!["eval".into(), word(model)],
        inputs(options, answer_files(options)),
    ];
    vec![step("Score the model", words.concat())]
}

pub fn after_asking(options: &AskOptions, tokens: usize) -> Vec<Step> {
    let (mut learn, name) = match &options.model {
        Some(model) => (vec!["update".into(), word(model)], "next-model"),
        None => (vec!["train".into()], "model"),
    };
    learn.extend(inputs(options, answer_files(options)));
    if options.model.is_none() {
        learn.extend(flag(
            "--classes",
            options
                .classes
                .list
                .iter()
                .filter_map(|table| table.path())
                .map(word),
        ));
        learn.extend(options.classes.closed.then(|| "--closed".into()));
        learn.extend(flag("--encoder", &options.encoder.name));
        learn.extend(flag("--strip", &options.cleaning.strip));
        learn.extend(flag("--ignore-words", &options.cleaning.ignore_words));
        learn.extend(options.cleaning.raw.then(|| "--raw-texts".into()));
        learn.extend(flag(
            "--max-tokens",
            (tokens != DEFAULT_MAX_TOKENS && options.texts.vectors.is_none()).then_some(tokens),
        ));
        learn.extend((options.tune != Some(true)).then(|| "--frozen".into()));
    }
    learn.extend(flag("--seed", (options.seed != 0).then_some(options.seed)));
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    let mut names = std::iter::once(name.to_owned()).chain(numbered);
    let output = names.find(|name| !Path::new(name).exists());
    learn.extend(flag("-o", output.as_ref()));
    // A file of its own lets the audit start while this page holds the lock on the first.
    let own_file = options.answers.with_extension("audit.csv");
    let others = answer_files(options).filter(|&path| path != own_file);
    let audit = [
        vec!["ask".into()],
        inputs(options, std::iter::once(&*own_file).chain(others)),
        flag("--model", output),
        flag("--audit", Some(300)),
    ];
    vec![
        step("Make the model", learn),
        step("Then measure it", audit.concat()),
    ]
}

fn answer_files(options: &AskOptions) -> impl Iterator<Item = &Path> {
    let others = options
        .other_answers
        .iter()
        .filter_map(|table| table.path());
    std::iter::once(&*options.answers).chain(others)
}

fn inputs<'a>(options: &AskOptions, pairs: impl IntoIterator<Item = &'a Path>) -> Vec<String> {
    let (source, columns) = (&options.texts, &options.texts.columns);
    [
        source
            .inputs
            .iter()
            .filter_map(|table| table.path())
            .map(word)
            .collect(),
        flag("--vectors", source.vectors_path().map(word)),
        flag("--pairs", pairs.into_iter().map(word)),
        flag("--text-column", &columns.text),
        flag("--id-column", &columns.id),
        Vec::from_iter(source.lines.then(|| "--lines".into())),
        flag(
            "--encoding",
            source.encoding.map(|encoding| encoding.name()),
        ),
    ]
    .concat()
}

fn flag(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let words = values.into_iter().map(|value| match value.to_string() {
        value if value.starts_with('-') => vec![format!("{name}={value}")],
        value => vec![name.into(), value],
    });
    words.flatten().collect()
}

fn word(path: impl Into<PathBuf>) -> String {
    match path.into().display().to_string() {
        path if path.starts_with('-') => format!("./{path}"),
        path => path,
    }
}

fn step(title: &str, words: Vec<String>) -> Step {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:,+@".contains(c);
    let quoted = words.iter().map(|word| match word.chars().all(is_plain) {
        true => word.clone(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    });
    let command = format!("cctop {}", Vec::from_iter(quoted).join(" "));
    Step {
        title: title.into(),
        command,
    }
}
