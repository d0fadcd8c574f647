//! Entries sorted by key, in temporary files, so that memory does not grow with the table.

mod key;
mod merge;
mod run;
mod sorter;

pub use merge::MergedRuns;
pub use run::{Entry, RunWriter, SortedRun, damaged};
pub use sorter::Sorter;

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::io::Read;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::error::Result;

    /// Each key with its first value, and how many entries it has.
    type Merged = Vec<(Vec<u8>, (Vec<u8>, usize))>;

    fn merged(runs: &mut [SortedRun]) -> Result<Merged> {
        let mut merge = MergedRuns::new(runs)?;
        let mut seen = Vec::new();
        while let Some(Entry { key, value }) = merge.peek() {
            seen.push((key.bytes.to_vec(), (value.to_vec(), merge.next_key()?)));
        }
        Ok(seen)
    }

    /// Returns random bytes, mostly few and alike, with lengths near those at which the code takes another path.
    fn bytes(random: &mut StdRng) -> Vec<u8> {
        let length = match random.random_range(0..1000) {
            0 => 70_000,
            1..50 => random.random_range(120..136),
            _ => random.random_range(0..19),
        };
        (0..length).map(|_| [0, 0, 0, 0, 0, 0, 1, 0xff][random.random_range(0..8)]).collect()
    }

    #[test]
    fn later_runs_win_and_keys_come_in_order() {
        let mut random = StdRng::seed_from_u64(1);
        let mut runs = Vec::new();
        let mut expected = BTreeMap::new();
        for (entries, shared_start) in [(6000, 0), (0, 0), (1, 0), (3000, 11), (40, 3)] {
            let mut sorter = Sorter::default();
            let mut values = BTreeMap::new();
            for _ in 0..entries {
                let key = [vec![0; shared_start], bytes(&mut random)].concat();
                let value = values.entry(key.clone()).or_insert_with(|| bytes(&mut random));
                sorter.push(&key, value).unwrap();
                let count = expected.get(&key).map_or(0, |(_, count)| *count);
                expected.insert(key, (value.clone(), count + 1));
            }
            runs.extend(sorter.finish().unwrap());
        }
        let expected: Merged = expected.into_iter().collect();
        assert!(merged(&mut runs).unwrap() == expected);

        let mut writer = RunWriter::new();
        expected.iter().for_each(|(key, (value, _))| writer.push(key, value).unwrap());
        let again = merged(&mut [writer.finish().unwrap()]).unwrap();
        assert!(again.into_iter().eq(expected.into_iter().map(|(key, (value, _))| (key, (value, 1)))));
    }

    #[test]
    fn a_run_that_ends_within_an_entry_is_damaged() {
        let mut writer = RunWriter::new();
        let mut bytes = Vec::new();
        writer.push(&[7; 200], &[8; 200]).unwrap();
        writer.finish().unwrap().bytes_from_start().unwrap().read_to_end(&mut bytes).unwrap();
        for length in 1..=bytes.len() {
            let mut run = SortedRun::new();
            run.append(&bytes[..length]).unwrap();
            assert_eq!(merged(&mut [run]).is_ok(), length == bytes.len(), "{length}");
        }
    }
}
