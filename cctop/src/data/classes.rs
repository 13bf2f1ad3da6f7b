//! The list of classes that learning or asking starts from.

use cctop_common::model::ClassList;
use cctop_common::{Context, InputError};
use cctop_tables::table::Encoding;
use cctop_tables::{TableInput, class_list};

/// Classes that are known before any answer.
#[derive(Clone, Debug, Default)]
pub struct ClassOptions {
    /// A table with a column `name`, and perhaps `description` and `parent`.
    pub list: Option<TableInput>,
    /// Allows no topic beside those of the list.
    pub closed: bool,
}

impl ClassOptions {
    pub(crate) fn read(
        &self,
        encoding: Option<&'static Encoding>,
        context: &Context,
    ) -> Result<Option<ClassList>, InputError> {
        if self.closed && self.list.is_none() {
            return Err(InputError::new(
                "only a list of classes can be closed",
                "pass --classes",
            ));
        }
        let list = self
            .list
            .as_ref()
            .map(|table| class_list::read(table, encoding, self.closed, context))
            .transpose()?;
        list.iter()
            .for_each(|list| context.info(format!("Read {} classes.", list.classes.len())));
        Ok(list)
    }
}
