//! The messages of pgoutput: <https://www.postgresql.org/docs/current/protocol-logicalrep-message-formats.html>.
//!
//! A large transaction is *streamed*: it comes in blocks, before its outcome is known. Its keys are named at once, since
//! a key that has not changed after all does no harm.

use std::collections::HashMap;

use super::codec;
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::store::changes::{Change, Changes, Subscription};
use crate::value::{Column, Owned, text};

/// The flag of a column that is a part of its table's replica identity.
const IS_IN_IDENTITY: u8 = 1;

/// A table whose changes are reported.
pub struct Decoded<'a> {
    pub table: &'a Table,
    pub names_keys: bool,
    /// Transactions whose commit lies before this position have been loaded.
    pub since: u64,
}

impl<'a> Decoded<'a> {
    pub fn all(subscription: &Subscription<'a>) -> Vec<Decoded<'a>> {
        let decoded = |table: &&'a Table| Decoded { table, names_keys: subscription.names_keys, since: 0 };
        subscription.tables.iter().map(decoded).collect()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Transaction {
    pub id: u32,
    /// The position at which its commit record starts.
    pub commit: u64,
}

/// How a table's rows were laid out when they were logged.
struct Layout<'a> {
    /// Each column of the primary key with its position. The list is empty if one is missing.
    key: Vec<(usize, &'a Column)>,
    /// Whether the table's replica identity holds the whole key. If not, an update or a delete hides the key it had.
    logs_old_key: bool,
}

pub struct Decoder<'a, 'b> {
    tables: &'a [Decoded<'a>],
    /// The positions in `tables` of each relation, which two datastores may both name.
    positions: HashMap<u32, Vec<usize>>,
    /// The layouts by table: those that hold for all, and those that only one streamed transaction has seen so far.
    layouts: HashMap<Option<u32>, HashMap<usize, Layout<'a>>>,
    transaction: Transaction,
    /// The transaction whose block is being streamed.
    streamed: Option<u32>,
    changes: Changes<'b>,
}

fn bytes<const LENGTH: usize>(message: &mut &[u8]) -> Option<[u8; LENGTH]> {
    message.split_off(..LENGTH)?.try_into().ok()
}

fn name<'m>(message: &mut &'m [u8]) -> Option<&'m [u8]> {
    message.split_off(..message.iter().position(|byte| *byte == 0)? + 1)?.split_last().map(|(_, name)| name)
}

fn layout<'a>(decoded: &Decoded<'a>, mut message: &[u8]) -> Option<Layout<'a>> {
    let _schema = name(&mut message)?;
    let _table = name(&mut message)?;
    let _identity = message.split_off_first()?;
    let mut columns = Vec::new();
    for _ in 0..u16::from_be_bytes(bytes(&mut message)?) {
        let flags = *message.split_off_first()?;
        columns.push((name(&mut message)?, flags & IS_IN_IDENTITY != 0));
        let _type = message.split_off(..8)?;
    }
    let find = |part: &'a Column| Some((columns.iter().position(|(name, _)| *name == part.name.as_bytes())?, part));
    let key: Option<Vec<_>> = decoded.table.key_columns().map(find).collect();
    let key = key.filter(|_| decoded.names_keys).unwrap_or_default();
    Some(Layout { logs_old_key: key.iter().all(|(position, _)| columns[*position].1), key })
}

/// Reads one row's key. The outer `None` means a malformed row, and the inner one a key that is not all there.
fn key_of(layout: &Layout, rest: &mut &[u8]) -> Option<Option<Vec<Owned>>> {
    let mut fields = Vec::new();
    for _ in 0..u16::from_be_bytes(bytes(rest)?) {
        fields.push(if *rest.split_off_first()? == b't' { codec::next_field(rest).ok()? } else { None });
    }
    let part = |(position, column): &(usize, &Column)| {
        Some(text::parse(std::str::from_utf8((*fields.get(*position)?)?).ok()?, &column.ty).ok()?.into_owned())
    };
    Some(layout.key.iter().map(part).collect())
}

