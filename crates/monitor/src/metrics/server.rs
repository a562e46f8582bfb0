//! As much of HTTP as a scrape needs: one `GET` for each connection, within a size and a time.

use super::exposition::Syntax;
use super::request::{self, Scrape};
use iocause_core::text::printable;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_CONNECTIONS: usize = 32;
/// For the whole request, and again for the whole answer.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const STACK_BYTES: usize = 256 << 10;

/// Reads `ADDRESS:PORT`. A port alone means loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let port = text.strip_prefix(':').unwrap_or(text).parse::<u16>();
    let on_loopback = port.ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|| text.to_socket_addrs().ok()?.min()).ok_or_else(|| {
        format!(
            "'{}' is not a port, or an address and a port such as 0.0.0.0:9746",
            printable(text)
        )
    })
}

/// Answers on other threads until the process ends.
pub(super) fn serve(
    listener: TcpListener,
    page: impl Fn(Syntax) -> String + Send + Sync + 'static,
) -> io::Result<()> {
    let page = Arc::new(page);
    let accept = move || {
        let mut open = VecDeque::<Weak<TcpStream>>::new();
        for stream in listener.incoming() {
            let Ok(stream) = stream.map(Arc::new) else {
                // As when descriptors have run out, which trying again at once would not cure.
                std::thread::sleep(Duration::from_millis(100));
                continue;
            };
            open.retain(|stream| stream.strong_count() > 0);
            // The oldest gives way, so that idle connections cannot keep a scrape out.
            if open.len() >= MAX_CONNECTIONS {
                let oldest = open.pop_front().and_then(|stream| stream.upgrade());
                oldest.inspect(|stream| drop(stream.shutdown(Shutdown::Both)));
            }
            open.push_back(Arc::downgrade(&stream));
            let (page, thread) = (page.clone(), std::thread::Builder::new());
            // A client that fails or leaves harms only its own scrape.
            let _ = thread.stack_size(STACK_BYTES).spawn(move || answer(&stream, &*page));
        }
    };
    std::thread::Builder::new().name("metrics".into()).spawn(accept).map(drop)
}

fn answer(stream: &TcpStream, page: &dyn Fn(Syntax) -> String) -> io::Result<()> {
    let refuse = |status: &str| send(stream, status, "text/plain", &format!("{status}\n"), true);
    let Some(head) = read_head(stream)? else {
        return refuse("431 Request Header Fields Too Large");
    };
    match Scrape::parse(&head) {
        Ok(Scrape { syntax, wants_body }) => {
            send(stream, "200 OK", syntax.content_type(), &page(syntax), wants_body)
        }
        Err(status) => refuse(status),
    }
}

fn time_left(start: Instant) -> io::Result<Option<Duration>> {
    TIME_LIMIT.checked_sub(start.elapsed()).map(Some).ok_or(io::ErrorKind::TimedOut.into())
}

/// `None` if it is too large.
fn read_head(mut stream: &TcpStream) -> io::Result<Option<Vec<u8>>> {
    let (start, mut head, mut len) = (Instant::now(), vec![0; MAX_REQUEST_BYTES], 0);
    while len < head.len() {
        stream.set_read_timeout(time_left(start)?)?;
        match stream.read(&mut head[len..]) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(more) => len += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        if let Some(whole) = request::head_of(&head[..len]) {
            return Ok(Some(whole.to_vec()));
        }
    }
    Ok(None)
}

fn send(
    mut stream: &TcpStream,
    status: &str,
    content_type: &str,
    body: &str,
    has_body: bool,
) -> io::Result<()> {
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{}",
        body.len(),
        if has_body { body } else { "" }
    );
    let (start, mut rest) = (Instant::now(), response.as_bytes());
    while !rest.is_empty() {
        stream.set_write_timeout(time_left(start)?)?;
        rest = &rest[stream.write(rest)?..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_alone_means_loopback() {
        let parsed = |text| parse_address(text).map(|address| address.to_string()).ok();
        for text in ["9746", " :9746"] {
            assert_eq!(parsed(text).as_deref(), Some("127.0.0.1:9746"));
        }
        assert_eq!(parsed("[::1]:80").as_deref(), Some("[::1]:80"));
        assert_eq!([parsed("70000"), parsed(""), parsed("127.0.0.1")], [None, None, None]);
    }
}
