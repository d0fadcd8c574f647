//! A column that downflow created takes the type that the result has for it.

use itertools::Itertools;

use super::stored::StoredTable;
use super::unsettled::has_unsettled_type;
use crate::compile::layout::{self, Layout};
use crate::compile::view;
use crate::error::{Cause, Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::plan::{Field, Plan};
use crate::sql::dialect::Feature;
use crate::sql::statement;
use crate::store::Database;
use crate::value::batch::Cells;
use crate::value::{Column, Type, Value, cast, fit, text};

/// Any number, date or time can be written in this many characters.
const LONGEST_SPELLING: u32 = 100;

#[derive(Clone)]
pub struct Retyping {
    pub old: Column,
    pub new: Column,
    pub values: StoredValues,
}

/// What becomes of a column's values when its type changes.
#[derive(Clone, PartialEq)]
pub enum StoredValues {
    /// The new type holds all that the old one does.
    Fit,
    Convert,
    /// They do not convert, and the load writes them all anew. Where DDL commits, they must outlast a load that fails:
    /// the column then has the `interim` text type until the load has committed.
    AreCleared {
        interim: Option<Column>,
    },
}

/// Names the types that mean the same in a query. Within a family, a column only ever widens.
pub fn family(ty: &Type) -> String {
    match ty {
        _ if ty.is_integer() => "integer".into(),
        _ if ty.is_float() => "float".into(),
        Type::Other(name) => name.split('(').next().unwrap_or_default().into(),
        _ => ty.word().into(),
    }
}

/// Returns a column that holds the values of both, if there is one.
fn wider(old: &Column, new: &Column) -> Option<Column> {
    let most = |part: fn(&Type) -> Option<u16>| part(&old.ty).zip(part(&new.ty)).map(|(old, new)| old.max(new));
    match most(Type::whole_digits).zip(most(Type::scale)) {
        _ if !fit::may_lose(old, new) => Some(new.renamed(&old.name)),
        Some((whole, scale)) => Some(Column::new(&old.name, Type::decimal(whole + scale, scale))),
        None => None,
    }
}

pub fn follow(layout: &mut Layout, stored: &StoredTable, database: &dyn Database) -> Result<()> {
    for position in 0..stored.wanted.loaded {
        let old = layout.columns[position].clone();
        let Some(place) = stored.table.columns.iter().position(|column| column.name == old.name) else { continue };
        let column = ColumnChange { layout, stored, database, position, place, old: &old };
        if !layout::is_ours(&old, &stored.table, layout.state.as_ref()) {
            layout.warnings.extend(column.warning_for_users_column());
        } else if let Some(retyping) = column.retyping()? {
            let views = column.own_views(&retyping)?;
            layout.views_in_the_way = layout.views_in_the_way.drain(..).chain(views).unique().collect();
            layout.columns[position] = retyping.new.clone();
            layout.table.columns[place] = retyping.new.clone();
            layout.retyped.push(retyping);
        }
    }
    Ok(())
}

struct ColumnChange<'a> {
    layout: &'a Layout,
    stored: &'a StoredTable<'a>,
    database: &'a dyn Database,
    /// The column's position in the result.
    position: usize,
    /// Its position in the table.
    place: usize,
    old: &'a Column,
}

