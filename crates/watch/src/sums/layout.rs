//! What the kernel's half says to this one. It mirrors `crates/watch/bpf/sums/layout.h`, and a test
//! fails if the two differ.

use strum::{EnumIter, FromRepr};
use zerocopy::{FromBytes, IntoBytes};

#[derive(Debug, Clone, Copy, EnumIter, FromRepr)]
#[repr(u8)]
#[expect(clippy::enum_variant_names, reason = "they are those of the header")]
pub enum Summed {
    OfWaits,
    OfTraffic,
    OfLatency,
    OfSleep,
    OfCpu,
    OfKernelCpu,
    OfRunQueue,
}

pub const OF_SUBJECT: u8 = 1;
pub const GOES_OUT: u8 = 2;
pub const FOR_METADATA: u8 = 4;
pub const DIRECTLY: u8 = 8;
pub const SYNCHRONOUSLY: u8 = 16;
pub const ASYNCHRONOUSLY: u8 = 32;
pub const BY_STORE: u8 = 64;
pub const BY_APPEND: u8 = 128;

#[derive(Debug, Clone, Copy, EnumIter, FromRepr)]
#[repr(u8)]
pub enum OrderCode {
    Unordered,
    Forward,
    Backward,
    Strided,
    Scattered,
}

pub const THE_OTHERS: u32 = 0x7fff_ffff;
pub const IN_BACKGROUND: u32 = 0xffff;

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct SumKey {
    pub what: u8,
    pub bits: u8,
    pub doing: u8,
    pub order: u8,
    pub number: u32,
    pub process: u32,
    pub file: u32,
    pub place: u64,
}

impl SumKey {
    pub fn has(&self, bit: u8) -> bool {
        self.bits & bit != 0
    }
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Sum {
    pub count: u64,
    pub amount: u64,
    pub calls: u64,
    pub bytes: u64,
    pub longest_ns: u64,
    pub longest_end_ns: u64,
    pub unfinished: u64,
}

pub const MAX_DISKS: usize = 64;

#[derive(Debug, Clone, Copy, EnumIter, FromRepr)]
#[repr(u8)]
#[expect(clippy::enum_variant_names, reason = "they are those of the header")]
pub enum Named {
    AProcess,
    AFile,
    APath,
    AStack,
}

pub const LACKS_MOUNT: u8 = 1;
pub const IS_CUT: u8 = 2;
pub const IS_PROGRAM: u8 = 4;
pub const IS_DRIVER: u8 = 8;

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Name {
    pub what: u8,
    pub bits: u8,
    pub mode: u16,
    pub id: u32,
    pub view: u32,
    pub pid: u32,
    pub text_bytes: u32,
    pub filesystem: u32,
    pub magic: u32,
    pub block_bytes: u32,
    pub number: u64,
    pub size_bytes: u64,
}

impl Name {
    pub fn has(&self, bit: u8) -> bool {
        self.bits & bit != 0
    }
}

#[derive(Debug, Clone, Copy, EnumIter)]
pub enum Subjects {
    Everyone,
    ACgroup,
    AFamily,
}

#[derive(Debug, Clone, Copy, EnumIter)]
#[expect(clippy::enum_variant_names, reason = "they are those of the header")]
pub enum Visit {
    ToIntroduce,
    ToBegin,
    ToFollow,
    ToClose,
    ToRelease,
}

#[derive(Debug, Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Orders {
    pub visit: u32,
    pub pid: u32,
    pub window: u32,
    pub generation: u32,
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Tallies {
    pub lost: u64,
    pub pid_namespace: u64,
    pub begun_ns: u64,
    pub pid_level: u32,
    pub loader_view: u32,
    pub followed: u32,
    pub last_id: u32,
}

// SAFETY: `FromBytes` and `IntoBytes` prove that any bytes are valid, and that there is no padding.
unsafe impl aya::Pod for Orders {}
// SAFETY: as above.
unsafe impl aya::Pod for Tallies {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bpf::header_test::{check, layout, named, variants};
    use zerocopy::FromZeros;

    #[test]
    fn structs_and_constants_are_those_of_the_header() {
        let constants = [
            variants(|it: Summed| it as u64),
            variants(|it: OrderCode| it as u64),
            variants(|it: Named| it as u64),
            variants(|it: Subjects| it as u64),
            variants(|it: Visit| it as u64),
            named!(OF_SUBJECT GOES_OUT FOR_METADATA DIRECTLY SYNCHRONOUSLY ASYNCHRONOUSLY BY_STORE),
            named!(BY_APPEND THE_OTHERS IN_BACKGROUND MAX_DISKS LACKS_MOUNT IS_CUT IS_PROGRAM IS_DRIVER),
        ];
        let conditions = [
            layout!(SumKey is "struct sum_key": what bits doing order number process file place),
            layout!(Sum is "struct sum": count amount calls bytes longest_ns longest_end_ns unfinished),
            layout!(Name is "struct name":
                what bits mode id view pid text_bytes filesystem magic block_bytes number size_bytes),
            layout!(Orders is "struct orders": visit pid window generation),
            layout!(Tallies is "struct tallies": lost pid_namespace begun_ns pid_level loader_view followed last_id),
            constants.concat().iter().map(|(name, value)| format!("{name} == {value}")).collect(),
        ];
        check("sums/layout.h", conditions.concat());
    }
}
