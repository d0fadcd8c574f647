//! What a source is asked for in place of its rows: checksums of the result, signatures of its inputs, or both.

use std::fmt;

use itertools::Itertools;

use super::request::DeltaRequest;
use super::signature::{self, Signed, digest};
use crate::error::Result;
use crate::place::Fragment;
use crate::plan::{Expr, Field, Plan, rules};
use crate::sql::dialect::Feature;
use crate::sql::{self, Dialect};
use crate::store::Database;
use crate::value::Type;

/// A row's checksum is taken of these columns of the result, or of the stamp alone if the row has one.
struct Values {
    columns: Vec<usize>,
    stamp: Option<usize>,
}

/// The queries for one result's checksums and signatures. At least one of `values` and `signed` is set.
pub struct Checksums {
    result: Fragment,
    key: Vec<usize>,
    /// This is `None` in the target's own database, since comparing the rows there is as quick as hashing them.
    values: Option<Values>,
    signed: Option<Signed>,
    pub why_unsigned: Option<String>,
}

/// The checksums, or else the reason why every row must be compared.
pub type Chosen = Result<Checksums, String>;

impl Checksums {
    /// Plans the checksums of a result that is read from another database than the target's.
    pub fn across(request: &DeltaRequest, stamp: Option<usize>, dialect: &dyn Dialect) -> Result<Chosen> {
        let key = request.key;
        let columns = (0..request.placement.root.plan.fields.len())
            .filter(|position| !request.load_times.contains(position) && !key.contains(position))
            .collect_vec();
        let values = Values { columns: if columns.is_empty() { key.to_vec() } else { columns }, stamp };
        let checksums = Checksums::new(request, Some(values));
        if let Some(Err(declined)) = checksums.entries().map(|entries| sql::query(dialect, &entries.plan)) {
            return Ok(Err(declined.reason));
        }
        Ok(Ok(if stamp.is_some() { checksums } else { checksums.signed(request, dialect)? }))
    }

    pub fn in_place(request: &DeltaRequest, database: &dyn Database) -> Result<Chosen> {
        let dialect = database.dialect();
        let checksums = Checksums::new(request, None).signed(request, dialect)?;
        let obstacle = match &checksums.signed {
            None => checksums.why_unsigned.clone().unwrap_or("it reads no table".into()),
            Some(_) if !dialect.has(Feature::InsertsFromSnapshot) => {
                format!("{} reads no snapshot of a database that it writes to", dialect.name())
            }
            Some(_) if !database.can_create_in(request.table.name.schema.as_deref().unwrap_or(""))? => {
                "this user may create no table for state".into()
            }
            Some(_) => return Ok(Ok(checksums)),
        };
        Ok(Err(format!("the result is computed beside the target, and {obstacle}")))
    }

    fn new(request: &DeltaRequest, values: Option<Values>) -> Checksums {
        let result = request.placement.root.clone();
        Checksums { result, key: request.key.to_vec(), values, signed: None, why_unsigned: None }
    }

    fn signed(mut self, request: &DeltaRequest, dialect: &dyn Dialect) -> Result<Checksums> {
        match signature::sign(request, !self.is_in_place())? {
            Ok(signed) => self.signed = Some(signed),
            Err(reason) => self.why_unsigned = reason,
        }
        let queries = [self.signatures(), self.entries(), Some(self.rows())];
        if let Some(declined) = queries.iter().flatten().find_map(|query| sql::query(dialect, &query.plan).err()) {
            self.signed = None;
            self.why_unsigned = Some(declined.reason);
        }
        Ok(self)
    }

    pub fn has_stamp(&self) -> bool {
        self.values.as_ref().is_some_and(|values| values.stamp.is_some())
    }

    /// Returns a checksum of all that the signatures depend on, other than the input rows.
    pub fn basis(&self) -> Option<i64> {
        self.signed.as_ref().map(|signed| signed.basis)
    }

    fn is_in_place(&self) -> bool {
        self.values.is_none()
    }

    /// Describes what the saved checksums depend on. Signatures need no part in it, as each includes its basis.
    pub fn fingerprint(&self, dialect: &str) -> String {
        self.values.iter().map(|Values { columns, stamp }| format!("hash {dialect} {columns:?} {stamp:?}")).collect()
    }

    fn plan(&self) -> &Plan {
        self.signed.as_ref().map_or(&self.result.plan, |signed| &signed.plan)
    }

    fn checksum(&self) -> Option<Expr> {
        let Values { columns, stamp } = self.values.as_ref()?;
        let fields = &self.result.plan.fields;
        let of = |columns: &[usize]| digest(columns.iter().map(|position| fields[*position].expr()));
        let Some(stamp) = *stamp else { return Some(of(columns)) };
        Some(Expr::case([(fields[stamp].expr().present(), of(&[stamp]))], of(columns)))
    }

    /// Returns the select list of an entry: the key, any checksum, and any signature.
    fn entry(&self, checksum: Option<Expr>) -> impl Iterator<Item = (Field, Expr)> {
        let signature = self.signed.as_ref().and_then(|signed| signed.plan.fields.last());
        let again = |field: &Field| (field.renewed(), field.expr());
        let key = self.key.iter().map(|position| &self.result.plan.fields[*position]).map(again);
        key.chain(checksum.map(|checksum| (Field::new("checksum", Type::BigInt), checksum))).chain(signature.map(again))
    }

    fn query(&self, checksum: Option<Expr>) -> Fragment {
        self.result.with(|_| rules::simplify(self.plan().clone().unordered().project(self.entry(checksum))))
    }

    /// Returns the query for each key with its signature.
    pub fn signatures(&self) -> Option<Fragment> {
        self.signed.as_ref().map(|_| self.query(None))
    }

    /// Returns the query for each key with its checksum, and then any signature.
    pub fn entries(&self) -> Option<Fragment> {
        self.checksum().map(|checksum| self.query(Some(checksum)))
    }

    /// Returns the query for the result, followed by the columns of `entries`.
    pub fn rows(&self) -> Fragment {
        let Some(checksum) = self.checksum() else { return self.result.clone() };
        let kept = self.result.plan.fields.iter().map(|field| (field.clone(), field.expr()));
        self.result.with(|_| self.plan().clone().project(kept.chain(self.entry(Some(checksum)))))
    }
}

impl fmt::Display for Checksums {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signed = match &self.signed {
            Some(signed) => signed,
            None if self.has_stamp() => return f.write_str("watermark, by a scan of keys and stamps"),
            None => return f.write_str("hash of the result"),
        };
        let unversioned = signed.unversioned.iter().join(" and ");
        match (signed.has_versions, unversioned.is_empty()) {
            (true, true) => f.write_str("hash, asking row versions first"),
            (true, false) => write!(f, "hash, asking row versions first, and the values of {unversioned}"),
            (false, _) => write!(f, "hash, asking input values first, as there are no row versions in {unversioned}"),
        }
    }
}
