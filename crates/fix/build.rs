//! Builds the shim as a shared library, for the binary to carry.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Settings of the outer build that must not reach a library which runs inside other programs.
const OUTER_SETTINGS: [&str; 7] = [
    "RUSTC_WRAPPER",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTFLAGS",
    "CARGO_INCREMENTAL",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_BUILD_DIR",
    "CLIPPY_ARGS",
];
/// Set by `scripts/package`, whose linker makes programs for an older glibc.
const LINKER_VARIABLE: &str = "IOCAUSE_SHIM_LINKER";
const SOURCES: [&str; 4] = [
    "../shim/Cargo.toml",
    "../shim/src",
    "../cache/src/policy/block_size.rs",
    "../cache/src/policy/gather.rs",
];

fn main() {
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    println!("cargo::rerun-if-env-changed={LINKER_VARIABLE}");
    let out = PathBuf::from(variable("OUT_DIR"));
    let target = variable("TARGET");
    let is_supported =
        ["x86_64-", "aarch64-"].iter().any(|processor| target.starts_with(processor))
            && target.ends_with("-linux-gnu");
    // An empty library makes --coalesce say that this build has none.
    let library = if is_supported { build(&target, &out.join("shim")) } else { Vec::new() };
    std::fs::write(out.join("shim.so"), library).expect("write the shim");
}

fn build(target: &str, directory: &Path) -> Vec<u8> {
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["rustc", "--quiet", "--locked", "--manifest-path", SOURCES[0], "--lib"]);
    cargo.args(["--crate-type", "cdylib", "--profile", "shim", "--target", target]);
    cargo.arg("--target-dir").arg(directory);
    cargo.args(["--", "--cfg", "preload", "-C", "link-arg=-Wl,-z,defs"]);
    cargo.args(env::var(LINKER_VARIABLE).map(|linker| format!("-Clinker={linker}")));
    for name in OUTER_SETTINGS {
        cargo.env_remove(name);
    }
    // Set but empty, this also overrides the flags in configuration files.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "");
    let status = cargo.status().expect("run cargo for the shim");
    assert!(status.success(), "building the shim failed");
    std::fs::read(directory.join(target).join("shim/libiocause_shim.so")).expect("read the shim")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
