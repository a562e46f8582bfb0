//! What to model, as users write it: `bsd-cluster,block=32k,disk=hdd`.

use iocause_core::disk::DiskCosts;
use iocause_core::text::printable;
use iocause_core::units::{GIB, KIB, MIB, parse_size_in};
use std::str::FromStr;
use strum::{EnumString, IntoStaticStr, VariantNames};

/// When a kernel reads and writes blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Policy {
    /// Reads a block before changing part of it, and delays every write.
    Linux,
    /// Writes each run of finished blocks as soon as the writer leaves it.
    BsdCluster,
    /// Writes each block as soon as its last byte is written.
    #[strum(serialize = "bsd-nocluster")]
    BsdNoCluster,
    /// As `BsdCluster` on an `async` mount: only a full run is written early.
    BsdAsync,
    /// A `sync` mount: each call writes its data and the inode, and waits.
    BsdSync,
    /// As `BsdCluster`, but only while the file's accesses look sequential.
    BsdSequential,
    /// Linux under the library.
    DeferredFill,
}

impl Policy {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(super) fn is_bsd(self) -> bool {
        !matches!(self, Self::Linux | Self::DeferredFill)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ModelSpec {
    pub policy: Policy,
    pub block_bytes: u64,
    pub disk: DiskCosts,
    /// The size of the buffer cache.
    pub memory_bytes: u64,
    /// The largest read-ahead window; 0 for none.
    pub readahead_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("model setting '{}': {problem}", printable(.setting))]
pub struct ModelSpecError {
    setting: String,
    problem: String,
}

impl ModelSpec {
    pub const KEYS: [&str; 4] = ["block", "disk", "memory", "readahead"];

    /// The policy with the block and window of the system that it comes from.
    pub fn new(policy: Policy) -> Self {
        let (block_bytes, readahead_bytes) =
            if policy.is_bsd() { (8 * KIB, 64 * KIB) } else { (4 * KIB, 128 * KIB) };
        Self { policy, block_bytes, disk: DiskCosts::HDD, memory_bytes: GIB, readahead_bytes }
    }

    fn set(&mut self, setting: &str) -> Result<(), String> {
        let (key, value) = setting.split_once('=').ok_or("write KEY=VALUE, as in block=32k")?;
        match key.trim().to_lowercase().as_str() {
            "block" => {
                let bytes =
                    Some(parse_size_in(value, 512..=MIB)?).filter(|bytes| bytes.is_power_of_two());
                self.block_bytes = bytes.ok_or("give a power of two")?;
            }
            "disk" => self.disk = value.parse().map_err(|_| "give hdd or ssd")?,
            "memory" => self.memory_bytes = parse_size_in(value, 16 * KIB..=64 * GIB)?,
            "readahead" => self.readahead_bytes = parse_size_in(value, 0..=GIB)?,
            _ => return Err(format!("the keys are {}", Self::KEYS.join(", "))),
        }
        Ok(())
    }
}

impl FromStr for ModelSpec {
    type Err = ModelSpecError;

    /// Of a key that is given twice, the last value counts.
    fn from_str(text: &str) -> Result<Self, ModelSpecError> {
        let error =
            |setting: &str, problem| ModelSpecError { setting: setting.to_owned(), problem };
        let mut settings = text.split(',').map(str::trim);
        let name = settings.next().unwrap_or_default();
        let policy = name.parse().map_err(|_| {
            error(name, format!("begin with one of the policies {}", Policy::VARIANTS.join(", ")))
        })?;
        let mut spec = Self::new(policy);
        for setting in settings.filter(|setting| !setting.is_empty()) {
            spec.set(setting).map_err(|problem| error(setting, problem))?;
        }
        if spec.memory_bytes < 2 * spec.block_bytes {
            return Err(error(text, "memory must hold at least two blocks".to_owned()));
        }
        Ok(spec)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_spaces_do_not_matter() {
        let expected = ModelSpec {
            block_bytes: 32 * KIB,
            disk: DiskCosts::SSD,
            ..ModelSpec::new(Policy::BsdSync)
        };
        assert_eq!(" BSD-Sync , Block = 32K,,disk=SSD\r\n".parse(), Ok(expected));
    }

    #[test]
    fn an_error_names_the_setting_and_the_way_out() {
        for (text, said) in [
            ("", "bsd-cluster"),
            ("solaris", "'solaris'"),
            ("linux,block=3k", "power of two"),
            ("linux,block=0", "from 512 B"),
            ("linux,disk=native", "hdd or ssd"),
            ("linux,fs=xfs", "the keys are"),
            ("linux,block", "KEY=VALUE"),
            ("linux,block=1m,memory=1m", "two blocks"),
        ] {
            let error = text.parse::<ModelSpec>().unwrap_err().to_string();
            assert!(error.contains(said), "{error}");
        }
    }
}
