//! What the pages say and draw.

use super::*;
use crate::IOCAUSE;
use iocause_testkit::{
    clean_command, cold_file, entries, iocause, need_root, printed, read_json, scratch, succeed,
};
use serde_json::json;
use std::fs;

const DD: &str = "dd if=/dev/zero of=data bs=1000 count=1000 conv=notrunc,fsync";

#[test]
fn every_command_writes_the_page_that_report_makes_of_its_json() {
    let dir = scratch();
    cold_file(&dir.path().join("data"), 1 << 20);
    for (name, arguments) in [
        ("explain", format!("explain OUTPUTS -- {DD}")),
        ("fix", format!("fix OUTPUTS --coalesce data -- {DD}")),
        ("run", "run overwrite OUTPUTS --set size=64k --vary write_size=1k,4k --rounds 2".into()),
        ("compare", "compare OUTPUTS run.json run.json".into()),
        ("survey", "survey OUTPUTS --budget 1s".into()),
    ] {
        let outputs = format!("--json {name}.json --html {name}.html");
        let arguments = arguments.replace("OUTPUTS", &outputs);
        succeed(&mut iocause(dir.path(), &arguments));
        let page = fs::read_to_string(dir.path().join(format!("{name}.html"))).unwrap();
        assert!(page == page_of(&dir.path().join(format!("{name}.json"))), "{name}");
        assert!(section(&page, "repeat").contains(&arguments), "{name}");
    }
    assert_eq!(entries(dir.path()).len(), 11);
}

#[test]
fn hidden_reads_are_drawn_where_and_only_where_they_happen() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    cold_file(&dir.path().join("data"), 1 << 20);
    let explain = || {
        let page =
            printed(&mut iocause(dir.path(), &format!("explain --json r.json --html - -- {DD}")));
        (page, read_json(&dir.path().join("r.json")))
    };
    let (cold, result) = explain();
    assert!(section(&cold, "offsets").contains("class=\"cells hidden\""));
    assert!(section(&cold, "device").contains("<path class=\"hidden\""));
    assert!(section(&cold, "files").contains("977 KiB in 1,000 calls"));
    let bins = result["latency"]["write"]["histogram"]["counts"].as_array().unwrap();
    assert_eq!(bins.iter().map(|count| count.as_u64().unwrap()).sum::<u64>(), 1000);
    let map = &result["offset_maps"][0];
    assert_eq!((&map["row_bytes"], &map["is_partial"]), (&json!(8192), &json!(false)));
    assert_eq!(map["rows"].as_array().unwrap().len(), 1_000_000_usize.div_ceil(8192));

    let (warm, _) = explain();
    assert!(section(&warm, "offsets").contains("class=\"cells write\""));
    assert!(!warm.contains("cells hidden") && !warm.contains("<path class=\"hidden\""));
}

#[test]
fn what_was_not_measured_is_not_drawn_as_zero() {
    let log = page_of(&fixture("explain-log"));
    assert_eq!(section(&log, "files").matches("not measured").count(), 2);
    assert!(!section(&log, "device").contains("<svg"));
    assert!(section(&log, "offsets").contains(">predicted<"));

    let dir = scratch();
    let mut result = read_json(&fixture("run"));
    for trial in result["cells"][0]["trials"].as_array_mut().unwrap() {
        trial["device_read_bytes"] = json!(null);
    }
    fs::write(dir.path().join("r.json"), result.to_string()).unwrap();
    let page = page_of(&dir.path().join("r.json"));
    assert_eq!(section(&page, "grid").matches("<td class=\"unknown\">not measured").count(), 1);
}

#[test]
fn modelled_and_emulated_results_say_so_at_the_top() {
    let dir = scratch();
    let top = |page: String| page.split_once("</header>").unwrap().0.to_owned();
    let modelled = fixture("run-model");
    assert!(top(page_of(&modelled)).contains("come from a model"));
    let compared = printed(iocause(dir.path(), "compare --html -").args([&modelled, &modelled]));
    assert!(top(compared).contains("come from a model"));

    let mut result = read_json(&fixture("explain"));
    result["environment"]["emulated_disk"] = json!("hdd");
    fs::write(dir.path().join("r.json"), result.to_string()).unwrap();
    assert!(top(page_of(&dir.path().join("r.json"))).contains("on an emulated disk"));
    assert!(!page_of(&fixture("run")).contains("class=\"tag\""));
}

#[test]
fn a_heat_map_outlines_the_two_sides_of_a_cliff() {
    let page = page_of(&fixture("run"));
    let cliffs: Vec<&str> = (section(&page, "grid").split("<td class=\"cliff\" ").skip(1))
        .map(|cell| cell.split_once("</td>").unwrap().0)
        .collect();
    assert_eq!(cliffs, ["style=\"--heat:100\">2 MiB", "style=\"--heat:0\">0 B"]);
}

#[test]
fn a_full_disk_leaves_the_old_page() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let script = r#"mount -t tmpfs -o size=16k none "$PWD" && cd "$PWD" && echo old >page.html &&
        ! "$0" report "$1" --html page.html && ls -A && cat page.html"#;
    let mut command = clean_command("unshare");
    command.current_dir(dir.path()).args(["--mount", "sh", "-c", script]);
    let output = succeed(command.arg(IOCAUSE).arg(fixture("run")));
    assert_eq!(String::from_utf8_lossy(&output.stdout), "page.html\nold\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"));
}
