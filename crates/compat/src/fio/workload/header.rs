//! The header on each verified block. It has fio's layout, so each program checks the other's
//! data, except with `sha256` and `sha512`, where fio does not keep the standard digest.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 0, 2 | a magic number; the method |
//! | 4 | the block's length |
//! | 8 | a seed in fio; here, a mark of the run that wrote it |
//! | 16 | the block's offset |
//! | 24 to 35 | a time and counters, which are left zero |
//! | 36 | a checksum of all the above |
//! | 40 on | the method's checksum of the data, which follows it |

use crate::fio::input::job::Method;
use crc::{Algorithm, Crc, Table};
use sha2::Digest;

const MAGIC: u16 = 0xacca;
const FIELDS_BYTES: usize = 40;
const OWN_CHECKSUM_AT: usize = 36;
const MAX_CHECKSUM_BYTES: usize = 128;

static CRC7: Crc<u8, Table<16>> = Crc::<u8, Table<16>>::new(&crc::CRC_7_MMC);
static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&crc::CRC_16_ARC);
static CRC32: Crc<u32, Table<16>> =
    Crc::<u32, Table<16>>::new(&Algorithm { xorout: 0, ..crc::CRC_32_CKSUM });
static CRC64: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&crc::CRC_64_REDIS);

/// fio's number for a method, and the room for its checksum; `None` where there is no header.
fn layout(method: Method) -> Option<(u16, usize)> {
    Some(match method {
        Method::Pattern | Method::Null => return None,
        Method::Header => (1, 0),
        Method::Md5 => (2, 16),
        Method::Crc64 => (3, 8),
        Method::Crc32 => (4, 4),
        Method::Crc32c => (5, 4),
        Method::Crc16 => (7, 2),
        Method::Crc7 => (8, 1),
        Method::Sha256 => (9, 64),
        Method::Sha512 => (10, 128),
        Method::Xxhash => (15, 4),
        Method::Sha1 => (16, 20),
        Method::PatternAfterHeader => (17, 0),
    })
}

pub fn len(method: Method) -> usize {
    layout(method).map_or(0, |(_, checksum_bytes)| FIELDS_BYTES + checksum_bytes)
}

/// fio leaves out the usual last inversion.
fn crc32c(data: &[u8]) -> [u8; 4] {
    (!crc32c::crc32c(data)).to_le_bytes()
}

/// Puts the checksum of `data` at the start of `out`, and gives its length.
fn checksum(method: Method, data: &[u8], out: &mut [u8]) -> usize {
    let mut put = |bytes: &[u8]| {
        out[..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    };
    match method {
        Method::Header | Method::Pattern | Method::PatternAfterHeader | Method::Null => 0,
        Method::Crc7 => put(&[CRC7.checksum(data)]),
        Method::Crc16 => put(&CRC16.checksum(data).to_le_bytes()),
        Method::Crc32 => put(&CRC32.checksum(data).to_le_bytes()),
        Method::Crc32c => put(&crc32c(data)),
        Method::Crc64 => put(&CRC64.checksum(data).to_le_bytes()),
        Method::Xxhash => put(&xxhash_rust::xxh32::xxh32(data, 1).to_le_bytes()),
        Method::Md5 => put(&md5::Md5::digest(data)),
        Method::Sha1 => {
            // fio keeps each word in the machine's byte order.
            let mut digest = sha1::Sha1::digest(data);
            digest.chunks_mut(4).for_each(<[u8]>::reverse);
            put(&digest)
        }
        Method::Sha256 => put(&sha2::Sha256::digest(data)),
        Method::Sha512 => put(&sha2::Sha512::digest(data)),
    }
}

/// Puts a header on the data in `block`. A block too short for one is left as it is.
pub fn write(method: Method, offset: u64, run_mark: u64, block: &mut [u8]) {
    let block_bytes = block.len() as u32;
    let Some(((number, _), (header, data))) =
        layout(method).zip(block.split_at_mut_checked(len(method)))
    else {
        return;
    };
    header.fill(0);
    header[0..2].copy_from_slice(&MAGIC.to_le_bytes());
    header[2..4].copy_from_slice(&number.to_le_bytes());
    header[4..8].copy_from_slice(&block_bytes.to_le_bytes());
    header[8..16].copy_from_slice(&run_mark.to_le_bytes());
    header[16..24].copy_from_slice(&offset.to_le_bytes());
    let own_checksum = crc32c(&header[..OWN_CHECKSUM_AT]);
    header[OWN_CHECKSUM_AT..FIELDS_BYTES].copy_from_slice(&own_checksum);
    checksum(method, data, &mut header[FIELDS_BYTES..]);
}

/// Checks the block at the start of `data`, which has room for a header, and gives its length.
pub fn check(
    method: Method,
    offset: u64,
    run_mark: Option<u64>,
    data: &[u8],
) -> Result<usize, String> {
    let field = |at: usize, len: usize| {
        data[at..at + len].iter().rfold(0u64, |value, byte| value << 8 | u64::from(*byte))
    };
    let (header_bytes, block_bytes) = (len(method), field(4, 4) as usize);
    if field(0, 2) != u64::from(MAGIC) {
        return Err("it has no header, so it was overwritten or never written to verify".into());
    }
    if data[OWN_CHECKSUM_AT..FIELDS_BYTES] != crc32c(&data[..OWN_CHECKSUM_AT]) {
        return Err("its header is damaged".into());
    }
    if field(16, 8) != offset {
        return Err(format!("it holds the data that was written to offset {}", field(16, 8)));
    }
    if run_mark.is_some_and(|mark| mark != field(8, 8)) {
        return Err("it holds an earlier run's data, so this run's write was lost".into());
    }
    if layout(method).is_none_or(|(number, _)| u64::from(number) != field(2, 2)) {
        return Err("it was written with another verify method".into());
    }
    let Some(body) = data.get(header_bytes..block_bytes) else {
        return Err(format!("it was written {block_bytes} bytes long; read with that block size"));
    };
    let has_time = field(24, 8) != 0;
    if has_time && matches!(method, Method::Sha256 | Method::Sha512) {
        return Err("fio wrote it, and its own kind of this checksum is for fio to check".into());
    }
    let mut found = [0; MAX_CHECKSUM_BYTES];
    let found_bytes = checksum(method, body, &mut found);
    if !data[FIELDS_BYTES..].starts_with(&found[..found_bytes]) {
        return Err("its data does not match its checksum".into());
    }
    Ok(block_bytes)
}
