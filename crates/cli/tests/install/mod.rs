//! Installs iocause in each way that `docs/install.md` gives, and uses it with the source gone.
//!
//! The builds share one target directory and are not optimised, to keep this quick. To test the
//! very bytes that users get, set `CARGO_PROFILE_RELEASE_OPT_LEVEL=3`.

mod checkout;

use crate::IOCAUSE;
use checkout::Checkout;
use iocause_testkit::{
    clean_command, cold_file, need_program, need_root, printed, read_json, scratch, succeed,
};
use std::fs;
use std::path::{Path, PathBuf};

/// Runs the tracer and the shim, which are the parts that are built apart from the binary.
fn use_without_source(binary: &Path) {
    let dir = scratch();
    let run = |arguments: &str| {
        let mut command = checkout::with_source_hidden(binary);
        succeed(command.args(arguments.split(' ')).current_dir(dir.path()));
        read_json(&dir.path().join("result.json"))
    };
    let explained = run("explain --demo --json result.json");
    assert_eq!(explained["tracer"], "bpf");
    assert_eq!(explained["findings"][0]["cause"], "read-before-write");

    // In a lab, so that it watches no device but ours.
    let top = r#"exec "$0" top --device "$(findmnt -no SOURCE .)" --for 1s --json "$1""#;
    let (mut lab, saved) = (checkout::with_source_hidden(binary), dir.path().join("top.json"));
    lab.args(["lab", "size=64m", "--", "sh", "-c", top]).arg(binary).arg(&saved);
    succeed(lab.current_dir(dir.path()));
    assert_eq!(read_json(&saved)["tracer"], "waits");

    let data: Vec<u8> = (0..1_000_000u32).map(|index| (index % 251) as u8).collect();
    fs::write(dir.path().join("in"), &data).unwrap();
    cold_file(&dir.path().join("out"), data.len() as u64);
    let fixed = run("fix --coalesce out --json result.json -- dd if=in of=out bs=100 conv=notrunc");
    let mut actions = fixed["actions"].as_array().unwrap().iter();
    let coalesced = actions.find(|action| action["action"] == "coalesce");
    assert!(coalesced.is_some_and(|action| action["bytes"].as_u64() > Some(500_000)), "{fixed}");
    assert!(fs::read(dir.path().join("out")).unwrap() == data);
}

fn cargo_install(source: fn(&Checkout) -> [String; 2]) {
    if !need_root() {
        return;
    }
    let (root, checkout) = (scratch(), Checkout::copy());
    let mut cargo = checkout.command("cargo");
    succeed(
        cargo
            .args(["install", "--locked", "--root"])
            .arg(root.path())
            .args(source(&checkout))
            .arg("iocause"),
    );
    drop(checkout);
    assert_eq!(fs::read_dir(root.path().join("bin")).unwrap().count(), 1);
    use_without_source(&root.path().join("bin/iocause"));
}

#[test]
fn cargo_installs_from_a_path() {
    cargo_install(|_| ["--path".into(), "crates/cli".into()]);
}

#[test]
fn cargo_installs_from_a_git_url() {
    cargo_install(|checkout| ["--git".into(), checkout.url()]);
}

#[test]
fn the_tarball_and_the_deb_install() {
    if !(need_root() && need_program("dpkg-deb")) {
        return;
    }
    let (dir, checkout) = (scratch(), Checkout::copy());
    let made = printed(checkout.command("bash").arg("scripts/package").arg(dir.path()));
    drop(checkout);
    let [tarball, deb] = made.lines().collect::<Vec<_>>()[..] else { panic!("{made}") };

    let [local, root] = ["local", "root"].map(|name| dir.path().join(name));
    fs::create_dir(&local).unwrap();
    succeed(clean_command("tar").args(["-xf", tarball, "--strip-components=1", "-C"]).arg(&local));
    check_prefix(&local, "iocause.1", "site-functions");

    let depends = printed(clean_command("dpkg-deb").args(["--field", deb, "Depends"]));
    assert_eq!(depends.trim(), "libc6 (>= 2.28)");
    // The shim is inside the binary, so its symbols' versions are among these too.
    let mut versions = clean_command("grep");
    let versions =
        printed(versions.args(["-aoP", r"GLIBC_2\.\K\d+"]).arg(local.join("bin/iocause")));
    assert_eq!(versions.lines().map(|minor| minor.parse::<u32>().unwrap()).max(), Some(28));
    fs::create_dir(&root).unwrap();
    let dpkg = |arguments: [&str; 2]| {
        let options = ["--force-depends", "--log=/dev/null", "--root"];
        succeed(clean_command("dpkg").args(options).arg(&root).args(arguments))
    };
    dpkg(["--install", deb]);
    check_prefix(&root.join("usr"), "iocause.1.gz", "vendor-completions");
    dpkg(["--purge", "iocause"]);
    assert!(!root.join("usr").exists());
}