impl ColumnChange<'_> {
    /// Returns the column as a new table would have it.
    fn fresh(&self) -> Column {
        self.layout.fresh[self.position].renamed(&self.old.name)
    }

    fn declared(&self, column: &Column) -> Result<Column> {
        self.database.column_for(column, self.stored.wanted.shape.key_width(self.position), false)
    }

    fn is_settled(&self) -> bool {
        !has_unsettled_type(self.stored.wanted.result, self.position, self.stored.wanted.datastores)
    }

    fn must_change_family(&self) -> bool {
        family(&self.old.ty) != family(&self.fresh().ty) && self.is_settled() && !self.stored.has_other_writers()
    }

    fn warning_for_users_column(&self) -> Option<Error> {
        let fresh = self.fresh();
        let earlier = self.layout.state.as_ref()?.loaded.get(&self.old.name)?;
        (*earlier != family(&fresh.ty) && self.must_change_family()).then(|| {
            let warning = Error::project(format!(
                "column `{}` is now {} in the result, but stays {}, since downflow did not create it",
                fresh.name, fresh.ty, self.old.ty
            ));
            let statement = self.database.dialect().retype(&self.stored.table, self.old, &fresh);
            statement.into_iter().fold(warning, |warning, sql| warning.hint(format!("to change it, run: {sql}")))
        })
    }

    fn retyping(&self) -> Result<Option<Retyping>> {
        let old = self.old;
        let fresh = self.fresh();
        let must_change_family = self.must_change_family();
        let wider = wider(old, &fresh).filter(|_| fit::may_lose(&fresh, old));
        let wider = wider.map(|wider| self.declared(&wider)).transpose()?.filter(|wider| {
            let is_of_right_family = match must_change_family {
                true => family(&wider.ty) == family(&fresh.ty) && (old.ty.is_text() || !wider.ty.is_text()),
                false => old.ty.is_text() || !wider.ty.is_text() || self.is_settled(),
            };
            is_of_right_family && !fit::may_lose(old, wider) && self.can_retype(wider)
        });
        // MySQL limits the length of a key, which its columns share.
        let is_in_new_key = self.layout.key_change.is_some() && self.stored.wanted.key.contains(&self.position);
        let for_key = self.declared(old)?;
        match wider {
            Some(new)
                if new.ty.is_text()
                    && let Some(number) = self.with_more_places()? =>
            {
                (number.ty != old.ty).then(|| self.converting(number)).transpose()
            }
            Some(new) => Ok(Some(Retyping { old: old.clone(), new, values: StoredValues::Fit })),
            None if must_change_family => self.converting(fresh).map(Some),
            None if is_in_new_key && for_key.ty != old.ty => self.converting(for_key).map(Some),
            None => Ok(None),
        }
    }

    /// A computed decimal gets all the digits that the database has, so a wider type would be text. It gives up digits
    /// before the point instead, if no stored value needs them.
    fn with_more_places(&self) -> Result<Option<Column>> {
        let computed = &self.stored.wanted.result.fields[self.position].column.ty;
        let (Type::Decimal { precision: None, scale: Some(new) }, Type::Decimal { scale: Some(old), .. }) =
            (computed, &self.old.ty)
        else {
            return Ok(None);
        };
        let number =
            self.declared(&Column::new(&self.old.name, Type::Decimal { precision: None, scale: Some(*new.max(old)) }))?;
        Ok((number.ty.is_decimal() && self.misfit(&number)?.is_none()).then_some(number))
    }

    fn can_retype(&self, new: &Column) -> bool {
        self.database.can_retype(&self.stored.real, self.place, new)
    }

    fn is_in_a_key(&self) -> bool {
        self.stored.table.key.contains(&self.place) || self.stored.wanted.key.contains(&self.position)
    }

    fn converting(&self, new: Column) -> Result<Retyping> {
        let old = self.old;
        let table = &self.stored.table;
        let database = self.database;
        if table.key.contains(&self.place) && !table.referenced_by.is_empty() {
            let why = format!("a foreign key of {} points to the table", table.referenced_by.join(" and "));
            return Err(
                Error::project(self.refusal(&new, &why)).hint("drop the foreign key, run the flow, and add it again")
            );
        }
        let Some(reshaping) = database.reshaping().filter(|_| self.can_retype(&new)) else {
            return self.widening_to_text(new);
        };
        let misfit = self.misfit(&new)?;
        let values = match misfit {
            None if reshaping.converts(old, &new) => StoredValues::Convert,
            None if self.stored.outlives_result() => return self.widening_to_text(new),
            Some(value) if self.stored.outlives_result() => {
                let why = format!("the table has {value} there, which does not convert");
                return Err(Error::run(self.refusal(&new, &why)).hint(self.steps("correct those values, or ")));
            }
            _ if database.dialect().has(Feature::TransactionalDdl) => StoredValues::AreCleared { interim: None },
            _ => StoredValues::AreCleared { interim: Some(self.interim(&new)?) },
        };
        Ok(Retyping { old: old.clone(), new, values })
    }

    /// Where the database cannot convert as downflow would, only a table that is loaded anew can become text.
    fn widening_to_text(&self, new: Column) -> Result<Retyping> {
        match !self.stored.outlives_result() && !fit::may_lose(self.old, &new) && self.can_retype(&new) {
            true => Ok(Retyping { old: self.old.clone(), new, values: StoredValues::Fit }),
            false => Err(self.not_here(&new)),
        }
    }

    fn interim(&self, new: &Column) -> Result<Column> {
        if [&self.old.ty, &new.ty].contains(&&Type::Bytes) || new.ty == Type::Real {
            return Err(self.not_here(new));
        }
        let room = |column: &Column| match column.ty {
            Type::Text(length) => length,
            Type::Char(length) => Some(length),
            Type::Other(_) => None,
            _ => Some(LONGEST_SPELLING),
        };
        let longest = room(self.old).zip(room(new)).map(|(old, new)| old.max(new));
        self.declared(&Column::new(&new.name, Type::Text(longest)))
    }

    fn refusal(&self, new: &Column, why: &str) -> String {
        let table = &self.stored.wanted.target.table.value;
        format!("column `{}` of {table} cannot change from {} to {}: {why}", new.name, self.old.ty, new.ty)
    }

    fn not_here(&self, new: &Column) -> Error {
        let why = format!("downflow cannot convert it in {}", self.database.dialect().name());
        Error::project(self.refusal(new, &why)).hint(self.steps(""))
    }

    fn steps(&self, alternative: &str) -> String {
        let dialect = self.database.dialect();
        let table = &self.stored.real;
        let name = &table.columns[self.place].name;
        let aside = dialect.rename_column(&table.name, name, &format!("{name}_old")).filter(|_| !self.is_in_a_key());
        match aside {
            Some(sql) => format!("{alternative}set the old column aside, and the next run adds a new one: {sql}"),
            None if self.stored.outlives_result() => {
                format!("{alternative}cast the column back in the flow, or load a new table")
            }
            None => format!("drop the table, and the next run creates it: {}", statement::drop(dialect, &table.name)),
        }
    }

    /// Returns a stored value that does not convert to `new` exactly, if there is one.
    fn misfit(&self, new: &Column) -> Result<Option<String>> {
        if !fit::may_lose(self.old, new) {
            return Ok(None);
        }
        for table in [self.stored.real.clone()].into_iter().chain(self.stored.current()?) {
            if let Some(value) = self.misfit_in(&table, new)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    fn misfit_in(&self, table: &Table, new: &Column) -> Result<Option<String>> {
        let rows = self.stored.scan(table, std::slice::from_ref(&self.old.name));
        let stored = rows.fields[0].expr();
        let rows = rows.filter([stored.clone().present()]);
        let from = &stored.ty;
        // Only the database knows which texts are values of its own types.
        let is_own_type = matches!(new.ty, Type::Other(_)) && cast::exists(from, &new.ty);
        let values: Plan = match from {
            _ if is_own_type => {
                rows.project([(Field::new("value", new.ty.clone()), stored.clone().cast(new.ty.clone()))])
            }
            Type::Other(_) => rows,
            _ => rows.distinct(),
        };
        let mut misfit = None;
        let read = self.database.read_plan(&values, &mut |batch| {
            let cells = Cells::of(&batch)?;
            let mut values =
                (0..batch.num_rows()).map(|row| cells[0].get(row)).filter(|_| misfit.is_none() && !is_own_type);
            let found = values.find(|value| !self.converts(value, from, new)).map(|value| text::show(&value, from));
            misfit = misfit.take().or(found);
            Ok(())
        });
        match read {
            Err(error) if is_own_type => Ok(error.is_caused_by(Cause::BadValue).then(|| "a value".into())),
            read => read.map(|()| misfit),
        }
    }

    fn converts(&self, value: &Value, from: &Type, new: &Column) -> bool {
        if !cast::exists(from, &new.ty) && !matches!(from, Type::Other(_)) {
            return false;
        }
        let Ok(converted) = fit::convert(value, from, new) else { return false };
        // Two spellings of one value would become one key. A table that is loaded anew is spared that.
        let is_plain =
            || text::format(&converted, &new.ty).is_ok_and(|written| value.text().is_ok_and(|text| text == written));
        let may_collide = from.is_text() && self.is_in_a_key() && !self.stored.outlives_result() && !is_plain();
        fit::is_within_bounds(&converted, &new.ty) && !may_collide
    }

    /// Lists downflow's own views that depend on the column. Fails if one of someone else's does.
    fn own_views(&self, retyping: &Retyping) -> Result<Vec<TableName>> {
        let Some(reshaping) = self.database.reshaping() else { return Ok(vec![]) };
        let table = &self.stored.real;
        let views = reshaping.blocking_views(&table.name, Some(&table.columns[self.place].name))?;
        let (own, views) = view::by_owner(self.stored.wanted.datastores, &table.datastore, views)?;
        if views.is_empty() {
            return Ok(own);
        }
        let why = format!("the view {} depends on it", views.iter().map(|view| &view.name).join(" and the view "));
        let drops = views.iter().map(|view| &view.drop).join("; ");
        Err(Error::run(self.refusal(&retyping.new, &why))
            .without_values()
            .hint(format!("save each definition, and create the views again after the run. Until then: {drops}")))
    }
}
