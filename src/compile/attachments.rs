//! The indexes and grants that a target asks for, and that its table lacks. None is ever taken away.

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{Alteration, Layout};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Table, TableName};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Index, Placed, TargetConfig, each};
use crate::sql::statement;
use crate::store::Database;
use crate::value::{Column, Type};

/// With a hash behind it, a name of this many bytes is within every database's limit.
const LONGEST_STEM: usize = 50;

pub struct MissingIndex {
    pub columns: Vec<Column>,
    pub is_unique: bool,
    pub sql: String,
}

pub struct MissingGrant {
    pub privilege: String,
    /// The role as the catalog spells it.
    pub role: String,
    pub sql: String,
}

#[derive(Default)]
pub struct Attachments {
    pub indexes: Vec<MissingIndex>,
    pub grants: Vec<MissingGrant>,
    /// What a role needs on the schema before a grant on the table is of any use.
    pub schema_grants: Vec<MissingGrant>,
}

/// Lists the positions of each index's columns among `columns`, for the indexes that have none elsewhere.
pub fn indexed_columns(target: &TargetConfig, columns: &[Column]) -> Vec<Vec<usize>> {
    target.indexes.iter().filter_map(|index| each(&index.columns, |name| name.position_in(columns)).ok()).collect()
}

/// Like `indexed_columns`, for the indexes that the table has. A text in one cannot widen at will in every database.
pub fn in_stored_indexes(table: &Table, columns: &[Column], database: &dyn Database) -> Result<Vec<Vec<usize>>> {
    let may_widen = |column: &Column| {
        let stored = table.column_for(&column.name).map(|position| &table.columns[position].ty);
        stored.is_some_and(|ty| matches!(ty, Type::Text(Some(_))) && !ty.holds(&column.ty))
    };
    if !columns.iter().any(may_widen) {
        return Ok(vec![]);
    }
    let position = |name: &String| columns.iter().position(|column| Name::loose(name).matches(&column.name));
    let indexes = database.indexes_of(&table.name)?.into_iter().filter(|index| index.columns != table.key_names());
    Ok(indexes.map(|index| index.columns.iter().filter_map(position).collect()).collect())
}

impl Attachments {
    pub fn of(target: &TargetConfig, layout: &Layout, opened: &Opened, datastores: &Datastores) -> Result<Attachments> {
        let mut attachments = Attachments::default();
        if !target.indexes.is_empty() {
            attachments.find_indexes(target, layout, opened, datastores)?;
        }
        if !target.grants.is_empty() {
            attachments.find_grants(target, layout, opened)?;
        }
        Ok(attachments)
    }

    pub fn is_empty(&self) -> bool {
        self.indexes.is_empty() && self.grants.is_empty()
    }

    fn find_indexes(
        &mut self,
        target: &TargetConfig,
        layout: &Layout,
        opened: &Opened,
        datastores: &Datastores,
    ) -> Result<()> {
        let database = opened.database()?;
        let table = &layout.table;
        if database.catalog_queries().indexes.is_none() && datastores.project.dialect_override.is_none() {
            if target.indexes.iter().flat_map(|index| &index.columns).all(Placed::is_default) {
                return Ok(());
            }
            let error = Error::project(format!("downflow cannot tell which indexes a table of `{}` has", opened.name));
            return Err(error.hint("remove `indexes`, and create them yourself"));
        }
        let stored = stored_name(layout).map_or(Ok(vec![]), |name| database.indexes_of(name))?;
        let mut present = stored.into_iter().map(|index| (index.columns, index.is_unique)).collect_vec();
        present.extend(layout.keys_afterwards().map(|key| (key, true)));
        let mut taken = None;
        // A unique index also serves for a plain one on the same columns.
        for Index { columns, is_unique } in target.indexes.iter().sorted_by_key(|index| !index.is_unique) {
            let columns = match each(columns, |name| Ok(table.columns[name.position_in(&table.columns)?].clone())) {
                Err(_) if columns.iter().all(Placed::is_default) => continue,
                found => found?.into_iter().unique_by(|column| column.name.clone()).collect_vec(),
            };
            let names = columns.iter().map(|column| column.name.clone()).collect_vec();
            if present.iter().any(|(indexed, unique)| *indexed == names && (*unique || !is_unique)) {
                continue;
            }
            let taken = match &mut taken {
                Some(taken) => taken,
                unasked => unasked.insert(database.index_names(&table.name)?),
            };
            let name = free_name(&table.name, &names, taken);
            let sql = statement::create_index(database.dialect(), table, &name, &columns, *is_unique);
            taken.push(name);
            present.push((names, *is_unique));
            self.indexes.push(MissingIndex { columns, is_unique: *is_unique, sql });
        }
        Ok(())
    }

