//! Masks the passwords in a command line, since results are saved and attached to bug reports.

use crate::text::shell_command;
use regex_lite::{Captures, Regex};
use std::sync::LazyLock;

const MASK: &str = "xxxxx";
/// The end of the name of a variable, a flag or a key whose value is secret.
const NAME: &str = r"(?:password|passwd|passphrase|(?:\b|[_-]|pg|ssh|store|key|require)pass|[_;]pwd|secret|token|credentials?|(?:api|access|secret|private|account)[_-]?key|(?:_|master)auth)";
const VALUE: &str = r#"(?:"[^"]*"|'[^']*'|(?:\\.|[^\s;&|'"])+)"#;
/// Programs, and the short flag that carries their password.
const SHORT_FLAGS: [(&str, &str); 4] = [
    (r"(?:redis|valkey)-(?:cli|benchmark)", r"-a\s+"),
    // For these a value that stands apart is the name of a database.
    (r"(?:mysql|mariadb|7z)[\w-]*", r"-p"),
    (r"(?:sshpass|mongo\w*|cqlsh|login)", r"-p\s*"),
    (r"(?:curl|etcdctl)", r"(?:-u\s*|--user[=\s]+)[^\s:]*:"),
];

/// Each pattern needs one of these in the text. The patterns are slow, and most text has none.
const HINTS: &str = "pass pwd secret token credential key auth identified :// redis mysql mariadb 7z \
    mongo cqlsh login curl etcdctl";

fn may_hold_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    HINTS.split(' ').any(|hint| text.contains(hint))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are constants")
}

/// In each, the first group stays and the rest of the match is the secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let general = [
        format!(r"(?i)({NAME}\s*=\s*){VALUE}"),
        format!(r"(?i)((?:^|\s)--?[\w.-]*{NAME}\s+)(?:[^\s-]\S*)"),
        r#"(?i)((?:password|identified\s+by)\s+)'[^']*'"#.to_owned(),
        format!(r#"(?i)({NAME}"\s*:\s*)"[^"]*""#),
        r#"(?i)((?:authorization|api-key|auth-token):\s*(?:bearer\s+|basic\s+)?)[^\s'"]+"#
            .to_owned(),
    ];
    let short =
        SHORT_FLAGS.map(|(program, flag)| format!(r"(\b{program}\s(?:[^;&|]*?\s)?{flag}){VALUE}"));
    general.iter().chain(&short).map(|text| pattern(text)).collect()
});
static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^\s/:@]*:)[^\s]+(@[^\s@]*)"));

/// `line`, which is quoted for a shell, with each password replaced.
pub fn masked(line: &str) -> String {
    let Some(words) = shlex::split(line) else { return mask_text(line) };
    let mut masked: Vec<String> = Vec::with_capacity(words.len());
    for word in &words {
        let is_script =
            masked.last().is_some_and(|flag| flag.starts_with('-') && flag.ends_with('c'));
        masked.push(if is_script { mask_text(word) } else { mask_argument(&masked, word) });
    }
    if masked == words { line.to_owned() } else { shell_command(masked) }
}

