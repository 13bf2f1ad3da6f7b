//! The flags that say where texts are and how to read them.

use std::path::PathBuf;

use cctop::{ClassOptions, Columns, DateFormat, Encoding, Source, TableInput, VectorInput};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// CSV, TSV or JSON (plain or gzipped), XLSX, Parquet, a folder of parts, or a .txt with a text on each line; a
    /// path, an object-store URL, or - for stdin
    #[arg(value_name = "TEXTS", required = true)]
    pub files: Vec<PathBuf>,
    /// The encoding of those text files that are not UTF-8 and have no byte order mark
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// Read a text from each line of TEXTS, as from a .txt
    #[arg(long)]
    pub lines: bool,
    /// Your own vectors in place of an encoder: a NumPy array with a row for each row of TEXTS
    #[arg(long, value_name = "FILE.npy")]
    pub vectors: Option<PathBuf>,
    #[command(flatten)]
    pub columns: ColumnsArgs,
}

pub fn tables(paths: Vec<PathBuf>) -> Vec<TableInput> {
    paths.into_iter().map(TableInput::Path).collect()
}

pub fn encoding(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label(name.as_bytes())
        .ok_or_else(|| "expected a name such as windows-1252 or shift_jis".into())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Columns")]
pub struct ColumnsArgs {
    /// The column of texts; repeat the flag to join several [default: text]
    #[arg(id = "text_column", long = "text-column", value_name = "NAME")]
    pub text: Vec<String>,
    /// The column of ids [default: id, or else each row's number from 0]
    #[arg(id = "id_column", long = "id-column", value_name = "NAME")]
    pub id: Option<String>,
    /// The column of labels; a blank cell is unlabelled
    #[arg(id = "label_column", long = "label-column", value_name = "NAME")]
    pub label: Option<String>,
    /// What separates the labels in a cell, if a text may have several; the first is its main one
    #[arg(long, value_name = "CHAR")]
    pub label_separator: Option<char>,
    /// The labels that mean "no label"; '' for none [default: -1, N/A, null, unknown and the like]
    #[arg(
        long,
        value_name = "LABELS",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    pub unlabelled: Vec<String>,
    /// The column of dates, by which a report counts
    #[arg(id = "date_column", long = "date-column", value_name = "NAME")]
    pub date: Option<String>,
    /// How dates are written, if they do not show it: day-first, month-first, year-first, or a pattern such as %d.%m.%Y
    #[arg(long, value_name = "FORMAT")]
    pub date_format: Option<DateFormat>,
}

impl From<SourceArgs> for Source {
    fn from(
        SourceArgs {
            files,
            encoding,
            lines,
            vectors,
            columns,
        }: SourceArgs,
    ) -> Self {
        let inputs = tables(files);
        Self {
            inputs,
            encoding,
            lines,
            columns: columns.into(),
            vectors: vectors.map(VectorInput::Path),
        }
    }
}

impl From<ColumnsArgs> for Columns {
    fn from(args: ColumnsArgs) -> Self {
        let ColumnsArgs {
            text,
            id,
            label,
            label_separator,
            unlabelled,
            date,
            date_format,
        } = args;
        Self {
            text,
            id,
            label,
            label_separator,
            unlabelled,
            date,
            date_format,
        }
    }
}

/// For a command that works on a model's own texts, and takes others too.
pub fn texts_as_flag(files: clap::Arg) -> clap::Arg {
    let help =
        "Texts to use beside the sample that the model keeps; repeat the flag for several files";
    files.long("texts").num_args(1).required(false).help(help)
}

#[derive(clap::Args)]
pub struct ClassArgs {
    /// Start from these classes: a table with a column `name`, and perhaps `description` and `parent`
    #[arg(long, value_name = "FILE")]
    classes: Option<PathBuf>,
    /// Allow no topic beside the listed classes
    #[arg(long, requires = "classes")]
    closed: bool,
}

impl From<ClassArgs> for ClassOptions {
    fn from(ClassArgs { classes, closed }: ClassArgs) -> Self {
        Self {
            list: classes.map(Into::into),
            closed,
        }
    }
}
