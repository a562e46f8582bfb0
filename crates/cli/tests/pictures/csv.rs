//! Grids as CSV, read back by Python's `csv` module.

use super::*;
use iocause_testkit::{
    clean_command, entries, iocause, need_program, printed, read_json, refusal, scratch, succeed,
};
use serde_json::Value;
use std::fs;

fn rows(path: &Path) -> Vec<Value> {
    let script =
        "import csv, json, sys; print(json.dumps(list(csv.DictReader(open(sys.argv[1])))))";
    serde_json::from_str(&printed(clean_command("python3").args(["-c", script]).arg(path))).unwrap()
}

#[test]
fn a_grid_has_a_row_for_each_cell_with_the_figures_of_its_json() {
    if !need_program("python3") {
        return;
    }
    let dir = scratch();
    let run = "run overwrite --set size=64k --vary write_size=1k,4k --on native --on model:linux";
    succeed(&mut iocause(dir.path(), &format!("{run} --rounds 2 --json r.json --csv r.csv")));
    let (rows, result) = (rows(&dir.path().join("r.csv")), read_json(&dir.path().join("r.json")));
    assert_eq!(rows.len(), 4);
    for (row, cell) in rows.iter().zip(result["cells"].as_array().unwrap()) {
        let number = |name: &str| row[name].as_str().unwrap().parse::<f64>().ok();
        assert_eq!(
            (&row["target"], &row["write_size"]),
            (&cell["target"], &cell["params"]["write_size"])
        );
        assert_eq!(number("seconds"), cell["seconds"]["mean"].as_f64());
        assert_eq!(number("write_bytes"), Some(65536.0));
        assert_eq!(row["source"], if cell["modelled"] == true { "modelled" } else { "measured" });
        assert_eq!(row["read_p50_ns"], "", "nothing was read, so no read has a time");
    }
    let again = printed(&mut iocause(dir.path(), "report r.json --csv -"));
    assert_eq!(again, fs::read_to_string(dir.path().join("r.csv")).unwrap());
}

#[test]
fn a_hostile_name_is_one_field_and_no_formula() {
    if !need_program("python3") {
        return;
    }
    let dir = scratch();
    fs::write(dir.path().join(hostile()), "[job]\nrw=write\nsize=16k\n").unwrap();
    succeed(iocause(dir.path(), "run --rounds 1 --csv r.csv").arg(hostile()));
    let rows = rows(&dir.path().join("r.csv"));
    assert_eq!(rows.len(), 1);
    assert_eq!(rows[0]["workload"], format!("'{HOSTILE_AS_TEXT}"));
}

#[test]
fn only_a_run_has_a_grid() {
    let dir = scratch();
    let said = refusal(iocause(dir.path(), "report --csv r.csv").arg(fixture("fix")));
    assert!(said.contains("only 'run' gives a grid"), "{said}");
    assert!(entries(dir.path()).is_empty());
}
