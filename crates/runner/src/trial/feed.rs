//! Real senders for workers that receive: a TCP connection on loopback, or a pipe.

use super::worker_state::POLL_INTERVAL;
use iocause_workload::builtin::Payload;
use iocause_workload::{Feed, FeedKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// What a 1,500-byte frame leaves after the IP and TCP headers. Timestamps take 12 bytes more.
const ETHERNET_MSS: i32 = 1460;
/// A network card hands over the segments that came since its last interrupt, about this long ago.
const BURST_INTERVAL: Duration = Duration::from_micros(100);
const MAX_BURST_SEGMENTS: u64 = 44;
/// Whole pages, as a program that writes to a pipe through stdio gives.
const PIPE_WRITE_BYTES: u64 = 64 << 10;

/// The receiving end. Dropping it ends its sender, whose next write fails.
pub struct FeedReader {
    source: OwnedFd,
    /// The sender waits for this to be dropped, so that it gets no head start on the clock.
    starter: Option<mpsc::Sender<()>>,
    /// A sender of ours never stalls, so there is no need to wake up and look for an interrupt.
    may_stall: bool,
}

impl FeedReader {
    pub fn open(feed: Feed) -> io::Result<Self> {
        let (starter, started) = mpsc::channel::<()>();
        let spawn = |send: Box<dyn FnOnce() -> io::Result<()> + Send>| {
            let thread = std::thread::Builder::new().name("sender".to_owned());
            // The receiver reports a sender that stops early.
            thread.spawn(move || started.recv().or_else(|_| send()))
        };
        let source = match feed.kind {
            FeedKind::Stdin => io::stdin().as_fd().try_clone_to_owned()?,
            FeedKind::Pipe => {
                let (reader, writer) = io::pipe()?;
                spawn(Box::new(move || send(writer, feed.total_bytes)))?;
                reader.into()
            }
            FeedKind::Tcp => {
                let (sender, receiver) = connect_on_loopback()?;
                spawn(Box::new(move || send_paced(sender, feed)))?;
                receiver.into()
            }
        };
        Ok(Self { source, starter: Some(starter), may_stall: feed.kind == FeedKind::Stdin })
    }

    /// One `read`. `None` if nothing came for a while.
    pub fn read(&mut self, buffer: &mut [u8]) -> rustix::io::Result<Option<usize>> {
        self.starter = None;
        let patience = Timespec { tv_sec: 0, tv_nsec: POLL_INTERVAL.subsec_nanos().into() };
        let mut waiting = [PollFd::new(&self.source, PollFlags::IN)];
        if self.may_stall && poll(&mut waiting, Some(&patience)).unwrap_or(0) == 0 {
            return Ok(None);
        }
        match rustix::io::read(&self.source, buffer) {
            Err(Errno::INTR | Errno::AGAIN) => Ok(None),
            result => result.map(Some),
        }
    }
}

/// Writes the first `total_bytes` of the payload as fast as `sink` takes them.
pub fn send(mut sink: impl Write, total_bytes: u64) -> io::Result<()> {
    let mut payload = Payload::default();
    while payload.position() < total_bytes {
        sink.write_all(payload.take(PIPE_WRITE_BYTES.min(total_bytes - payload.position())))?;
    }
    Ok(())
}

fn send_paced(mut socket: TcpStream, feed: Feed) -> io::Result<()> {
    let rate = feed.bytes_per_second as f64;
    let segments = (rate * BURST_INTERVAL.as_secs_f64()) as u64 / Feed::SEGMENT_BYTES;
    let burst_bytes = segments.clamp(1, MAX_BURST_SEGMENTS) * Feed::SEGMENT_BYTES;
    let burst_time = Duration::from_secs_f64(burst_bytes as f64 / rate);
    let (mut payload, mut due) = (Payload::default(), Instant::now());
    while payload.position() < feed.total_bytes {
        socket.write_all(payload.take(burst_bytes.min(feed.total_bytes - payload.position())))?;
        let now = Instant::now();
        // A link that stood idle cannot make the time up, but a late wake-up of ours may.
        due = (due + burst_time).max(now.checked_sub(10 * BURST_INTERVAL).unwrap_or(now));
        std::thread::sleep(due.saturating_duration_since(now));
    }
    Ok(())
}

/// The sending end and the receiving end.
fn connect_on_loopback() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let socket = rustix::net::socket_with(
        AddressFamily::INET,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let (fd, mss, len) = (socket.as_raw_fd(), ETHERNET_MSS, size_of::<i32>() as libc::socklen_t);
    // SAFETY: the option is one `int`, which the pointer and the length describe.
    if unsafe {
        libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_MAXSEG, (&raw const mss).cast(), len)
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    rustix::net::connect(&socket, &listener.local_addr()?)?;
    let sender = TcpStream::from(socket);
    sender.set_nodelay(true)?;
    loop {
        // Any local user could have connected first.
        let (receiver, peer) = listener.accept()?;
        if peer == sender.local_addr()? {
            return Ok((sender, receiver));
        }
    }
}
