//! The `waits` tracer as a source for one program or one cgroup, with all others as its neighbours.

use crate::Source;
use crate::story::Story;
use crate::subtree::Subtree;
use crate::sums::{self, Collector, Filter, Whose};
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::{EventSink, Evidence};
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// A window is this part of the time so far, between these two lengths.
const WINDOWS_SO_FAR: u32 = 100;
const SHORTEST_WINDOW: Duration = Duration::from_millis(25);
const LONGEST_WINDOW: Duration = Duration::from_millis(250);

pub struct WaitsTracer {
    collector: Collector,
    story: Story,
    /// When the first window began, and the last.
    begun: Option<(Instant, Instant)>,
    /// The sum of the windows so far.
    told_ns: u64,
    made: Instant,
}

impl WaitsTracer {
    /// Without a cgroup, it watches the processes that it is told to follow.
    pub fn start(cgroup: Option<&Subtree>) -> io::Result<Self> {
        let subjects = cgroup.cloned().map_or(Whose::Family, Whose::Cgroup);
        let filter = Filter { disks: Vec::new(), subjects, has_neighbours: true, has_time: true };
        let collector = Collector::start(&filter)?;
        Ok(Self { collector, story: Story::new(), begun: None, told_ns: 0, made: Instant::now() })
    }

    fn close_window(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        let window = self.collector.close_window()?;
        self.collector.take_memberships().for_each(drop);
        self.begun = self.begun.map(|(first, _)| (first, Instant::now()));
        let during_ns = self.told_ns..self.told_ns + window.duration_ns;
        self.told_ns = during_ns.end;
        self.story.tell(&window, &during_ns, |process| !process.is_neighbour, sink);
        Ok(())
    }
}

impl Source for WaitsTracer {
    fn evidence(&self) -> Evidence {
        Evidence { tracer: Tracer::Waits, facts: sums::FACTS | Facts::SPANS | Facts::NEIGHBOURS }
    }

    fn follow(&mut self, pid: u32) -> io::Result<()> {
        let has_threads = self.collector.follow(pid)?;
        has_threads
            .then_some(())
            .ok_or_else(|| io::Error::other(format!("process {pid} has ended")))
    }

    fn begin(&mut self) -> io::Result<()> {
        self.collector.begin()?;
        self.begun = Some((Instant::now(), Instant::now()));
        Ok(())
    }

    fn command_begins(&mut self) {
        // If this fails, so does the first window, which reports it.
        let _ = self.collector.release();
    }

    fn untraced_time(&self, watched: Duration) -> Duration {
        watched.saturating_sub(self.begun.map_or(Duration::ZERO, |(first, _)| first - self.made))
    }

    fn drain(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        if self.interval().is_zero() {
            return self.close_window(sink);
        }
        self.collector.drain_names();
        Ok(())
    }

    fn interval(&self) -> Duration {
        self.begun.map_or(SHORTEST_WINDOW, |(first, last)| {
            let length = ((last - first) / WINDOWS_SO_FAR).clamp(SHORTEST_WINDOW, LONGEST_WINDOW);
            length.saturating_sub(last.elapsed())
        })
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        Some(self.collector.wakeup())
    }

    fn finish(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        self.close_window(sink)?;
        self.collector.detach();
        Ok(())
    }
}
