//! What a lab is made of, as users write it: `fs=xfs,block=32k,disk=hdd`.

use super::volume::Volume;
use iocause_core::disk::DiskCosts;
use iocause_core::text::printable;
use iocause_core::units::{GIB, KIB, MIB, parse_duration, parse_size_in};
use std::num::NonZeroU64;
use std::str::FromStr;

/// Mount options that reach beyond the lab: they name another device, or can stop the machine.
const OUTSIDE_OPTIONS: [&str; 6] =
    ["device", "journal_dev", "journal_path", "logdev", "rtdev", "source"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LabSpec {
    pub filesystem: Filesystem,
    pub block_bytes: u64,
    /// Each is a flag or `name=value`.
    pub mount_options: Vec<String>,
    /// `None` is the real storage under the image.
    pub emulated_disk: Option<Volume>,
    pub readahead_bytes: Option<u64>,
    pub dirty_limit_bytes: Option<u64>,
    /// `None` is [`LabSpec::DEFAULT_SIZE_BYTES`], or as much more as a workload needs.
    pub size_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Filesystem {
    Ext4,
    Xfs,
    Btrfs,
}

impl Filesystem {
    pub fn name(self) -> &'static str {
        self.into()
    }

    fn smallest_bytes(self) -> u64 {
        match self {
            Self::Ext4 => 16 * MIB,
            Self::Xfs => 300 * MIB,
            Self::Btrfs => 128 * MIB,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("lab setting '{}': {problem}", printable(.setting))]
pub struct LabSpecError {
    setting: String,
    problem: String,
}

impl LabSpec {
    pub const KEYS: [&str; 13] = [
        "fs",
        "block",
        "mount",
        "disk",
        "readahead",
        "dirty_limit",
        "size",
        "seek",
        "rotation",
        "transfer",
        "latency",
        "iops",
        "bandwidth",
    ];
    pub const DEFAULT_SIZE_BYTES: u64 = GIB;

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "fs" => self.filesystem = value.parse().map_err(|_| "give ext4, xfs or btrfs")?,
            "block" => self.block_bytes = block_size(value)?,
            "mount" => self.mount_options = mount_options(value)?,
            "disk" if value.eq_ignore_ascii_case("native") => self.emulated_disk = None,
            "disk" => {
                self.volume().drive = Some(value.parse().map_err(|_| "give native, hdd or ssd")?);
            }
            "readahead" => self.readahead_bytes = Some(whole_kib(parse_size_in(value, 0..=GIB)?)?),
            "dirty_limit" => {
                self.dirty_limit_bytes = Some(parse_size_in(value, 256 * KIB..=1 << 40)?)
            }
            "size" => {
                let range = self.filesystem.smallest_bytes()..=1 << 43;
                self.size_bytes = Some(parse_size_in(value, range)?);
            }
            "seek" => self.costs()?.seek_ns = delay_ns(value)?,
            "rotation" => self.costs()?.rotation_ns = delay_ns(value)?,
            "latency" => {
                self.volume().latency_ns = delay_ns(value)?;
                // It takes the place of the drive's own.
                self.volume().drive.iter_mut().for_each(|drive| drive.latency_ns = 0);
            }
            "iops" => self.volume().requests_per_second = cap(value, request_rate)?,
            "bandwidth" => {
                self.volume().bytes_per_second = cap(value, |it| parse_size_in(it, MIB..=1 << 40))?
            }
            "transfer" => self.costs()?.bytes_per_second = parse_size_in(value, MIB..=1 << 40)?,
            _ => return Err(format!("the keys are {}", Self::KEYS.join(", "))),
        }
        Ok(())
    }

    fn volume(&mut self) -> &mut Volume {
        self.emulated_disk.get_or_insert_default()
    }

    fn costs(&mut self) -> Result<&mut DiskCosts, &'static str> {
        let drive = self.emulated_disk.as_mut().and_then(|volume| volume.drive.as_mut());
        drive.ok_or("only an emulated drive has it; add disk=hdd or disk=ssd")
    }
}

impl Default for LabSpec {
    fn default() -> Self {
        Self {
            filesystem: Filesystem::Ext4,
            block_bytes: 4 * KIB,
            mount_options: Vec::new(),
            emulated_disk: None,
            readahead_bytes: None,
            dirty_limit_bytes: None,
            size_bytes: None,
        }
    }
}

impl FromStr for LabSpec {
    type Err = LabSpecError;

    /// Keys come in any order. Of a key that is given twice, the last value counts.
    fn from_str(text: &str) -> Result<Self, LabSpecError> {
        let mut settings = Vec::new();
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let problem =
                "write KEY=VALUE, and join mount options with +, as in mount=sync+noatime";
            let (key, value) = setting.split_once('=').ok_or_else(|| LabSpecError {
                setting: setting.to_owned(),
                problem: problem.to_owned(),
            })?;
            settings.push((key.trim().to_lowercase(), value.trim(), setting));
        }
        // In the order of KEYS, `fs` comes before `size`, and `disk` before its costs.
        settings.sort_by_key(|(key, ..)| Self::KEYS.iter().position(|known| known == key));
        let mut spec = Self::default();
        for (key, value, setting) in settings {
            spec.set(&key, value)
                .map_err(|problem| LabSpecError { setting: setting.to_owned(), problem })?;
        }
        Ok(spec)
    }
}

