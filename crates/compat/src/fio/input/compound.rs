//! Options whose values have a grammar of their own.

use super::job::{
    Access, Distribution, Extent, FileServiceType, Files, Pattern, Skew, Steadiness, Trim, Zone,
};
use super::value::{Parsed, Rejection, Value};
use iocause_workload::MAX_IO_BYTES;
use std::collections::BTreeSet;

const MAX_SPLIT_PARTS: usize = 256;
const MAX_CPUS: u64 = 1024;
const MAX_PERCENTILES: usize = 20;

pub fn block_size(value: Value) -> Parsed<u64> {
    value.within(1, MAX_IO_BYTES)
}

/// `rw=PATTERN[:N]`, where N is a skip in bytes if sequential, and a run length if random.
pub fn access_pattern(access: &mut Access, value: Value) -> Parsed<()> {
    let (pattern, modifier) = value.split_once(':');
    let patterns = [
        ("read", (true, false, false)),
        ("write", (false, true, false)),
        ("rw", (true, true, false)),
        ("readwrite", (true, true, false)),
        ("randread", (true, false, true)),
        ("randwrite", (false, true, true)),
        ("randrw", (true, true, true)),
    ];
    let trims = [
        ("trim", (Trim::Only, false)),
        ("randtrim", (Trim::Only, true)),
        ("trimwrite", (Trim::ThenWrite, false)),
        ("randtrimwrite", (Trim::ThenWrite, true)),
    ];
    let trim = pattern.choice(&trims, "").ok();
    access.trim = trim.map(|(trim, _)| trim);
    (access.reads, access.writes, access.is_random) = match trim {
        Some((_, is_random)) => (false, true, is_random),
        None => pattern.choice(&patterns, "")?,
    };
    (access.skip_bytes, access.run_length) = match modifier {
        None => (0, 1),
        Some(length) if access.is_random => (0, length.within(1, u32::MAX.into())?),
        Some(skip) => (skip.signed()?, 1),
    };
    Ok(())
}

/// `SIZE/PERCENT:SIZE/PERCENT…`, rarest first, which is the order that fio draws in.
pub fn block_split(value: Value) -> Parsed<Vec<(u64, u64)>> {
    let (sizes, shares): (Vec<_>, Vec<_>) = parts(value)?.into_iter().unzip();
    let sizes: Vec<u64> = sizes.into_iter().map(block_size).collect::<Parsed<_>>()?;
    let mut split: Vec<_> = sizes.into_iter().zip(fill_percentages(&shares)?).collect();
    split.sort_by_key(|(_, percent)| *percent);
    if split.iter().all(|(_, percent)| *percent == 0) {
        return Err("no size has a share".into());
    }
    Ok(split)
}

/// The pairs in `A/B:A/B…`. A missing B is empty.
fn parts(value: Value) -> Parsed<Vec<(Value, Value)>> {
    let pairs = value.split(':').filter(|part| !part.text.is_empty()).map(|part| {
        let (first, second) = part.split_once('/');
        (first, second.unwrap_or(part.part("")))
    });
    let pairs: Vec<_> = pairs.collect();
    if pairs.is_empty() || pairs.len() > MAX_SPLIT_PARTS {
        return value.expected(&format!("a list of 1 to {MAX_SPLIT_PARTS} parts joined by ':'"));
    }
    Ok(pairs)
}

/// Percentages, of which the empty ones share what is left of 100.
fn fill_percentages(shares: &[Value]) -> Parsed<Vec<u64>> {
    let given = shares.iter().map(|share| (!share.text.is_empty()).then(|| share.percent()));
    let given: Vec<Option<u64>> = given.map(Option::transpose).collect::<Parsed<_>>()?;
    let left = 100u64.checked_sub(given.iter().flatten().sum());
    let left = left.ok_or("the percentages add up to more than 100")?;
    let missing = given.iter().filter(|share| share.is_none()).count() as u64;
    Ok(given.into_iter().map(|share| share.unwrap_or_else(|| left / missing)).collect())
}

