//! JOB.toml. Its keys are a command's flags, so a file and a command line build a job by the same code.

use std::any::TypeId;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cctop_common::{Context, InputError, location};
use clap::{Arg, Args, Command, FromArgMatches};
use toml::{Table, Value};

use crate::args::HardwareArgs;

const FORMAT_VERSION: i64 = 1;
const MAX_BYTES: u64 = 1 << 20;

/// What `submit`'s own flags say of a job that has several runs or phases.
#[derive(Args)]
pub struct RunOptions {
    /// Where to write, in place of the file's `output`
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// Replace an existing output, once the new one is complete
    #[arg(long)]
    pub force: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub hardware: HardwareArgs,
}

pub struct JobFile {
    path: PathBuf,
    pub command: String,
    /// All but `command` and `format-version`.
    pub keys: Table,
}

impl JobFile {
    pub fn read(path: &Path, context: &Context) -> Result<Self, InputError> {
        let mut file = Self {
            path: path.into(),
            command: String::new(),
            keys: Table::new(),
        };
        let text = context
            .files
            .open(path)
            .and_then(|opened| std::io::read_to_string(opened.take(MAX_BYTES + 1)));
        let text = text.map_err(|error| file.fault(error))?;
        if text.len() as u64 > MAX_BYTES {
            return Err(file.fault("it is larger than 1 MiB"));
        }
        file.keys = text.parse().map_err(|error| file.fault(error))?;
        match file.keys.remove("format-version") {
            None | Some(Value::Integer(1..=FORMAT_VERSION)) => {}
            Some(other) => {
                return Err(file.fault(format!("format-version {other} needs a newer cctop")));
            }
        }
        match file.keys.remove("command") {
            Some(Value::String(command)) => Ok(Self { command, ..file }),
            _ => Err(file.fault("it needs a line such as `command = \"train\"`")),
        }
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> InputError {
        InputError::new(
            format!("cannot use `{}`: {cause}", self.path.display()),
            "a job file is TOML, and its keys are the command's flags without `--`",
        )
    }

    /// Parses `keys` as the flags of `A`. Relative paths start at the file's folder.
    pub fn flags<A: Args + FromArgMatches>(&self, keys: &Table) -> Result<A, InputError> {
        let command = A::augment_args(Command::new("job").no_binary_name(true));
        let (mut options, mut positionals) = (Vec::new(), Vec::new());
        for key in keys.keys() {
            if !command.get_arguments().any(|arg| is_named(arg, key)) {
                return Err(self.fault(format!("`{key}` is not a key of this job")));
            }
        }
        for arg in command.get_arguments() {
            for (key, values) in keys.iter().filter(|(key, _)| is_named(arg, key)) {
                let single = std::slice::from_ref(values);
                for value in values.as_array().map_or(single, Vec::as_slice) {
                    let mut option = OsString::from(format!("--{}", name(arg)));
                    match value {
                        Value::Boolean(false) => {}
                        Value::Boolean(true) => options.push(option),
                        _ if arg.is_positional() => positionals.push(self.word(arg, key, value)?),
                        _ => {
                            option.extend(["=".into(), self.word(arg, key, value)?]);
                            options.push(option);
                        }
                    }
                }
            }
        }
        let words = options.into_iter().chain(["--".into()]).chain(positionals);
        command
            .try_get_matches_from(words)
            .and_then(|matches| A::from_arg_matches(&matches))
            .map_err(|error| {
                let message = error.to_string();
                let summary = message.split("\n\n").next().unwrap_or_default();
                self.fault(summary.trim_start_matches("error: "))
            })
    }

    fn word(&self, arg: &Arg, key: &str, value: &Value) -> Result<OsString, InputError> {
        let text = match value {
            Value::String(text) => text,
            Value::Integer(_) | Value::Float(_) => return Ok(value.to_string().into()),
            _ => return Err(self.fault(format!("`{key}` takes text or a number"))),
        };
        if !location::is_path(text.as_ref()) {
            return Ok(text.into());
        }
        let beside = self.path.with_file_name("").join(text);
        let is_path = arg.get_value_parser().type_id() == TypeId::of::<PathBuf>();
        // An encoder is a folder only if there is one, and otherwise a name. So it is with a file of words.
        let is_beside = match &*name(arg) {
            "encoder" => beside.is_dir(),
            "ignore-words" => beside.is_file(),
            _ => is_path,
        };
        Ok(match is_beside {
            true => beside.into(),
            false => text.into(),
        })
    }
}

/// An option's long name, or what `--help` calls a positional argument.
fn name(arg: &Arg) -> String {
    let shown = arg.get_value_names().and_then(|names| names.first());
    let name = arg.get_long().or(shown.map(|name| name.as_str()));
    name.unwrap_or(arg.get_id().as_str()).to_lowercase()
}

fn is_named(arg: &Arg, key: &str) -> bool {
    name(arg) == key.to_lowercase().replace('_', "-")
}