impl<'a, 'b> Decoder<'a, 'b> {
    pub fn new(tables: &'a [Decoded<'a>], changes: Changes<'b>) -> Self {
        let mut positions = HashMap::<_, Vec<_>>::new();
        for (position, decoded) in tables.iter().enumerate() {
            positions.entry(decoded.table.identity.parse().unwrap_or(0)).or_default().push(position);
        }
        Decoder {
            tables,
            positions,
            layouts: HashMap::new(),
            transaction: Transaction::default(),
            streamed: None,
            changes,
        }
    }

    /// Reports the changes of one message. If it is a commit, this returns its transaction.
    pub fn take(&mut self, message: &[u8]) -> Result<Option<Transaction>> {
        let changes = self.decode(message).ok_or_else(codec::malformed)?;
        changes.into_iter().try_for_each(&mut *self.changes)?;
        Ok(matches!(message.first(), Some(b'C' | b'c')).then_some(self.transaction))
    }

    fn tables_of(&self, relation: [u8; 4]) -> Vec<usize> {
        self.positions.get(&u32::from_be_bytes(relation)).cloned().unwrap_or_default()
    }

    /// Returns those of a relation's tables that may not have loaded the present transaction.
    fn unloaded(&self, relation: [u8; 4]) -> impl Iterator<Item = usize> {
        let is_unloaded =
            |table: &usize| self.streamed.is_some() || self.tables[*table].since <= self.transaction.commit;
        self.tables_of(relation).into_iter().filter(is_unloaded)
    }

    /// Returns `None` if the message is malformed.
    fn decode(&mut self, mut message: &[u8]) -> Option<Vec<Change>> {
        let mut changes = Vec::new();
        let kind = *message.split_off_first()?;
        if self.streamed.is_some() && b"RTIUD".contains(&kind) {
            let _subtransaction = message.split_off(..4)?;
        }
        match kind {
            b'S' => self.streamed = Some(u32::from_be_bytes(bytes(&mut message)?)),
            b'E' => self.streamed = None,
            b'c' => {
                let id = u32::from_be_bytes(bytes(&mut message)?);
                let _flags = message.split_off_first()?;
                self.transaction = Transaction { id, commit: u64::from_be_bytes(bytes(&mut message)?) };
                // The server does not send a committed stream's layouts again.
                let committed = self.layouts.remove(&Some(id)).unwrap_or_default();
                self.layouts.entry(None).or_default().extend(committed);
            }
            b'A' => _ = self.layouts.remove(&Some(u32::from_be_bytes(bytes(&mut message)?))),
            b'B' => {
                let commit = u64::from_be_bytes(bytes(&mut message)?);
                let _time = message.split_off(..8)?;
                self.transaction = Transaction { commit, id: u32::from_be_bytes(bytes(&mut message)?) };
            }
            b'R' => {
                for table in self.tables_of(bytes(&mut message)?) {
                    let layout = layout(&self.tables[table], message)?;
                    self.layouts.entry(self.streamed).or_default().insert(table, layout);
                }
            }
            b'T' => {
                let (relations, _) = message.get(5..)?.as_chunks();
                changes.extend(relations.iter().flat_map(|relation| self.unloaded(*relation)).map(Change::Table));
            }
            b'I' | b'U' | b'D' => {
                for table in self.unloaded(bytes(&mut message)?) {
                    let Some(layout) = self.layouts.get(&self.streamed).and_then(|layouts| layouts.get(&table)) else {
                        changes.push(Change::Table(table));
                        continue;
                    };
                    let mut rows = message;
                    // An update has the old row too, if its key has changed.
                    while rows.split_off_first().is_some() {
                        let key = key_of(layout, &mut rows)?;
                        changes.push(Change::of(table, key.filter(|_| kind == b'I' || layout.logs_old_key)));
                    }
                }
            }
            _ => {}
        }
        Some(changes)
    }
}
