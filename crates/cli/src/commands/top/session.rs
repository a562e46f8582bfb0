//! Runs the screen: takes windows and keys as they come, and draws.

use super::cursor::{Cursor, nothing_in};
use super::terminal::{Input, Terminal};
use crate::commands::machine::Collector;
use crate::exit::{CommandResult, SUCCESS};
use anyhow::Context;
use iocause_monitor::Summary;
use iocause_monitor::history::{Entry, History, Recent};
use iocause_monitor::overview::Overview;
use iocause_monitor::store::StoreReader;
use iocause_report::top::{Request, Shown, Viewer};
use std::io;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

const KEY_WAIT: Duration = Duration::from_millis(100);
const STORE_INTERVAL: Duration = Duration::from_secs(1);
const QUEUED_WINDOWS: usize = 16;

pub enum Source {
    Live(Recent, Receiver<io::Result<Entry>>),
    Stored(StoreReader),
}

impl Source {
    pub fn live(mut collector: Collector) -> io::Result<Self> {
        let (sender, windows) = sync_channel(QUEUED_WINDOWS);
        let collect = move || collector.try_for_each(|entry| sender.send(entry).ok());
        std::thread::Builder::new().name("collector".into()).spawn(collect)?;
        Ok(Self::Live(Recent::default(), windows))
    }

    fn history(&mut self) -> &mut dyn History {
        match self {
            Self::Live(recent, _) => recent,
            Self::Stored(store) => store,
        }
    }

    /// Whether there may be a later window than there was at `since`.
    fn advance(&mut self, since: Instant) -> io::Result<bool> {
        let Self::Live(recent, windows) = self else {
            return Ok(since.elapsed() >= STORE_INTERVAL);
        };
        windows
            .try_iter()
            .try_fold(false, |_, entry| entry.map(|entry| recent.push(entry)).map(|()| true))
    }

    fn state(&self, cursor: Cursor) -> &'static str {
        match (self, cursor.is_following()) {
            (Self::Live(..), true) => "live",
            (Self::Live(..), false) => "paused",
            (Self::Stored(_), true) => "latest",
            (Self::Stored(_), false) => "history",
        }
    }

    /// Or else why there is none.
    fn overview(&mut self, cursor: Cursor) -> Result<Overview, String> {
        let extent = self.history().extent().ok_or("Collecting the first second…")?;
        let span = cursor.span(&extent);
        let summary = Summary::of(self.history(), span.clone());
        let why = nothing_in(&span, &extent, &summary);
        summary.finish().ok_or(why)
    }
}

pub fn run(mut source: Source, mut cursor: Cursor) -> CommandResult {
    let mut terminal = Terminal::enter().context("cannot use the terminal")?;
    let (mut viewer, mut notice) = (Viewer::default(), None);
    let (mut overview, mut made) = (source.overview(cursor), Instant::now());
    let mut needs_drawing = true;
    loop {
        if std::mem::take(&mut needs_drawing) {
            let overview = overview.as_ref().map_err(String::as_str);
            let shown = Shown { overview, state: source.state(cursor), notice };
            terminal.draw(|frame| viewer.draw(frame, &shown))?;
        }
        let before = cursor;
        // Keys that came together are all followed before the next overview is made.
        let mut wait = KEY_WAIT;
        while let Some(input) = terminal.input(std::mem::take(&mut wait))? {
            needs_drawing = true;
            let request = match input {
                Input::End(status) => return Ok(status),
                Input::Resize => continue,
                Input::Key(key) => viewer.press(key),
            };
            notice = request.and_then(|request| cursor.follow(request, source.history()));
            match request {
                Some(Request::Quit) => return Ok(SUCCESS),
                Some(Request::Suspend) => terminal.suspend()?,
                Some(Request::Redraw) => terminal.clear()?,
                Some(_) => {}
                // The next key may be meant for what this one has changed.
                None => break,
            }
        }
        let has_news = source.advance(made).context("the watch failed")?;
        if cursor != before || (has_news && cursor.is_following()) {
            (overview, made, needs_drawing) = (source.overview(cursor), Instant::now(), true);
        }
    }
}