pub fn distribution(value: Value) -> Parsed<Distribution> {
    let (kind, rest) = value.split_once(':');
    let rest = rest.unwrap_or(value.part(""));
    let names = ["random", "zipf", "pareto", "normal", "gauss", "zoned", "zoned_abs"];
    let kind = kind.choice(&names.map(|name| (name, name)), "")?;
    if kind == "random" {
        return Ok(Distribution::Uniform);
    }
    if kind.starts_with("zoned") {
        let mut both = [Vec::new(), Vec::new()];
        rest.per_direction(&mut both, if kind == "zoned" { zones } else { absolute_zones })?;
        return Ok(Distribution::Zoned(both));
    }
    let (strength, center) = rest.split_once(':');
    let number = if strength.text.is_empty() { None } else { Some(strength.real()?) };
    let shape = match (kind, number) {
        ("zipf", None) => Skew::Zipf { theta: 1.1 },
        ("zipf", Some(theta)) if theta > 0.0 && theta != 1.0 => Skew::Zipf { theta },
        ("zipf", _) => return strength.expected("a theta above 0, other than 1"),
        ("pareto", Some(power)) if power > 0.0 && power < 1.0 => Skew::Pareto { power },
        ("pareto", _) => return strength.expected("a power between 0 and 1"),
        (_, Some(percent)) if !(0.0..100.0).contains(&percent) => {
            return strength.expected("a deviation from 0 to under 100");
        }
        (_, percent) => Skew::Normal { deviation_percent: percent.unwrap_or(1.1) },
    };
    let center = center.map(Value::real).transpose()?;
    if center.is_some_and(|center| !(0.0..=1.0).contains(&center)) {
        return Err("the center must lie between 0 and 1".into());
    }
    Ok(Distribution::Skewed { shape, center })
}

fn zones(value: Value) -> Parsed<Vec<Zone>> {
    let (accesses, sizes): (Vec<_>, Vec<_>) = parts(value)?.into_iter().unzip();
    zones_of(&accesses, fill_percentages(&sizes)?.into_iter().map(Extent::Percent).collect())
}

fn absolute_zones(value: Value) -> Parsed<Vec<Zone>> {
    let (accesses, sizes): (Vec<_>, Vec<_>) = parts(value)?.into_iter().unzip();
    let sizes = sizes.into_iter().map(|size| size.within(1, 1 << 54).map(Extent::Bytes));
    zones_of(&accesses, sizes.collect::<Parsed<_>>()?)
}

fn zones_of(accesses: &[Value], sizes: Vec<Extent>) -> Parsed<Vec<Zone>> {
    let accesses = fill_percentages(accesses)?;
    if accesses.iter().sum::<u64>() != 100 {
        return Err("the shares of the accesses must add up to 100".into());
    }
    let zones = accesses.into_iter().zip(sizes);
    Ok(zones.map(|(access_percent, size)| Zone { access_percent, size }).collect())
}

/// `file_service_type=KIND[:RUN]`.
pub fn file_service(files: &mut Files, value: Value) -> Parsed<()> {
    let (kind, run) = value.split_once(':');
    let kinds = [
        ("roundrobin", FileServiceType::RoundRobin),
        ("sequential", FileServiceType::Sequential),
        ("random", FileServiceType::Random),
    ];
    files.service = kind.choice(&kinds, "zipf pareto normal gauss")?;
    files.service_run = run.map_or(Ok(1), |run| run.within(1, u32::MAX.into()))?;
    Ok(())
}

