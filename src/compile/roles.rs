//! The result's columns to which a target's keys give a special part: `audit`, `track`, `overwrite` and `effective`.

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::project::{Placed, TargetConfig, each};
use crate::value::{Column, Type};

/// Every number is a position in the result.
pub struct Roles {
    pub audited: Vec<usize>,
    pub track: Option<Vec<usize>>,
    pub overwritten: Vec<usize>,
    pub effective: Option<usize>,
}

/// Finds the named columns. One that comes from `defaults` counts only where the result has it.
fn positions(names: &[Placed<Name>], columns: &[Column]) -> Result<Vec<usize>> {
    let applying = names.iter().filter(|name| !name.is_default() || name.position_in(columns).is_ok());
    Ok(each(applying, |name| name.position_in(columns))?.into_iter().unique().collect())
}

impl Roles {
    pub fn of(target: &TargetConfig, columns: &[Column]) -> Result<Roles> {
        Ok(Roles {
            audited: positions(&target.audit, columns)?,
            track: target.track.as_ref().map(|track| each(track, |name| name.position_in(columns))).transpose()?,
            overwritten: positions(&target.overwrite, columns)?,
            effective: target.effective.as_ref().map(|name| moment_column(name, columns)).transpose()?,
        })
    }

    /// Fails if a column has two parts that rule each other out.
    pub fn check(&self, target: &TargetConfig, columns: &[Column], key: &[usize]) -> Result<()> {
        let others = [("the key", key), ("`track`", self.track.as_deref().unwrap_or_default())];
        let others = others.into_iter().chain([("`effective`", self.effective.as_slice())]);
        let own = [("audit", &target.audit), ("overwrite", &target.overwrite)];
        for ((list, names), (other, taken)) in own.into_iter().cartesian_product(others) {
            let is_taken = |name: &&Placed<Name>| name.position_in(columns).is_ok_and(|at| taken.contains(&at));
            if let Some(name) = names.iter().find(is_taken) {
                let error = Error::project(format!("`{}` cannot be both in `{list}` and in {other}", name.value));
                return Err(error.at(&name.span).hint("take it out of one of them"));
            }
        }
        Ok(())
    }
}

fn moment_column(name: &Placed<Name>, columns: &[Column]) -> Result<usize> {
    let position = name.position_in(columns)?;
    let ty = &columns[position].ty;
    if ty.is_timestamp() || *ty == Type::Date {
        return Ok(position);
    }
    Err(Error::project(format!("`effective` must name a date or a timestamp, not {ty}")).at(&name.span))
}