fn block_size(value: &str) -> Result<u64, String> {
    let bytes = parse_size_in(value, KIB..=64 * KIB)?;
    if bytes.is_power_of_two() { Ok(bytes) } else { Err("give a power of two".to_owned()) }
}

fn whole_kib(bytes: u64) -> Result<u64, &'static str> {
    if bytes.is_multiple_of(KIB) {
        Ok(bytes)
    } else {
        Err("give a whole number of KiB, such as 64k")
    }
}

fn cap(value: &str, parse: fn(&str) -> Result<u64, String>) -> Result<Option<NonZeroU64>, String> {
    if value.eq_ignore_ascii_case("none") { Ok(None) } else { parse(value).map(NonZeroU64::new) }
}

/// At fewer than 10 a second, a full queue would take minutes to drain.
fn request_rate(value: &str) -> Result<u64, String> {
    let rate = value.parse().ok().filter(|rate| (10..=10_000_000).contains(rate));
    rate.ok_or_else(|| "give a whole number from 10 to 10000000, or none".to_owned())
}

fn delay_ns(value: &str) -> Result<u64, String> {
    let delay = parse_duration(value).map_err(|error| error.to_string())?;
    match delay.as_secs() {
        0 => Ok(delay.subsec_nanos().into()),
        _ => Err("give less than a second, such as 8ms".to_owned()),
    }
}

fn mount_options(value: &str) -> Result<Vec<String>, String> {
    let options = value.split('+').map(|option| option.trim().to_lowercase());
    options
        .filter(|option| !matches!(option.as_str(), "" | "defaults" | "none"))
        .map(|option| {
            let (name, value) = option.split_once('=').unwrap_or((&option, ""));
            if OUTSIDE_OPTIONS.contains(&name) || value == "panic" {
                return Err(format!("'{}' would reach outside the lab", printable(&option)));
            }
            Ok(option)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn problem(text: &str) -> String {
        text.parse::<LabSpec>().unwrap_err().to_string()
    }

    #[test]
    fn order_case_and_spaces_do_not_matter() {
        let clean: LabSpec = "fs=xfs,mount=sync+noatime,disk=hdd,seek=2ms".parse().unwrap();
        assert_eq!(
            " Seek = 2MS, DISK=HDD ,mount=Sync + noatime,fs=XFS,".parse(),
            Ok(clean.clone())
        );
        assert_eq!(
            clean.emulated_disk.unwrap().drive,
            Some(DiskCosts { seek_ns: 2_000_000, ..DiskCosts::HDD })
        );
        assert_eq!(clean.mount_options, ["sync", "noatime"]);
        assert_eq!("".parse(), Ok(LabSpec::default()));
    }

    #[test]
    fn caps_and_latency_need_no_drive() {
        let shown =
            |text: &str| text.parse::<LabSpec>().unwrap().emulated_disk.unwrap().to_string();
        assert_eq!(shown("Bandwidth=20M, iops=300"), "at most 300 IOPS, at most 20 MiB/s");
        assert_eq!(shown("iops=None"), "no added cost");
        assert_eq!(shown("latency=2ms,disk=ssd"), format!("500 MiB/s, {}", shown("latency=2ms")));
        assert!(problem("iops=0").contains("from 10 to"));
        assert!(problem("iops=300,transfer=9m").contains("add disk=hdd"));
    }

    #[test]
    fn an_error_names_its_setting_and_the_remedy() {
        assert_eq!(problem("fs=zfs"), "lab setting 'fs=zfs': give ext4, xfs or btrfs");
        assert!(problem("size=100m,fs=xfs").contains("from 300 MiB"));
        assert!(problem("seek=1ms").contains("add disk=hdd"));
        assert!(problem("mount=sync,noatime").contains("mount=sync+noatime"));
        assert!(problem("block=3k").contains("power of two"));
        assert!(problem("blok=4k").contains("the keys are fs, block"));
    }

    #[test]
    fn mount_options_stay_inside_the_lab() {
        for option in ["errors=panic", "journal_path=/dev/none", "noatime+logdev=/dev/none"] {
            assert!(problem(&format!("mount={option}")).contains("outside the lab"));
        }
    }

    proptest! {
        #[test]
        fn any_value_is_accepted_or_refused_in_printable_words(key in 0..LabSpec::KEYS.len(), value in ".{0,12}") {
            if let Err(error) = format!("disk=hdd,{}={value}", LabSpec::KEYS[key]).parse::<LabSpec>() {
                prop_assert!(!error.to_string().contains(char::is_control));
            }
        }
    }
}
