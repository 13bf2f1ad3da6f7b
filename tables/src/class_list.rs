//! A list of classes: a column `name`, and perhaps `description` and `parent`.

use std::collections::HashMap;

use cctop_common::error::excerpt;
use cctop_common::model::{Class, ClassList};
use cctop_common::names::{check_description, check_name, normalize_label, without_zero_fraction};
use cctop_common::options::MAX_TOPICS;
use cctop_common::{Context, InputError};

use crate::TableInput;
use crate::pairs::is_no_answer;
use crate::table::{Encoding, Row, Table};

const HINT: &str = "a list of classes has a column `name`, and may have `description` and `parent`";

/// A row that another names as its parent is a group. Classes of one name under several parents get paths as names.
pub fn read(
    input: &TableInput,
    encoding: Option<&'static Encoding>,
    closed: bool,
    context: &Context,
) -> Result<ClassList, InputError> {
    let mut table = Table::select(
        input,
        encoding,
        &["name"],
        &["description", "parent"],
        context,
    )?;
    let name = table.require("name", HINT)?;
    let (description, parent) = (table.find("description")?, table.find("parent")?);
    let mut rows: Vec<(u64, Class)> = Vec::new();
    while let Some(Row { line, cells }) = table.next().transpose()? {
        // A list that was pasted from a chat may still have its fence.
        if cells.is_blank() || cells[name].starts_with("```") {
            continue;
        }
        let cell = |column: Option<usize>| {
            column.map_or("", |column| without_zero_fraction(cells[column].trim()))
        };
        let class = || {
            let parent = Some(cell(parent)).filter(|parent| !is_no_answer(parent));
            Ok(Class {
                name: check_name(cell(Some(name)))?,
                description: check_description(cell(description))?,
                parent: parent.map(check_name).transpose()?,
            })
        };
        let class = class()
            .map_err(|error: InputError| table.error_at(line, error.message, &error.hint))?;
        let key = |class: &Class| {
            [&class.name, class.parent.as_deref().unwrap_or("")].map(normalize_label)
        };
        if let Some((first, _)) = rows.iter().find(|(_, other)| key(other) == key(&class)) {
            let message = format!(
                "`{}` is listed already, at {}",
                excerpt(&class.name, 60),
                table.place(*first)
            );
            return Err(table.error_at(line, message, "list each class once"));
        } else if rows.len() == MAX_TOPICS {
            return Err(table.error_at(
                line,
                format!("a list has {MAX_TOPICS} rows at most"),
                HINT,
            ));
        }
        rows.push((line, class));
    }
    let list = arrange(rows.into_iter().map(|(_, class)| class).collect(), closed)?;
    match list.classes.len() {
        0 => Err(InputError::new(format!("`{input}` lists no class"), HINT)),
        _ => Ok(list),
    }
}

fn arrange(rows: Vec<Class>, closed: bool) -> Result<ClassList, InputError> {
    let parent_key = |class: &Class| class.parent.as_deref().map(normalize_label);
    // A class may have the name of its own parent, as the general case of it.
    let is_general = |class: &Class| parent_key(class) == Some(normalize_label(&class.name));
    let parents = Vec::from_iter(rows.iter().filter_map(parent_key));
    let is_group =
        |class: &Class| parents.contains(&normalize_label(&class.name)) && !is_general(class);
    let (groups, mut classes): (Vec<_>, Vec<_>) = rows.into_iter().partition(is_group);

    let mut parent_of = HashMap::new();
    for group in &groups {
        if parent_of
            .insert(normalize_label(&group.name), parent_key(group))
            .is_some()
        {
            let message = format!(
                "the parent `{}` is listed under two parents",
                excerpt(&group.name, 60)
            );
            return Err(InputError::new(
                message,
                "give each parent a name of its own",
            ));
        }
    }
    for group in &groups {
        let mut above = std::iter::successors(parent_key(group), |name| {
            parent_of.get(name).cloned().flatten()
        });
        if above.nth(groups.len()).is_some() {
            let message = format!(
                "the parents above `{}` form a cycle",
                excerpt(&group.name, 60)
            );
            return Err(InputError::new(
                message,
                "leave `parent` blank for the top level",
            ));
        }
    }

    let names = Vec::from_iter(classes.iter().map(|class| normalize_label(&class.name)));
    for (class, name) in classes.iter_mut().zip(&names) {
        let has_namesake = names.iter().filter(|other| *other == name).count() > 1;
        if let Some(parent) = class.parent.as_ref().filter(|_| has_namesake) {
            class.name = format!("{parent} > {}", class.name);
        }
    }
    Ok(ClassList {
        classes,
        groups,
        closed,
    })
}

#[test]
fn parents_become_groups_and_a_cycle_is_refused() {
    let list = |rows: &[(&str, &str)]| {
        let class = |&(name, parent): &(&str, &str)| Class {
            name: name.into(),
            parent: (!parent.is_empty()).then(|| parent.into()),
            ..Class::default()
        };
        arrange(rows.iter().map(class).collect(), false)
    };
    let names = |classes: Vec<Class>| Vec::from_iter(classes.into_iter().map(|class| class.name));
    let read = list(&[
        ("Cards", "Bank"),
        ("Other", "cards"),
        ("Other", "Loans"),
        ("Loans", "Loans"),
    ])
    .unwrap();
    assert_eq!(
        names(read.classes),
        ["cards > Other", "Loans > Other", "Loans"]
    );
    assert_eq!(names(read.groups), ["Cards"]);
    let cycle = list(&[("A", "B"), ("B", "C"), ("C", "A"), ("D", "A")]).unwrap_err();
    assert!(cycle.message.contains("cycle"));
}
