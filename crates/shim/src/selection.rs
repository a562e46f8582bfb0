//! The paths that the user opted in.

/// Absolute patterns with one more `/` between them, which no pattern can contain twice in a row.
///
/// A pattern selects the paths that it matches and everything below them. `*`, `?` and `[…]` match
/// within one name, a name of `**` matches any number of directories, and `\` quotes the next byte.
#[derive(Debug, Clone, Copy)]
pub struct Selection<'a>(pub &'a [u8]);

impl Selection<'_> {
    pub const MAX_BYTES: usize = 16 << 10;

    pub fn contains(self, path: &[u8]) -> bool {
        let mut rest = self.0;
        while !rest.is_empty() {
            let end = rest.windows(2).position(|pair| pair == b"//").unwrap_or(rest.len());
            if selects(&rest[..end], path) {
                return true;
            }
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        false
    }
}

/// The first name of an absolute path, and the path after it.
fn first_name(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let names = path.strip_prefix(b"/")?;
    Some(names.split_at(names.iter().position(|byte| *byte == b'/').unwrap_or(names.len())))
}

// Both matchers go back only to the latest wildcard, so no pattern takes exponential time.
fn selects(mut pattern: &[u8], mut path: &[u8]) -> bool {
    let mut retry = None;
    while let Some((wanted, pattern_rest)) = first_name(pattern) {
        match first_name(path) {
            _ if wanted == b"**" => (pattern, retry) = (pattern_rest, Some((pattern_rest, path))),
            Some((name, rest)) if matches(wanted, name) => (pattern, path) = (pattern_rest, rest),
            _ => {
                let Some((after, from)) = retry else { return false };
                let Some((_, rest)) = first_name(from) else { return false };
                (pattern, path, retry) = (after, rest, Some((after, rest)));
            }
        }
    }
    true
}

fn matches(mut pattern: &[u8], mut name: &[u8]) -> bool {
    let mut retry = None;
    while !(pattern.is_empty() && name.is_empty()) {
        if let Some(after) = pattern.strip_prefix(b"*") {
            (pattern, retry) = (after, Some((after, name)));
        } else if let Some(rests) = match_one(pattern, name) {
            (pattern, name) = rests;
        } else if let Some((after, [_, rest @ ..])) = retry {
            (pattern, name, retry) = (after, rest, Some((after, rest)));
        } else {
            return false;
        }
    }
    true
}

/// What is left of both, if the pattern's first item matches the start of the name.
fn match_one<'p, 'n>(pattern: &'p [u8], name: &'n [u8]) -> Option<(&'p [u8], &'n [u8])> {
    let (byte, rest) = name.split_first()?;
    match pattern {
        [b'?', after @ ..] => {
            let continuation_bytes = rest.iter().take_while(|byte| **byte & 0xc0 == 0x80).count();
            Some((after, &rest[continuation_bytes..]))
        }
        [b'[', after @ ..] if let Some((is_member, after)) = class(after, *byte) => {
            is_member.then_some((after, rest))
        }
        [b'\\', wanted, after @ ..] | [wanted, after @ ..] => {
            (wanted == byte).then_some((after, rest))
        }
        [] => None,
    }
}

/// Whether `byte` is in the class that `pattern` continues, and the pattern after its `]`.
fn class(pattern: &[u8], byte: u8) -> Option<(bool, &[u8])> {
    let is_negated = matches!(pattern.first(), Some(b'!' | b'^'));
    let pattern = &pattern[usize::from(is_negated)..];
    let end = 1 + pattern.get(1..)?.iter().position(|byte| *byte == b']')?;
    let (mut members, mut is_member) = (&pattern[..end], false);
    while let [low, b'-', high, rest @ ..] | [low @ high, rest @ ..] = members {
        is_member |= (*low..=*high).contains(&byte);
        members = rest;
    }
    Some((is_member != is_negated, &pattern[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_select_what_a_shell_would_and_all_below() {
        for (patterns, path, expected) in [
            ("/a/b", "/a/b", true),
            ("/a/b", "/a/b/c/d", true),
            ("/a/b", "/a/bc", false),
            ("/a/b", "/a", false),
            ("/x//a/b", "/a/b", true),
            ("/a/*.db", "/a/x.db", true),
            ("/a/*.db", "/a/x.db-wal", false),
            ("/a/*.db", "/a/b/x.db", false),
            ("/a/**/*.db", "/a/x.db", true),
            ("/a/**/*.db", "/a/b/c/x.db", true),
            ("/a/**/*.db", "/a/b/c/x", false),
            ("/f?", "/fé", true),
            ("/f[0-3x]", "/f2", true),
            ("/f[!0-3x]", "/fx", false),
            ("/f[]]", "/f]", true),
            ("/f[", "/f[", true),
            (r"/f\*", "/f*", true),
            (r"/f\*", "/fx", false),
            ("", "/a", false),
        ] {
            let found = Selection(patterns.as_bytes()).contains(path.as_bytes());
            assert_eq!(found, expected, "{patterns} {path}");
        }
    }

    #[test]
    fn many_wildcards_do_not_hang() {
        let pattern = format!("{}/{}b", "/**/a*".repeat(40), "a*".repeat(40));
        let path = format!("{}/{}", "/a".repeat(300), "a".repeat(200));
        assert!(!Selection(pattern.as_bytes()).contains(path.as_bytes()));
    }
}
