//! Shares the memory limit among a query's operators.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion_common::Result;
use datafusion_execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// The room for a few batches, without which an operator cannot even spill.
const SMALLEST_FLOOR: usize = 4 << 20;

/// So few rows are kept in memory whatever the limit, since a file would cost more than it saves.
const SMALLEST_ALLOWANCE: usize = 512 << 10;

/// The memory of one query. Rows that wait, as a join's table does, may take half. Sorts and groups share the rest.
#[derive(Clone)]
pub struct Memory {
    pub pool: Arc<dyn MemoryPool>,
    pub limit: usize,
    allowed: Arc<AtomicUsize>,
}

impl Memory {
    pub fn new(limit: usize, partitions: usize) -> Memory {
        Memory { pool: Arc::new(Pool::new(limit, partitions)), limit, allowed: Arc::default() }
    }

    pub fn allowance(&self) -> Allowance {
        Allowance { memory: self.clone(), reservation: MemoryConsumer::new("waiting rows").register(&self.pool) }
    }
}

/// Room for rows that wait. It starts empty, and is given back when it is dropped.
pub struct Allowance {
    memory: Memory,
    reservation: MemoryReservation,
}

impl Allowance {
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let total = self.memory.allowed.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let has_room = total <= self.memory.limit / 2 || self.reservation.size() + bytes <= SMALLEST_ALLOWANCE;
        if has_room {
            self.reservation.grow(bytes);
        } else {
            self.memory.allowed.fetch_sub(bytes, Ordering::Relaxed);
        }
        has_room
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.memory.allowed.fetch_sub(self.reservation.size(), Ordering::Relaxed);
    }
}

/// A sort that is merging keeps all that it can get, which would starve the next sort up. So each operator may have
/// `floor` bytes, even where that passes the limit.
#[derive(Debug)]
struct Pool {
    fair: FairSpillPool,
    floor: usize,
    /// A merge cannot spill, and needs as much as the sort that it serves has held, whatever others have taken since.
    floor_of_merges: usize,
}

impl Pool {
    fn new(limit: usize, partitions: usize) -> Pool {
        let floor = (limit / 16 / partitions).max(SMALLEST_FLOOR);
        Pool { fair: FairSpillPool::new(limit), floor, floor_of_merges: limit + floor }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fair.fmt(f)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        self.fair.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.fair.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, by: usize) {
        self.fair.shrink(reservation, by);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let floor = if reservation.consumer().can_spill() { self.floor } else { self.floor_of_merges };
        if reservation.size() + additional > floor {
            return self.fair.try_grow(reservation, additional);
        }
        self.fair.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.fair.memory_limit()
    }
}
