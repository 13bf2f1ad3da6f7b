use std::path::PathBuf;

use anyhow::Result;
use cctop_common::InputError;
use cctop_common::table::{Cell, Column, TableWriter, same_name};
use cctop_common::texts::Source;
use serde_json::json;

use crate::encoders::load_model;
use crate::output::{FileArgs, print_json};
use crate::parcel::Parcel;
use crate::predictions::{Inference, Rows};

#[derive(clap::Args)]
pub struct Args {
    model: PathBuf,
    /// Columns of TEXTS to copy into the predictions
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    keep: Vec<String>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    inference: Inference,
}

pub fn run(mut args: Args) -> Result<()> {
    let columns = columns(&args.keep)?;
    let output = args.file.open(&args.source.files)?;
    let mut parcel = Parcel::new()?;
    let (model, classifier) = load_model(&args.model, &mut parcel)?;
    args.source.recall(&model.columns);
    let rows = Rows::read(&args.source, &args.keep, &mut parcel)?;
    let job = args.inference.job(&classifier, &rows.shards);

    output.produce(
        rows.digest_with(&(&job, &model.topics, &args.keep))?,
        || {
            let mut predictions = args.inference.predict(&job, &parcel)?;
            rows.announce(&predictions.outputs, classifier.encoder.max_tokens);
            let (rows, model, name) = (&rows, &model, &output.name);
            Ok(move |out| {
                let mut table = TableWriter::new(out, name, columns)?;
                for row in rows.stubs()? {
                    let row = row?;
                    let mut cells = vec![Cell::Text(&row.id)];
                    if row.has_text {
                        let found = predictions.take()?;
                        cells.extend([
                            Cell::Integer(found.topic.into()),
                            model
                                .topic(found.topic)
                                .map_or(Cell::Blank, |topic| Cell::Text(&topic.name)),
                            Cell::Number((f64::from(found.confidence) * 1e4).round() / 1e4),
                            Cell::Flag(found.unknown),
                            found
                                .second_topic
                                .map_or(Cell::Blank, |topic| Cell::Integer(topic.into())),
                        ]);
                    } else {
                        cells.extend([
                            Cell::Blank,
                            Cell::Blank,
                            Cell::Blank,
                            Cell::Flag(true),
                            Cell::Blank,
                        ]);
                    }
                    cells.extend(row.kept.iter().map(|cell| Cell::Text(cell)));
                    table.write(&cells)?;
                }
                table.finish()
            })
        },
    )?;
    if args.file.json {
        print_json(
            &json!({"output": output.name.display().to_string(), "model": model.id, "texts": rows.count, "empty": rows.empty}),
        )?;
    }
    Ok(())
}

fn columns(keep: &[String]) -> Result<Vec<Column>, InputError> {
    let mut columns = vec![
        Column::Text("id".into()),
        Column::Integer("topic_id".into()),
        Column::Text("topic_name".into()),
        Column::Number("confidence".into()),
        Column::Flag("unknown".into()),
        Column::Integer("second_topic_id".into()),
    ];
    for name in keep {
        if columns.iter().any(|column| same_name(column.name(), name)) {
            return Err(InputError::new(
                format!("the predictions already have a column `{name}`"),
                "take it out of --keep",
            ));
        }
        columns.push(Column::Text(name.clone()));
    }
    Ok(columns)
}
