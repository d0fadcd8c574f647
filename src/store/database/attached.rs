//! What the catalog shows of one table beside its columns: its indexes, its grants, and a view's definition.

use indexmap::IndexMap;

use super::Database;
use crate::error::Result;
use crate::plan::catalog::TableName;
use crate::value::Type;

pub struct StoredIndex {
    /// The columns in their order. An expression is empty text.
    pub columns: Vec<String>,
    pub is_unique: bool,
}

impl dyn Database + '_ {
    /// Runs a catalog query for `$schema` and `$table`, and returns its rows as text, with empty text for NULL.
    pub fn ask_about<const N: usize>(&self, query: &str, table: &TableName) -> Result<Vec<[String; N]>> {
        let constant = |name: &str| self.dialect().literal(&name.into(), &Type::TEXT).map(|constant| constant.text);
        let schema = constant(table.schema.as_deref().unwrap_or(""))?;
        let parts: Vec<_> = query.split("$table").map(|part| part.replace("$schema", &schema)).collect();
        let rows = self.rows(&parts.join(&constant(&table.name)?), &[Type::TEXT; N])?;
        Ok(rows.iter().map(|row| std::array::from_fn(|at| row[at].text().unwrap_or_default().to_owned())).collect())
    }

    /// A kind of database that has no query for it gives no rows.
    fn ask_if_possible<const N: usize>(&self, query: Option<&str>, table: &TableName) -> Result<Vec<[String; N]>> {
        query.map_or(Ok(vec![]), |query| self.ask_about(query, table))
    }

    pub fn indexes_of(&self, table: &TableName) -> Result<Vec<StoredIndex>> {
        let mut indexes = IndexMap::new();
        for [name, unique, column] in self.ask_if_possible(self.catalog_queries().indexes, table)? {
            let index = indexes.entry(name).or_insert(StoredIndex { columns: vec![], is_unique: unique == "Y" });
            index.columns.push(column);
        }
        Ok(indexes.into_values().collect())
    }

    /// Lists the names that a new index of the table cannot have.
    pub fn index_names(&self, table: &TableName) -> Result<Vec<String>> {
        Ok(self.ask_if_possible::<1>(self.catalog_queries().index_names, table)?.concat())
    }

    /// Lists each privilege on the table with its holder.
    pub fn grants_on(&self, table: &TableName) -> Result<Vec<[String; 2]>> {
        self.ask_if_possible(self.catalog_queries().grants, table)
    }

    /// Returns a view's definition. Unlike its description, that is there even while the view cannot be read.
    pub fn view_definition(&self, view: &TableName) -> Result<Option<String>> {
        Ok(self.ask_if_possible::<1>(self.catalog_queries().view, view)?.concat().pop())
    }
}
