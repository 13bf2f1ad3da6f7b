//! A table of new names and descriptions.

use cctop_common::names::without_zero_fraction;
use cctop_common::options::MAX_TOPICS;
use cctop_common::{Context, InputError};
use cctop_tables::TableInput;
use cctop_tables::table::{Encoding, Row, Table};

use super::edit::{NameChange, TopicEdit};

const TOPIC_COLUMNS: [&str; 3] = ["topic", "topic_id", "id"];
const NAME_COLUMNS: [&str; 2] = ["name", "topic_name"];
const HINT: &str = "a file of names has a column `topic` with ids or present names, and `name`, `description` or both";

/// Reads the edit that a table describes. A blank cell changes nothing.
pub fn read_names(
    input: &TableInput,
    encoding: Option<&'static Encoding>,
    context: &Context,
) -> Result<TopicEdit, InputError> {
    let expected = [&TOPIC_COLUMNS[..], &NAME_COLUMNS].concat();
    let mut table = Table::select(input, encoding, &expected, &["description"], context)?;
    let first_of = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| table.find(name).transpose())
            .transpose()
    };
    let (name, description) = (first_of(&NAME_COLUMNS)?, table.find("description")?);
    // Names with descriptions alone describe the topics of those names.
    let (topic, name) = match first_of(&TOPIC_COLUMNS)? {
        Some(topic) => (Some(topic), name),
        None => (name, None),
    };
    let Some(topic) = topic.filter(|_| name.or(description).is_some()) else {
        return Err(table.lacks("column of topics beside one of names or descriptions", HINT));
    };
    let mut names = Vec::new();
    while let Some(Row { line, cells }) = table.next().transpose()? {
        let cell = |column: Option<usize>| {
            Some(without_zero_fraction(cells[column?].trim()).to_owned())
                .filter(|cell| !cell.is_empty())
        };
        match (cell(Some(topic)), cell(name), cell(description)) {
            (_, None, None) => {}
            (None, ..) => return Err(table.error_at(line, "it names no topic", HINT)),
            _ if names.len() == 2 * MAX_TOPICS => {
                return Err(table.error_at(
                    line,
                    "there are more rows than a model has topics",
                    HINT,
                ));
            }
            (Some(topic), name, description) => names.push(NameChange {
                topic,
                name,
                description,
            }),
        }
    }
    Ok(TopicEdit::Name { names })
}
