//! Reads an HTTP request for the metrics.

use super::exposition::Syntax;

#[derive(Debug, PartialEq, Eq)]
pub struct Scrape {
    pub(super) syntax: Syntax,
    pub(super) wants_body: bool,
}

/// The request's lines, once the empty line that ends them has come. As HTTP asks, empty lines
/// before them are passed over.
pub fn head_of(received: &[u8]) -> Option<&[u8]> {
    let received = received.trim_ascii_start();
    let is_end =
        |at: &usize| [&b"\n\n"[..], b"\n\r\n"].iter().any(|end| received[*at..].starts_with(end));
    (0..received.len()).find(is_end).map(|end| &received[..=end])
}

impl Scrape {
    /// The error is the status to answer with.
    pub fn parse(head: &[u8]) -> Result<Self, &'static str> {
        let head = String::from_utf8_lossy(head);
        let words: Vec<&str> = head.lines().next().unwrap_or("").split_ascii_whitespace().collect();
        let [method, target, _] = words[..] else { return Err("400 Bad Request") };
        match (method, target.split('?').next()) {
            ("GET" | "HEAD", Some("/metrics" | "/")) => {
                let head = head.to_ascii_lowercase();
                let accepted = head.lines().filter_map(|line| line.strip_prefix("accept:"));
                let syntax = Syntax::accepted(&accepted.collect::<String>());
                Ok(Self { syntax, wants_body: method == "GET" })
            }
            ("GET" | "HEAD", _) => Err("404 Not Found"),
            _ => Err("405 Method Not Allowed"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_before_the_empty_one_count() {
        let received = b"\r\nGET /metrics  HTTP/1.1 \r\n\r\nAccept: application/openmetrics-text";
        let scrape = Scrape { syntax: Syntax::Prometheus, wants_body: true };
        assert_eq!(head_of(received).map(Scrape::parse), Some(Ok(scrape)));
        assert_eq!(head_of(b"\r\n\r\nGET / HTTP/1.1\r\n"), None);
    }
}
