//! The stretch of history that the screen shows, and how keys move it.

use iocause_monitor::Summary;
use iocause_monitor::history::{History, StallSearch};
use iocause_monitor::moment::{SECOND_NS, show_unix_ns};
use iocause_report::top::Request;
use std::ops::Range;

const LENGTHS_SECONDS: [u64; 6] = [1, 2, 5, 15, 60, 300];
const FIRST_LENGTH: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    /// The middle of the stretch. With `None` it keeps up with the latest window.
    middle_unix_ns: Option<u64>,
    /// A place in [`LENGTHS_SECONDS`].
    length: usize,
}

impl Cursor {
    pub fn at(middle_unix_ns: Option<u64>) -> Self {
        Self { middle_unix_ns, length: FIRST_LENGTH }
    }

    pub fn is_following(self) -> bool {
        self.middle_unix_ns.is_none()
    }

    fn half_ns(self) -> u64 {
        LENGTHS_SECONDS[self.length] * SECOND_NS / 2
    }

    fn middle(self, extent: &Range<u64>) -> u64 {
        self.middle_unix_ns.unwrap_or(extent.end.saturating_sub(self.half_ns()))
    }

    /// `extent` is that of the whole history.
    pub fn span(self, extent: &Range<u64>) -> Range<u64> {
        let middle = self.middle(extent);
        middle.saturating_sub(self.half_ns())..middle.saturating_add(self.half_ns())
    }

    /// Returns what there is to say, if it cannot go where it is asked to.
    pub fn follow(&mut self, request: Request, history: &mut dyn History) -> Option<&'static str> {
        let extent = history.extent()?;
        let middle = self.middle(&extent);
        match request {
            Request::TogglePause => self.middle_unix_ns = self.is_following().then_some(middle),
            Request::Step(seconds) => {
                let wanted = middle.saturating_add_signed(seconds * SECOND_NS as i64);
                let (first, last) = (extent.start.min(middle), extent.end);
                self.middle_unix_ns = Some(wanted.clamp(first, last));
                return match wanted {
                    _ if wanted < first => Some("This is the start of the history."),
                    _ if wanted > last => {
                        Some("This is the end of the history. End keeps up with it.")
                    }
                    _ => None,
                };
            }
            Request::NextStall | Request::PreviousStall => {
                let (search, none) = match request {
                    Request::NextStall => (
                        StallSearch::After(middle),
                        "There is no later stall. N finds an earlier one.",
                    ),
                    // One that began in the latest seconds comes first.
                    _ if self.is_following() => {
                        (StallSearch::Before(extent.end), "There is no stall.")
                    }
                    _ => (StallSearch::Before(middle), "There is no earlier stall."),
                };
                let Some(start) = history.find_stall(search) else { return Some(none) };
                self.middle_unix_ns = Some(start.max(extent.start));
            }
            Request::Oldest => self.middle_unix_ns = Some(extent.start),
            Request::Latest => self.middle_unix_ns = None,
            Request::Longer => self.length = (self.length + 1).min(LENGTHS_SECONDS.len() - 1),
            Request::Shorter => self.length = self.length.saturating_sub(1),
            Request::Quit | Request::Suspend | Request::Redraw => {}
        }
        None
    }
}

/// Says why `summary`, which is of `span`, is empty.
pub fn nothing_in(span: &Range<u64>, extent: &Range<u64>, summary: &Summary) -> String {
    let [from, to, first, last] =
        [span.start, span.end, extent.start, extent.end].map(show_unix_ns);
    let unread: String = summary.missing().map(|what| format!("\n{what}")).collect();
    format!(
        "nothing was recorded from {from} to {to}; the history reaches from {first} to {last}{unread}"
    )
}
