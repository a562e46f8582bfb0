//! What `monitor` costs: in CPU beside its peers, in memory over a long churn, and on disk for a day.

use crate::pair::{iocause, median, seconds};
use iocause_monitor::history::{Entry, History};
use iocause_monitor::moment::SECOND_NS;
use iocause_monitor::store::{Limits, StoreReader, StoreWriter};
use iocause_testkit::{Place, listing, printed};
use std::time::Duration;

const DAY_SECONDS: u64 = 86_400;

/// Runs a part of `monitor.sh` in a lab, which leaves its store in the place.
fn in_lab(part: &str) -> Option<Place> {
    let place = Place::for_root()?.with_program("churn", include_str!("churn.c"));
    place.reachable_iocause();
    let lab = "lab size=1g -- unshare --pid --fork --mount-proc bash -euc";
    let script = [include_str!("monitor.sh"), "monitor.sh", part];
    print!("{}", printed(iocause(place.dir()).args(lab.split(' ')).args(script).arg(place.dir())));
    Some(place)
}

pub fn cost() {
    in_lab("cost");
}

pub fn soak() {
    in_lab("soak");
}

/// Half a minute of a busy disk is written again and again, as a day.
pub fn history() {
    let Some(place) = in_lab("busy") else { return };
    let mut entries = Vec::<Entry>::new();
    StoreReader::open(&place.path("store"))
        .expect("a store")
        .read(0..u64::MAX, &mut |it| entries.push(it));
    let start_seconds = entries[0].window.start_unix_ns / SECOND_NS;
    let limits = Limits { keep: Duration::from_secs(7 * DAY_SECONDS), max_bytes: 256 << 20 };
    let day = StoreWriter::start(&place.path("day"), limits, entries[0].watch.clone(), |note| {
        panic!("{note}")
    });
    let mut day = day.expect("a new store");
    for (second, entry) in (0..DAY_SECONDS).zip(entries.iter().cycle()) {
        let mut window = (*entry.window).clone();
        (window.start_unix_ns, window.duration_ns) =
            ((start_seconds + second) * SECOND_NS, SECOND_NS);
        day.append(&window);
    }
    day.finish().expect("a whole day");
    let size_bytes: u64 = listing(&place.path("day")).iter().map(|(_, bytes)| bytes).sum();
    println!("a day: {:.1} MB", size_bytes as f64 / 1e6);

    let open = |second: u64, more: &[&str]| {
        let at = format!("--at=@{}", start_seconds + second);
        seconds(iocause(place.dir()).args(["top", "--store=day", &at]).args(more))
    };
    let times: Vec<f64> = (1..=40).map(|step| open(step * 2141, &[])).collect();
    let longest = times.iter().copied().fold(0.0, f64::max);
    println!("a moment opens in {:.3} s (median of 40), and at most {longest:.3} s", median(times));
    println!("an hour's page takes {:.1} s", open(3600, &["--for=1h", "--html=hour.html"]));
}
