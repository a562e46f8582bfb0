//! Empties a map of sums in a few system calls. One for each entry would cost more than all the rest.

use super::layout::{Sum, SumKey};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use zerocopy::FromZeros;

const BPF_MAP_LOOKUP_AND_DELETE_BATCH: libc::c_int = 25;
const ENTRIES_A_CALL: usize = 512;

/// The `batch` part of the kernel's `union bpf_attr`.
#[derive(Default)]
#[repr(C)]
struct BatchAttributes {
    in_batch: u64,
    out_batch: u64,
    keys: u64,
    values: u64,
    count: u32,
    map_fd: u32,
    element_flags: u64,
    flags: u64,
}

/// A hash map whose keys are [`SumKey`]s and whose values are [`Sum`]s.
pub struct SumMap(aya::maps::MapData);

impl SumMap {
    pub fn new(map: aya::maps::Map) -> io::Result<Self> {
        let aya::maps::Map::HashMap(map) = map else { return Err(io::Error::other("no hash map")) };
        let info = map.info().map_err(io::Error::other)?;
        let sizes = [info.key_size(), info.value_size()].map(|size| size as usize);
        let fits = sizes == [size_of::<SumKey>(), size_of::<Sum>()];
        fits.then_some(Self(map)).ok_or_else(|| io::Error::other("the sums have another layout"))
    }

    pub fn take_all(&mut self) -> io::Result<Vec<(SumKey, Sum)>> {
        let map: BorrowedFd<'_> = std::os::fd::AsFd::as_fd(self.0.fd());
        let mut keys = [SumKey::new_zeroed(); ENTRIES_A_CALL];
        let mut values = [Sum::new_zeroed(); ENTRIES_A_CALL];
        let (mut all, mut bucket) = (Vec::new(), 0u32);
        loop {
            let place = (&raw mut bucket) as u64;
            let mut attributes = BatchAttributes {
                in_batch: place,
                out_batch: place,
                keys: keys.as_mut_ptr() as u64,
                values: values.as_mut_ptr() as u64,
                count: ENTRIES_A_CALL as u32,
                map_fd: map.as_raw_fd().cast_unsigned(),
                ..BatchAttributes::default()
            };
            // SAFETY: the kernel writes the 32-bit number of a bucket, and at most `count` keys and
            // values, whose sizes `new` has checked. Any bytes are valid for both.
            let result = unsafe {
                let size = size_of::<BatchAttributes>();
                libc::syscall(
                    libc::SYS_bpf,
                    BPF_MAP_LOOKUP_AND_DELETE_BATCH,
                    &raw mut attributes,
                    size,
                )
            };
            let error = (result < 0).then(io::Error::last_os_error);
            let entries =
                keys.iter().copied().zip(values.iter().copied()).take(attributes.count as usize);
            match error {
                None => all.extend(entries),
                // This is how the last batch is marked.
                Some(error) if error.kind() == io::ErrorKind::NotFound => {
                    all.extend(entries);
                    return Ok(all);
                }
                Some(error) => return Err(error),
            }
        }
    }
}