/// `steadystate=CRITERION:LIMIT[%]`.
pub fn steadiness(value: Value) -> Parsed<Steadiness> {
    let (kind, limit) = value.split_once(':');
    let kinds = [
        ("iops", (false, false)),
        ("iops_slope", (false, true)),
        ("bw", (true, false)),
        ("bw_slope", (true, true)),
    ];
    let (of_bytes, of_slope) = kind.choice(&kinds, "")?;
    let limit = limit.ok_or("it needs a limit, as in iops_slope:0.1%")?;
    let (limit, is_percent) = match limit.text.strip_suffix('%') {
        Some(percent) => (limit.part(percent).real()?, true),
        None if of_bytes => (limit.number()? as f64, false),
        None => (limit.real()?, false),
    };
    Ok(Steadiness { of_bytes, of_slope, limit, is_percent })
}

/// `0,2,4-7`.
pub fn cpu_list(value: Value) -> Parsed<Vec<usize>> {
    let mut cpus = BTreeSet::new();
    for part in value.split(',') {
        let (first, last) = part.range(|cpu| cpu.within(0, MAX_CPUS - 1))?;
        cpus.extend(first as usize..=last as usize);
    }
    Ok(cpus.into_iter().collect())
}

pub fn percentile_list(value: Value) -> Parsed<Vec<f64>> {
    let parts = value.split(':').flat_map(|part| part.split(','));
    let mut list: Vec<f64> = parts.map(Value::real).collect::<Parsed<_>>()?;
    if list.len() > MAX_PERCENTILES || list.iter().any(|rank| *rank <= 0.0 || *rank > 100.0) {
        return value.expected(&format!("up to {MAX_PERCENTILES} numbers above 0 and up to 100"));
    }
    list.sort_by(f64::total_cmp);
    Ok(list)
}

/// Any run of `0xHEX`, a decimal number, `"text"` and `%o`.
pub fn pattern(value: Value) -> Parsed<Pattern> {
    let mut pattern = Pattern::default();
    let mut rest = value.text;
    while !rest.is_empty() {
        if rest.starts_with('\'') {
            // fio reads the pattern from a file of this name.
            return Err(Rejection::Lacking);
        }
        match pattern_piece(rest, &mut pattern) {
            Some(after) => rest = after.trim_start(),
            None => return value.expected(r#"a pattern such as 0xdeadbeef, 12, "text" or %o"#),
        }
    }
    if pattern.bytes.is_empty() { value.expected("a pattern") } else { Ok(pattern) }
}

/// Adds the first piece of `text` to `pattern`, and returns what follows it.
fn pattern_piece<'a>(text: &'a str, pattern: &mut Pattern) -> Option<&'a str> {
    if let Some(rest) = text.strip_prefix("%o") {
        pattern.offset_slots.push(pattern.bytes.len());
        pattern.bytes.extend([0; 8]);
        return Some(rest);
    }
    if let Some(quoted) = text.strip_prefix('"') {
        let (words, rest) = quoted.split_once('"')?;
        pattern.bytes.extend(words.as_bytes());
        return Some(rest);
    }
    if let Some(hex) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        let end = hex.find(|letter: char| !letter.is_ascii_hexdigit()).unwrap_or(hex.len());
        // The 0 of a following 0x is not a digit of this number.
        let end = end.checked_sub(usize::from(hex[end..].starts_with(['x', 'X'])))?;
        let digits = format!("{}{}", "0".repeat(end % 2), &hex[..end]);
        for at in (0..digits.len()).step_by(2) {
            pattern.bytes.push(u8::from_str_radix(&digits[at..at + 2], 16).ok()?);
        }
        return (end > 0).then(|| &hex[end..]);
    }
    let rest = text.strip_prefix('-').unwrap_or(text);
    let rest = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
    // As above, the 0 of a following 0x is not a digit of this number.
    let begins_hex = rest.starts_with(['x', 'X']) && text[..text.len() - rest.len()].ends_with('0');
    let rest = &text[text.len() - rest.len() - usize::from(begins_hex)..];
    let number: i32 = text[..text.len() - rest.len()].parse().ok()?;
    let used_bytes = (4 - number.leading_zeros() as usize / 8).max(1);
    pattern.bytes.extend(&number.to_le_bytes()[..used_bytes]);
    Some(rest)
}
