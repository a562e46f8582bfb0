//! A request for the monitor's metrics.

use iocause_monitor::metrics::request::{Scrape, head_of};

/// Neither the kind of line end nor what follows the request may change the answer.
pub fn http(bytes: &[u8]) {
    let Some(answer) = head_of(bytes).map(Scrape::parse) else { return };
    let longer = [bytes, b"Accept: openmetrics-text\n\n"].concat();
    let mut forms = vec![longer];
    if !bytes.contains(&b'\r') {
        forms.push(bytes.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]));
    }
    for form in forms {
        assert_eq!(head_of(&form).map(Scrape::parse).as_ref(), Some(&answer));
    }
}
