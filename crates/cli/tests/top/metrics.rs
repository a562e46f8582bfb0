//! The metrics and what is shipped to use them, with the real Prometheus and promtool.

use super::lab::{Lab, stop};
use iocause_testkit::{Job, Place, eventually, items, need_program, printed, read_json, succeed};
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../packaging").join(name)
}

/// From a monitor's first line.
pub fn address_in(line: &str) -> &str {
    line.split_once("http://").unwrap().1.trim_end_matches("/metrics")
}

/// All that comes back before the connection ends, however it does.
fn exchange(mut stream: TcpStream, request: &str) -> String {
    let mut answer = String::new();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let ended =
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut answer));
    assert!(
        !ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
        "it was left open"
    );
    answer
}

fn scrape(address: &str) -> String {
    let answer = exchange(TcpStream::connect(address).unwrap(), "GET /metrics HTTP/1.1\r\n\r\n");
    answer.split_once("\r\n\r\n").expect("an answer").1.to_owned()
}

/// Of the first series that starts with `name`, or 0.
pub fn value(address: &str, name: &str) -> f64 {
    std::thread::sleep(std::time::Duration::from_millis(100));
    let page = scrape(address);
    let line = page.lines().find(|line| line.starts_with(name));
    line.map_or(0.0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
}

#[test]
fn prometheus_scrapes_them_and_answers_every_query_of_the_dashboard() {
    let Some(lab) = Lab::start("size=64m,latency=2ms").filter(|_| need_program("prometheus"))
    else {
        return;
    };
    let (mut monitor, line) = lab.monitor("--store store --listen 0");
    let (mut with_paths, other_line) = lab.monitor("--listen 0 --path-labels");
    let (address, other_address) = (address_in(&line), address_in(&other_line));
    assert!(address.starts_with("127.0.0.1:"));
    let writer =
        lab.repeat(r#"dd if=/dev/zero of='a"b\c' bs=4k count=1000 oflag=dsync conv=notrunc"#);

    let job = format!(
        "{{job_name: iocause, static_configs: [{{targets: ['{address}', '{other_address}']}}]}}"
    );
    let rules = shipped("prometheus-alerts.yml");
    let settings = format!(
        "global: {{scrape_interval: 500ms}}\nrule_files: [{rules:?}]\nscrape_configs: [{job}]\n"
    );
    fs::write(lab.place.path("prometheus.yml"), settings).unwrap();
    let flags =
        "--config.file=prometheus.yml --storage.tsdb.path=series --web.listen-address=127.0.0.1:0";
    let mut prometheus = Job::start(lab.place.command("prometheus").args(flags.split(' ')));
    let mut lines =
        std::iter::repeat_with(|| prometheus.error_line()).take_while(|line| !line.is_empty());
    let listening = lines.find(|line| line.contains("Listening on")).expect("Prometheus starts");
    let server = format!("http://{}", listening.rsplit_once("address=").unwrap().1);
    let query = |expression: &str| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let mut promtool = lab.place.command("promtool");
        iocause_testkit::stdout(
            &promtool.args(["query", "instant", &server, expression]).output().unwrap(),
        )
    };
    for panel in items(&read_json(&shipped("grafana-dashboard.json"))["panels"]) {
        let expression = panel["targets"][0]["expr"].as_str().unwrap();
        let expression = expression.replace("$instance", ".*").replace("$__rate_interval", "1m");
        eventually(&expression, || query(&expression).contains("=>"));
    }
    eventually("both are scraped", || query("sum(up)").contains("=> 2 "));
    assert!(query("iocause_file_wait_seconds_total").contains(r#"/a\"b\\c""#));
    drop(writer);

    let page = scrape(address);
    assert!(!page.contains("path=") && page.ends_with("# EOF\n"), "{page}");
    for name in
        fs::read_to_string(rules).unwrap().split(|it: char| !it.is_alphanumeric() && it != '_')
    {
        assert!(!name.starts_with("iocause_") || page.contains(&format!("\n{name}")), "{name}");
    }
    for address in [address, other_address] {
        fs::write(lab.place.path("page"), scrape(address)).unwrap();
        lab.place.shell("promtool check metrics <page");
    }
    assert_eq!([stop(&mut monitor), stop(&mut with_paths)], [Some(0); 2]);
}

#[test]
fn a_slow_or_oversize_request_is_cut_off_and_keeps_no_scrape_out() {
    let Some(lab) = Lab::start("size=64m") else { return };
    let (mut monitor, line) = lab.monitor("--listen 0");
    let connect = || TcpStream::connect(address_in(&line)).unwrap();
    let mut idle: Vec<TcpStream> = (0..50).map(|_| connect()).collect();
    let openmetrics = exchange(
        connect(),
        "GET /metrics HTTP/1.1\r\nAccept: application/openmetrics-text\r\n\r\n",
    );
    assert!(openmetrics.contains("openmetrics-text; version=1.0.0"), "{openmetrics}");
    assert!(
        openmetrics
            .contains("# TYPE iocause_watched_seconds counter\niocause_watched_seconds_total ")
    );
    let oversize = format!("GET /metrics HTTP/1.1\r\nPadding: {}\r\n\r\n", "x".repeat(9000));
    assert!(!exchange(connect(), &oversize).contains("iocause_"));
    assert!(exchange(connect(), "POST /metrics HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 405"));
    assert!(exchange(connect(), "GET /other HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
    assert_eq!(exchange(idle.pop().unwrap(), "GET /metrics"), "");
    assert_eq!(stop(&mut monitor), Some(0));
}

#[test]
fn the_alerts_fire_on_what_they_are_for() {
    if need_program("promtool") {
        let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/top/alerts.yml");
        succeed(Place::new().command("promtool").args(["test", "rules"]).arg(cases));
    }
}

#[test]
fn the_units_capabilities_are_enough_for_the_tracer() {
    let Some(lab) = Lab::start("size=64m") else { return };
    let unit = fs::read_to_string(shipped("iocause-monitor.service")).unwrap();
    let granted = unit.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    let granted = granted.to_lowercase().replace("cap_", "+").replace(' ', ",");
    let _writer =
        lab.repeat("dd if=/dev/zero of=data bs=4k count=50 oflag=direct conv=notrunc; sleep 0.05");
    let mut monitor = lab.place.command("setpriv");
    monitor.args(["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]);
    monitor
        .args(["--inh-caps", &granted, "--ambient-caps", &granted])
        .arg(lab.place.reachable_iocause());
    let mut monitor =
        Job::start(monitor.args(["monitor", "--store", "store", "--device", &lab.device]));
    assert!(monitor.error_line().contains("waits tracer"));
    let is_known = |wait: &serde_json::Value| {
        wait["reason"] == "data-write"
            && wait["path"].as_str().is_some_and(|it| it.ends_with("/data"))
    };
    let report = lab.history("store", |report| items(&report["waits"]).iter().any(is_known));
    assert_eq!(report["missing"], serde_json::json!([]));
    assert_eq!(stop(&mut monitor), Some(0));
}

#[test]
fn systemd_accepts_the_unit() {
    if need_program("systemd-analyze") {
        let (place, name) = (Place::new(), "iocause-monitor.service");
        let installed = format!("ExecStart={} ", place.reachable_iocause().display());
        let unit =
            fs::read_to_string(shipped(name)).unwrap().replace("ExecStart=iocause ", &installed);
        fs::write(place.path(name), unit).unwrap();
        let said = printed(
            place.command("sh").args(["-c", "systemd-analyze verify --man=no ./*.service 2>&1"]),
        );
        assert!(!said.contains(name), "{said}");
    }
}
