//! Reads what the kernel programs report.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use guard_common::record::{Record, part};
use jiff::Timestamp;

use crate::mounts::Location;

pub struct Report<'a> {
    pub record: Record,
    pub body: &'a [u8],
}

impl<'a> Report<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (head, body) = bytes.split_at_checked(size_of::<Record>())?;
        Some(Self { record: bytemuck::pod_read_unaligned(head), body })
    }

    /// One of the record's paths, if it has that part.
    pub fn location(&self, part: usize) -> Option<Location> {
        let device = self.record.devices.get(part).copied().filter(|device| *device != 0)?;
        let start = part.checked_sub(1).map_or(0, |before| self.record.ends[before]);
        let names = self.body.get(start as usize..self.record.ends[part] as usize)?;
        let mut path = PathBuf::with_capacity(names.len() + 1);
        path.push("/");
        let names = names.rsplit(|byte| *byte == 0).filter(|name| !name.is_empty());
        path.extend(names.map(OsStr::from_bytes));
        Some(Location { device, path })
    }

    /// What follows the paths.
    pub fn arguments(&self) -> &'a [u8] {
        self.body.get(self.record.ends[part::PATH] as usize..).unwrap_or_default()
    }

    /// When it happened, by the wall clock as that is set now.
    pub fn time(&self) -> Timestamp {
        let since_boot = self.record.time.min(super::since_boot());
        Timestamp::from_nanosecond(i128::from(boot_time()) + i128::from(since_boot))
            .unwrap_or_else(|_| Timestamp::now())
    }
}

/// When this boot began, in nanoseconds since the epoch. It changes only when the wall clock is set.
pub fn boot_time() -> i64 {
    // A thread can be preempted between reading the two clocks, so the quickest reading counts.
    let readings = [(); 3].map(|()| {
        let before = super::since_boot();
        let wall = Timestamp::now().as_nanosecond() as i64;
        let taken = super::since_boot() - before;
        (taken, wall - (before + taken / 2) as i64)
    });
    readings[0].min(readings[1]).min(readings[2]).1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_give_absolute_paths_or_nothing(bytes in prop::collection::vec(any::<u8>(), 0..400), ends: [u8; 3]) {
            if let Some(mut report) = Report::parse(&bytes) {
                report.record.ends = ends.map(u32::from);
                report.time();
                prop_assert!(report.body.ends_with(report.arguments()));
                for part in 0..4 {
                    prop_assert!(report.location(part).is_none_or(|it| it.path.is_absolute()));
                }
            }
        }

        #[test]
        fn a_path_comes_back_in_order(names in prop::collection::vec("[^/.\\x00]{1,20}", 0..8)) {
            let mut body = b"cwd\0".to_vec();
            names.iter().rev().for_each(|name| body.extend(name.bytes().chain([0])));
            let record = Record { devices: [1, 2, 0], ends: [4, body.len() as u32, 0], ..Record::default() };
            let bytes = [bytemuck::bytes_of(&record), &body].concat();
            let report = Report::parse(&bytes).unwrap();
            prop_assert_eq!(report.location(part::PATH).unwrap().path, PathBuf::from(format!("/{}", names.join("/"))));
            prop_assert!(report.location(part::TARGET).is_none());
        }
    }
}