    fn find_grants(&mut self, target: &TargetConfig, layout: &Layout, opened: &Opened) -> Result<()> {
        let database = opened.database()?;
        let dialect = database.dialect();
        let name = &layout.table.name;
        let mut held = database.grants_on(stored_name(layout).unwrap_or(name))?;
        // MySQL keeps the grants on a table that is gone, and a view's go with it.
        held.retain(|[privilege, _]| privilege == statement::USAGE || layout.replaced_view.is_none());
        for grant in &target.grants {
            let role = dialect.role_name(&grant.role.value);
            let mut is_missing = |privilege: &str| {
                let pair = [privilege.to_owned(), role.clone()];
                let is_missing = !held.contains(&pair);
                held.push(pair);
                is_missing
            };
            let missing = |privilege: &str, sql| MissingGrant { privilege: privilege.into(), role: role.clone(), sql };
            if is_missing(&grant.privilege) {
                let sql = dialect.grant(&grant.privilege, &dialect.qualified(name), &role);
                self.grants.push(missing(&grant.privilege, sql));
            }
            let schema = name.schema.as_ref().filter(|_| dialect.grammar().grants_schemas);
            if let Some(schema) = schema.filter(|_| is_missing(statement::USAGE)) {
                let object = format!("SCHEMA {}", dialect.quote(schema));
                let sql = dialect.grant(statement::USAGE, &object, &role);
                self.schema_grants.push(missing(statement::USAGE, sql));
            }
        }
        let is_open_to_all = held.contains(&[statement::USAGE.into(), statement::PUBLIC.into()]);
        self.schema_grants.retain(|grant| !is_open_to_all || grant.role == statement::PUBLIC);
        Ok(())
    }

    pub fn alterations(&self) -> impl Iterator<Item = Alteration> {
        let of_index = |index: &MissingIndex| {
            let columns = index.columns.iter().map(|column| &column.name).join(", ");
            Alteration("create", format!("an index on ({columns})"))
        };
        let of_grant = |grant: &MissingGrant| Alteration("grant", format!("{} to {}", grant.privilege, grant.role));
        self.indexes.iter().map(of_index).chain(self.grants.iter().map(of_grant))
    }
}

/// Returns the name that the table has now, if it is there.
fn stored_name(layout: &Layout) -> Option<&TableName> {
    layout.renaming.as_ref().map(|renaming| &renaming.stored).or(layout.existing.as_ref()).map(|table| &table.name)
}

/// The hash keeps apart the names that flows choose at the same time, such as for `a_b (c)` and `a (b_c)`.
fn free_name(table: &TableName, columns: &[String], taken: &[String]) -> String {
    let whole = [&table.name].into_iter().chain(columns).join("_");
    let stem = &whole[..whole.floor_char_boundary(LONGEST_STEM)];
    let candidate =
        |attempt: u32| format!("{stem}_{:06x}", xxh3_64(format!("{table} {columns:?} {attempt}").as_bytes()) >> 40);
    (0..).map(candidate).find(|name| !taken.contains(name)).unwrap_or_default()
}
