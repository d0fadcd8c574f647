//! Shares the memory limit among a query's operators.

use std::fmt;

use datafusion::common::Result;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// The room for a few batches, without which an operator cannot even spill.
const SMALLEST_FLOOR: usize = 4 << 20;

/// A sort that is merging keeps all that it can get, which would starve the next sort up. So each operator may have
/// `floor` bytes, even where that passes the limit.
#[derive(Debug)]
pub struct Pool {
    fair: FairSpillPool,
    floor: usize,
}

impl Pool {
    pub fn new(limit: usize, partitions: usize) -> Pool {
        Pool { fair: FairSpillPool::new(limit), floor: (limit / 16 / partitions).max(SMALLEST_FLOOR) }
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
        if reservation.size() + additional > self.floor {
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