fn check_prefix(prefix: &Path, man_page: &str, zsh_folder: &str) {
    for file in [
        &format!("man/man1/{man_page}"),
        &format!("zsh/{zsh_folder}/_iocause"),
        "bash-completion/completions/iocause",
        "fish/vendor_completions.d/iocause.fish",
        "doc/iocause/docs/install.md",
        "doc/iocause/LICENSE-MIT",
        "doc/iocause/THIRD-PARTY",
        "iocause/prometheus-alerts.yml",
        "iocause/grafana-dashboard.json",
        "../lib/systemd/system/iocause-monitor.service",
    ] {
        let size_bytes = prefix.join("share").join(file).metadata().map_or(0, |found| found.len());
        assert!(size_bytes > 500, "{file} has {size_bytes} bytes");
    }
    use_without_source(&prefix.join("bin/iocause"));
}

#[test]
fn another_crate_depends_on_the_library() {
    const MAIN: &str = r#"
        use std::io::Write;
        fn main() -> std::io::Result<()> {
            let mut file = iocause_cache::CachedFile::create("written")?;
            file.write_all(b"through the cache")?;
            file.close()
        }"#;
    let (dir, checkout) = (scratch(), Checkout::copy());
    let manifest = format!(
        "[package]\nname = 'user'\nedition = '2021'\n[[bin]]\nname = 'user'\npath = 'main.rs'\n\
         [dependencies]\niocause-cache.git = '{}'\n[workspace]\n",
        checkout.url()
    );
    fs::write(dir.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(dir.path().join("main.rs"), MAIN).unwrap();
    // Keeps later releases of other crates out of the test.
    fs::copy(checkout.path().join("Cargo.lock"), dir.path().join("Cargo.lock")).unwrap();
    succeed(checkout.command("cargo").arg("run").current_dir(dir.path()));
    assert_eq!(fs::read(dir.path().join("written")).unwrap(), b"through the cache");
    let lock = fs::read_to_string(dir.path().join("Cargo.lock")).unwrap();
    assert_eq!(lock.matches("name = \"iocause").count(), 1, "it needs no internal crate");
}

#[test]
fn only_the_library_can_be_published() {
    let mut cargo = clean_command("cargo");
    let json = printed(cargo.args(["metadata", "--no-deps", "--format-version=1"]));
    let metadata: serde_json::Value = serde_json::from_str(&json).unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let public = packages.filter(|package| package["publish"].is_null());
    assert_eq!(public.map(|package| &package["name"]).collect::<Vec<_>>(), ["iocause-cache"]);
}

fn generate(dir: &Path, what: &str) -> PathBuf {
    let path = dir.join(what);
    fs::write(&path, printed(clean_command(IOCAUSE).args(["generate", what]))).unwrap();
    path
}

#[test]
fn the_man_page_holds_every_flag_of_every_command() {
    if !need_program("man") {
        return;
    }
    let dir = scratch();
    let mut man = clean_command("man");
    man.args(["--warnings", "--local-file"]).arg(generate(dir.path(), "man"));
    let shown = succeed(man.env("MANWIDTH", "200").env("LC_ALL", "C.UTF-8"));
    assert_eq!(String::from_utf8_lossy(&shown.stderr), "");
    let page = String::from_utf8(shown.stdout).unwrap();

    let help = printed(clean_command(IOCAUSE).arg("--help"));
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<&str> = names.filter(|name| !matches!(*name, "" | "help")).collect();
    assert!(names.contains(&"explain"), "{help}");
    for name in names {
        let (_, rest) =
            page.split_once(&format!("\nIOCAUSE {}\n", name.to_uppercase())).expect(name);
        let section = rest.split("\nIOCAUSE ").next().unwrap();
        let help = printed(clean_command(IOCAUSE).args(["help", name]));
        let first_words = help.lines().filter_map(|line| line.split_whitespace().next());
        for flag in first_words.filter(|word| word.starts_with("--")) {
            assert!(section.contains(flag), "{name} {flag}");
        }
    }
}

#[test]
fn the_shells_take_their_completions() {
    let dir = scratch();
    let complete = r#". "$0"; COMP_WORDS=(iocause fix --coa); COMP_CWORD=2
                      _iocause iocause --coa fix; echo "${COMPREPLY[*]}""#;
    let mut bash = clean_command("bash");
    assert_eq!(
        printed(bash.args(["-c", complete]).arg(generate(dir.path(), "bash"))),
        "--coalesce\n"
    );
    if need_program("fish") {
        let script = "source $argv[1]; complete --do-complete 'iocause fix --coa'";
        let mut fish = clean_command("fish");
        fish.args(["--no-config", "-c", script]).arg(generate(dir.path(), "fish"));
        assert!(printed(fish.env("HOME", dir.path())).starts_with("--coalesce\t"));
    }
    if need_program("zsh") {
        succeed(clean_command("zsh").arg("-n").arg(generate(dir.path(), "zsh")));
    }
}
