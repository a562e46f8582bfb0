//! Takes the terminal over, and gives it back however the screen ends: by a key, an error, a panic or
//! any signal that can be caught.

use iocause_sys::{interrupt, signals};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyEvent, KeyEventKind};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

/// Those that end or stop a process, beyond the three that `interrupt` notes.
const OTHER_SIGNALS: [i32; 6] =
    [libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGXCPU, libc::SIGTSTP];
static RECEIVED: AtomicI32 = AtomicI32::new(0);

pub enum Input {
    Key(KeyEvent),
    Resize,
    /// With the exit status.
    End(u8),
}

/// ratatui's own clean-up prints to a terminal that may be gone, and panics if it is.
pub struct Terminal(ManuallyDrop<ratatui::Terminal<CrosstermBackend<Stdout>>>);

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen)
}

fn give_back() {
    // A terminal that has hung up needs nothing.
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        extern "C" fn note(signal: i32) {
            RECEIVED.store(signal, Relaxed);
        }
        interrupt::install();
        OTHER_SIGNALS.into_iter().for_each(|signal| signals::interrupt_calls_with(signal, note));
        let print_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            print_panic(panic);
            // The screen cannot go on without the thread that collects.
            std::process::exit(101);
        }));
        let terminal = ratatui::Terminal::new(CrosstermBackend::new(io::stdout()))?;
        let terminal = Self(ManuallyDrop::new(terminal));
        take_over()?;
        Ok(terminal)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut ratatui::Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// Makes the next drawing a whole one.
    pub fn clear(&mut self) -> io::Result<()> {
        let area = self.0.size()?.into();
        self.0.resize(area)
    }

    /// Returns when the shell has let the job go on.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        // The whole job stops, as with Ctrl-Z on any other program.
        let (own, stop) = (rustix::process::getpid(), rustix::process::Signal::STOP);
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
        rustix::process::kill_process(own, stop)?;
        RECEIVED.store(0, Relaxed);
        take_over()?;
        self.clear()
    }

    /// `None` if nothing comes within `wait`.
    pub fn input(&mut self, wait: Duration) -> io::Result<Option<Input>> {
        if let Some(input) = self.signal()? {
            return Ok(Some(input));
        }
        // crossterm reads a terminal that has hung up over and over, so it is never left to wait on one.
        let stdin = io::stdin();
        for wait in [Duration::ZERO, wait] {
            let mut ready = [PollFd::new(&stdin, PollFlags::IN)];
            let _ = poll(&mut ready, Timespec::try_from(wait).ok().as_ref());
            if ready[0].revents().intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL) {
                return Ok(Some(Input::End(128 + libc::SIGHUP as u8)));
            }
            if event::poll(Duration::ZERO)? {
                return Ok(Some(match event::read()? {
                    Event::Key(key) if key.kind != KeyEventKind::Release => Input::Key(key),
                    _ => Input::Resize,
                }));
            }
        }
        Ok(None)
    }

    fn signal(&mut self) -> io::Result<Option<Input>> {
        let asked = interrupt::check().err().map(|interrupted| interrupted.signal);
        match asked.unwrap_or_else(|| RECEIVED.swap(0, Relaxed)) {
            0 => Ok(None),
            libc::SIGTSTP => self.suspend().map(|()| Some(Input::Resize)),
            signal => Ok(Some(Input::End(128 + signal as u8))),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}
