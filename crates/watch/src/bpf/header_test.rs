//! Holds `record.rs` to `record.h`, by having the C compiler check what the Rust side believes.

use super::record::call_bits::*;
use super::record::traffic_bits::*;
use super::record::*;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::Write;
use std::process::{Command, Stdio};
use strum::IntoEnumIterator;
use zerocopy::FromZeros;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bpf");

/// Conditions in C on a struct's size, and on the offset and type of each field.
macro_rules! layout {
    ($rust:ident is $c:literal: $($field:ident)*) => {{
        // The pattern does not compile if a field is left out.
        let $rust { $($field),* } = $rust::new_zeroed();
        let mut conditions = vec![format!("sizeof({}) == {}", $c, size_of::<$rust>())];
        $(
            let (field, offset) = (stringify!($field), std::mem::offset_of!($rust, $field));
            let c_type = match std::any::type_name_of_val(&$field) {
                array if array.starts_with("[u8") => "u8 *".to_owned(),
                name if name.ends_with("Process") => "struct process".to_owned(),
                integer => integer.replace('i', "s"),
            };
            conditions.push(format!("__builtin_offsetof({}, {field}) == {offset}", $c));
            conditions.push(format!("_Generic((({} *)0)->{field}, {c_type}: 1, default: 0)", $c));
        )*
        conditions
    }};
}

macro_rules! named {
    ($($name:ident)*) => { vec![$((stringify!($name).to_owned(), $name as u64)),*] };
}

pub(crate) use {layout, named};

/// An enum's variants, by their names in C.
pub fn variants<T: IntoEnumIterator + Debug>(value: fn(T) -> u64) -> Vec<(String, u64)> {
    let c_name = |variant: &T| {
        let mut name = String::new();
        for letter in format!("{variant:?}").chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.push(letter.to_ascii_uppercase());
        }
        name
    };
    T::iter().map(|variant| (c_name(&variant), value(variant))).collect()
}

fn constants() -> Vec<(String, u64)> {
    [
        variants(|it: Kind| it as u64),
        variants(|it: WaitCode| it as u64),
        variants(|it: WaitContext| it as u64),
        variants(|it: Notice| it as u64),
        variants(|it: Shape| it as u64),
        variants(|it: Order| it as u64),
        named!(IS_WRITE ON_SYNC_MOUNT IS_UNTIMED SYNCS_DATA SYNCS_ALL IS_FLUSH BY_URING),
        named!(IS_METADATA IS_DIRECT HAS_OFFSET HAS_NO_MOUNT ABSENT SYSCALLS FILE_TYPES),
        named!(COMMAND_BYTES KERNEL_FRAMES FRAME_NAME_BYTES KNOWN_FILES KNOWN_STACKS),
        named!(BY_KERNEL_FAULT IDLE_SHIFT MAY_COPY_UP LATENCY_BITS HAS_NO_STATE),
    ]
    .concat()
}

#[test]
fn structs_and_constants_are_those_of_the_header() {
    let conditions = [
        layout!(Record is "struct record":
            kind bits number task file flags time_ns offset len elapsed_ns blocked_ns result extra),
        layout!(Layout is "struct syscall":
            shape bits descriptor_at path_at second_at offset_at len_at extra_at),
        layout!(Control is "struct control": order pid matches pid_level pid_namespace lost loader_id owes_uring_notice cgroup hierarchy),
        layout!(NeighbourKey is "struct neighbour_key": device process_id),
        layout!(NeighbourSum is "struct neighbour":
            reads read_bytes writes write_bytes leader named_ns lead_bytes process),
        layout!(LatencyKey is "struct latency_key": device is_write bucket),
        layout!(BurstSums is "struct burst_sums": end_ns bytes stride count is_regular),
        layout!(Process is "struct process": pid command),
        constants().iter().map(|(name, value)| format!("{name} == {value}")).collect(),
    ];
    check("record.h", conditions.concat());
}

/// Has the C compiler check each of `conditions` against a header.
pub fn check(header: &str, conditions: Vec<String>) {
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-include", header, "-x", "c", "-"])
        .current_dir(DIRECTORY)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("cc, which Rust links with, should run");
    let assertions = conditions.into_iter().map(|it| format!("_Static_assert({it}, \"{it}\");\n"));
    compiler.stdin.take().unwrap().write_all(assertions.collect::<String>().as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_header_has_no_constant_that_rust_lacks() {
    let header = std::fs::read_to_string(format!("{DIRECTORY}/record.h")).unwrap();
    let code = header.lines().filter_map(|line| line.split("//").next());
    let words = code.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let in_c: BTreeSet<String> =
        words.filter(|word| word.starts_with(char::is_uppercase)).map(str::to_owned).collect();
    assert_eq!(in_c, constants().into_iter().map(|(name, _)| name).collect());
}

#[test]
fn the_objects_call_no_helper_newer_than_linux_5_15() {
    ["tracer.o", "sums.o"].into_iter().for_each(check_helpers);
}

fn check_helpers(name: &str) {
    use object::{Object, ObjectSection, SectionKind};
    const LAST_HELPER: u32 = 175;
    let bytes = std::fs::read(format!("{DIRECTORY}/{name}")).unwrap();
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes).unwrap();
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    let newest = code.flat_map(|section| section.data().unwrap().chunks(8)).filter_map(|it| {
        let is_call_of_helper = it[..2] == [0x85, 0];
        is_call_of_helper.then(|| u32::from_le_bytes(it[4..].try_into().unwrap()))
    });
    assert_eq!(newest.max(), Some(LAST_HELPER));
}
