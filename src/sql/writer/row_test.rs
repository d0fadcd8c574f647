//! Writes a condition on one table's rows, for the statements that change or count them.

use super::QueryWriter;
use crate::plan::{Expr, Field, Origin, Plan};
use crate::sql::{Dialect, Rendered, Sql};

/// `fields` are the stored columns of the table `alias`. The condition reads nothing else.
pub fn row_test(dialect: &dyn Dialect, alias: &str, fields: &[Field], condition: &Expr) -> Rendered {
    let mut writer = QueryWriter::new(dialect, &Plan::one_row(Origin::default()));
    let stored = |field: &Field| Sql::atom(format!("{alias}.{}", dialect.quote(&field.column.name)));
    writer.bind(fields, fields.iter().map(stored));
    writer.convert_stored(fields, fields.iter().map(|field| Some(&field.column)));
    Ok(Sql::all(&writer.conditions(condition)?))
}
