//! Rows that pass to another PostgreSQL as the bytes of COPY.

use bytes::{BufMut, BytesMut};
use itertools::Itertools;

use super::catalog::needs_catalog;
use super::copy_out::{copy, decodable, needed_cast, wire_types};
use super::digest::Digest;
use super::{PostgresConnection, codec, copy_in};
use crate::error::Result;
use crate::plan::{Expr, Node, Op, Plan};
use crate::sql::{self, Dialect, statement};
use crate::store::capabilities::{RawCopy, RawRows};
use crate::store::{Destination, Writer, in_column, statement_log};
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::{Column, Value};

/// Names the format of rows of these types. Returns `None` if a type holds ids that only this database can read.
fn format_of(types: &[u32]) -> Option<String> {
    (!types.iter().copied().any(needs_catalog))
        .then(|| format!("PostgreSQL {}", types.iter().map(|oid| if *oid == 1043 { 25 } else { *oid }).join(" ")))
}

/// Where a tapped column comes from. The server is not asked for one that can be had from the passed columns.
enum TapOrigin {
    Sent,
    Passed(usize),
    Digest(Digest),
}

struct Raw<'a> {
    connection: &'a PostgresConnection,
    sql: String,
    format: String,
    passed: usize,
    tapped: Vec<Column>,
    origins: Vec<TapOrigin>,
}

fn origin(connection: &PostgresConnection, tapped: &Expr, passed: &[Expr], wire: &[u32]) -> TapOrigin {
    let position = |value: &Expr| {
        passed.iter().position(|other| other == value).filter(|at| needed_cast(&value.ty, wire[*at]).is_none())
    };
    let digest = || {
        let values = tapped.args.iter().map(|value| Some((position(value)?, value.ty.clone())));
        Digest::new(values.collect::<Option<_>>()?)
    };
    match tapped.op {
        Op::Digest if connection.hashes_alike => digest().map_or(TapOrigin::Sent, TapOrigin::Digest),
        _ => position(tapped).map_or(TapOrigin::Sent, TapOrigin::Passed),
    }
}

impl RawCopy for PostgresConnection {
    fn read_raw(&self, plan: &Plan, tapped: usize) -> Result<Option<Box<dyn RawRows + '_>>> {
        let mut sql = sql::query(&self.dialect, plan)?;
        let passed = plan.fields.len() - tapped;
        let wire = wire_types(self, &sql)?;
        let Some(format) = format_of(&wire[..passed]) else { return Ok(None) };
        let origin_at = |position: usize| match &plan.node {
            Node::Project { exprs, .. } => origin(self, &exprs[position], &exprs[..passed], &wire),
            _ => TapOrigin::Sent,
        };
        let origins = (passed..plan.fields.len()).map(origin_at).collect_vec();
        let is_sent = |position: &usize| *position < passed || matches!(origins[position - passed], TapOrigin::Sent);
        let sent = (0..plan.fields.len()).filter(is_sent).collect_vec();
        let mut columns = plan.columns();
        let tapped = columns[passed..].to_vec();
        if let (Node::Project { input, exprs }, true) = (&plan.node, sent.len() < columns.len()) {
            let kept = sent.iter().map(|at| (plan.fields[*at].clone(), exprs[*at].clone()));
            let narrowed = (**input).clone().project(kept);
            sql = sql::query(&self.dialect, &narrowed)?;
            columns = narrowed.columns();
        }
        let sql = decodable(&sql, &columns, &sent.iter().map(|position| wire[*position]).collect_vec(), passed);
        Ok(Some(Box::new(Raw { connection: self, sql, format, passed, tapped, origins })))
    }

    fn raw_writer(&self, destination: Destination, format: &str) -> Result<Option<Box<dyn Writer + '_>>> {
        // This SELECT is only prepared, never run, so it needs no right to read the table.
        let names = statement::names(&self.dialect, destination.columns);
        let select = format!("SELECT {names} FROM {}", self.dialect.table(destination.table));
        let takes_format = format_of(&wire_types(self, &select)?).as_deref() == Some(format);
        takes_format.then(|| copy_in::start(self, destination, true)).transpose()
    }
}

impl Raw<'_> {
    /// Adds one row's tapped values to `builder`. `fields` are its passed fields, and `rest` the bytes after them.
    fn tap(&mut self, fields: &[Option<&[u8]>], mut rest: &[u8], builder: &mut BatchBuilder) -> Result<()> {
        for (position, (origin, column)) in self.origins.iter_mut().zip(&self.tapped).enumerate() {
            let value = match origin {
                TapOrigin::Sent => codec::decode_field(codec::next_field(&mut rest)?, &column.ty),
                TapOrigin::Passed(at) => codec::decode_field(fields[*at], &column.ty),
                TapOrigin::Digest(digest) => Ok(Value::Int(digest.of(fields))),
            };
            builder.push(position, &value.map_err(in_column(column))?)?;
        }
        builder.end_row()
    }
}

impl RawRows for Raw<'_> {
    fn format(&self) -> &str {
        &self.format
    }

    fn query(&self) -> &str {
        &self.sql
    }

    fn send(mut self: Box<Self>, writer: &mut dyn Writer, tap: Consumer, progress: &dyn Fn(u64)) -> Result<()> {
        let mut builder = BatchBuilder::new(&self.tapped, tap);
        let connection = self.connection;
        let sql = std::mem::take(&mut self.sql);
        let sent = std::cell::Cell::new(0);
        let mut pass = |rows: &[bytes::Bytes]| {
            let mut bytes = BytesMut::with_capacity(rows.iter().map(|row| row.len() + 2).sum());
            let mut fields = vec![];
            for row in rows {
                let mut rest: &[u8] = if self.tapped.is_empty() { &[] } else { row };
                if !self.tapped.is_empty() {
                    fields.clear();
                    (0..self.passed).try_for_each(|_| codec::next_field(&mut rest).map(|field| fields.push(field)))?;
                    self.tap(&fields, rest, &mut builder)?;
                }
                bytes.put_i16(self.passed as i16);
                bytes.put_slice(&row[..row.len() - rest.len()]);
            }
            progress(rows.len() as u64);
            sent.set(sent.get() + rows.len() as u64);
            writer.write_raw(bytes.freeze())
        };
        statement_log::executing(connection, &sql, || copy(connection, &sql, &mut pass).map(|()| sent.get()))?;
        builder.flush()
    }
}