/// A value that ends an argument may hold any letter, and may belong to the flag before it.
fn mask_argument(earlier: &[String], word: &str) -> String {
    // A line can have very many words. A flag's program may be far before it, but otherwise only
    // the nearest words bear on this one, and only their ends.
    const CONTEXT_BYTES: usize = 64;
    let is_flag = |word: &str| word.starts_with('-');
    let is_after_flag = earlier.last().is_some_and(|last| is_flag(last));
    let context_words = if is_flag(word) || is_after_flag { 32 } else { 2 };
    let is_plain = |letter: char| !letter.is_whitespace() && !";&|'\"".contains(letter);
    let flat = |word: &str| word.replace(|letter| !is_plain(letter), "_");
    let end = |word: &String| {
        flat(&word[word.floor_char_boundary(word.len().saturating_sub(CONTEXT_BYTES))..])
    };
    let context = earlier[earlier.len().saturating_sub(context_words)..].iter();
    let context: String = context.map(|word| end(word) + " ").collect();
    let text = format!("{context}{}", flat(word));
    if !may_hold_secret(&text) {
        return word.to_owned();
    }
    let kept_bytes = PATTERNS.iter().flat_map(|it| it.captures_iter(&text)).filter_map(|found| {
        let (kept, all) = (found.get(1)?, found.get(0)?);
        let start = kept.end().checked_sub(context.len())?;
        // In a list such as `host=a password=b user=c`, the value ends with its own word.
        (all.end() == text.len() && word.get(..start)?.chars().all(is_plain)).then_some(start)
    });
    match kept_bytes.min() {
        Some(start) => format!("{}{MASK}", mask_text(&word[..start])),
        None => mask_text(word),
    }
}

fn mask_text(text: &str) -> String {
    if !may_hold_secret(text) {
        return text.to_owned();
    }
    let text =
        URL.replace_all(text, |found: &Captures<'_>| format!("{}{MASK}{}", &found[1], &found[2]));
    PATTERNS.iter().fold(text.into_owned(), |text, pattern| {
        pattern
            .replace_all(&text, |found: &Captures<'_>| format!("{}{MASK}", &found[1]))
            .into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_go_in_every_usual_form() {
        for (line, expected) in [
            ("env PGPASSWORD=s3cr3t psql", "env PGPASSWORD=xxxxx psql"),
            ("env 'PGPASSWORD=s3 cr;3t' psql", "env PGPASSWORD=xxxxx psql"),
            ("app --password 's3 cr3t' --db a", "app --password xxxxx --db a"),
            ("app --Password=s3cr3t", "app --Password=xxxxx"),
            ("psql 'postgres://me:s3@cr3t@host/db'", "psql postgres://me:xxxxx@host/db"),
            ("psql 'host=a password=s3cr3t user=b'", "psql 'host=a password=xxxxx user=b'"),
            ("sh -c 'MYSQL_PWD=s3cr3t mysql; ls'", "sh -c 'MYSQL_PWD=xxxxx mysql; ls'"),
            ("sh -c 'mysql -u me -ps3cr3t db'", "sh -c 'mysql -u me -pxxxxx db'"),
            ("mysqldump -ps3cr3t db", "mysqldump -pxxxxx db"),
            ("redis-cli -h a -a s3cr3t ping", "redis-cli -h a -a xxxxx ping"),
            ("curl -u me:s3cr3t url", "curl -u me:xxxxx url"),
            ("curl -H 'Authorization: Bearer s3cr3t'", "curl -H Authorization:xxxxx"),
            ("java -Ddb.password=s3cr3t A", "java -Ddb.password=xxxxx A"),
            ("env AWS_SECRET_ACCESS_KEY=s3cr3t aws", "env AWS_SECRET_ACCESS_KEY=xxxxx aws"),
        ] {
            assert_eq!(masked(line), expected);
            assert_eq!(masked(expected), expected);
        }
        assert!(!masked(r"env $'TOKEN=s3cr3t\n\'' a").contains("s3cr3t"));
    }

    #[test]
    fn a_password_is_found_after_very_many_words() {
        let files = "data/part-00000.parquet ".repeat(20_000);
        assert_eq!(
            masked(&format!("app {files}--token s3cr3t")),
            format!("app {files}--token xxxxx")
        );
    }

    #[test]
    fn other_lines_stay_as_they_are() {
        for line in [
            "iocause run net-receive --set passes=3 --set bypass=1",
            "env PWD=/srv app --password-file=/run/key --password --verbose",
            "mkdir -p a && mysql -p db",
            r"cat /etc/passwd $'a\xffb' http://host:80/a",
        ] {
            assert_eq!(masked(line), line);
        }
    }
}
