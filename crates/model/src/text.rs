//! Small helpers for text that people read.

use std::time::Duration;

use jiff::Timestamp;

/// The start of `text`, within `limit` bytes.
pub fn head(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())])
}

/// The end of `text`, within `limit` bytes.
pub fn tail(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("…{}", &text[text.ceil_char_boundary(text.len() - limit + '…'.len_utf8())..])
}

/// Removes colour codes and replaces other control characters, with which a task could drive the reader's terminal.
pub fn printable(text: &str) -> String {
    const ESCAPE: char = '\x1b';
    const BELL: char = '\x07';
    // A bell can end an escape sequence, and the library removes both.
    let is_kept = |c: char| !c.is_control() || ['\n', '\t', ESCAPE, BELL].contains(&c);
    let text: String = text.replace("\r\n", "\n").chars().map(|c| if is_kept(c) { c } else { ' ' }).collect();
    // A sequence that is never ended must not hide the lines after it.
    let lines: Vec<_> = text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string()).collect();
    lines.join("\n")
}

/// Makes text from tasks and users safe to put in a status or a page.
pub fn fit_to_show(raw: &str) -> String {
    without_credentials(&printable(raw))
}

/// Removes from each URL in the text its user, its password and its query, where a signature would be.
pub fn without_credentials(text: &str) -> String {
    let ends_word = |c: char| c.is_whitespace() || "\"'`<>".contains(c);
    let mut clean = String::with_capacity(text.len());
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        clean += &url_without_credentials(word);
        clean += &piece[word.len()..];
    }
    clean
}

pub fn url_without_credentials(url: &str) -> String {
    without_query(&without_user(url))
}

/// People leave any character of a password unescaped, so in doubt this removes too much.
fn without_user(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let Some((before, after)) = rest.rsplit_once('@') else { return url.to_owned() };
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    let is_plain_host = authority.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok());
    let is_in_path =
        is_plain_host && (before.ends_with('/') || ["hdfs", "s3", "s3a", "gs"].contains(&scheme));
    if before.contains(':') && !is_in_path {
        // That `@` may belong to a query, whose rest would then show.
        return if before.contains('?') {
            format!("{scheme}://…")
        } else {
            format!("{scheme}://…@{after}")
        };
    }
    // Azure's URLs have the container in the user's place.
    let is_azure = ["az", "abfs", "abfss"].contains(&scheme);
    match authority.rfind('@') {
        Some(end) if !is_azure => format!("{scheme}://…{}", &rest[end..]),
        _ => url.to_owned(),
    }
}

/// Error messages often give only a URL's path, and JDBC's URLs set their parameters off with semicolons.
fn without_query(word: &str) -> String {
    let separators: &[char] = if word.contains("://") { &['?', ';'] } else { &['?'] };
    let Some(start) = word.find(separators) else { return word.to_owned() };
    let (before, query) = word.split_at(start + 1);
    let is_web_query = before.ends_with('?') && (before.contains("http://") || before.contains("https://"));
    let has_parameter = before.contains('/') && query.contains('=');
    if !query.is_empty() && (is_web_query || has_parameter) {
        format!("{before}…")
    } else {
        word.to_owned()
    }
}

/// The line of a task's stderr that most likely names its error. A stack trace's frames are indented.
pub fn last_words(stderr: &str) -> &str {
    /// Node.js, Rust and R end every crash with the same line.
    const TRAILERS: [&str; 4] = ["Node.js v", "note: run with `RUST_BACKTRACE", "Execution halted", "}"];
    let is_error = |line: &&str| {
        line.starts_with(|c: char| !c.is_whitespace())
            && !TRAILERS.iter().any(|trailer| line.starts_with(trailer))
    };
    stderr.lines().rfind(is_error).unwrap_or_default()
}

/// Adds the error to a cause, as in `exited with code 1: KeyError: 'day'`.
pub fn with_last_words(cause: &str, stderr: &str) -> String {
    match last_words(stderr) {
        "" => cause.to_owned(),
        error => format!("{cause}: {error}"),
    }
}

pub fn size(bytes: u64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|&(_, unit)| bytes >= unit) {
        Some((name, unit)) if bytes.is_multiple_of(unit) => format!("{} {name}", bytes / unit),
        Some((name, unit)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} B"),
    }
}

pub fn duration(duration: Duration) -> String {
    let (name, millis) = match duration.as_secs() {
        0 => ("ms", 1),
        1..120 => ("s", 1_000),
        120..7_200 => ("min", 60_000),
        7_200..172_800 => ("h", 3_600_000),
        _ => ("d", 86_400_000),
    };
    match duration.as_millis() {
        whole if whole.is_multiple_of(millis) => format!("{} {name}", whole / millis),
        other => format!("{:.1} {name}", other as f64 / millis as f64),
    }
}

pub fn local_time(time: Timestamp, format: &str) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// Groups the digits, as in `1,234,567`.
pub fn number(number: u64) -> String {
    if number < 1_000 {
        number.to_string()
    } else {
        format!("{},{:03}", self::number(number / 1_000), number % 1_000)
    }
}

/// Puts the noun in the right number, as in `1 task` and `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names the first of several things, as in `a.txt and 2 more`.
pub fn and_more(first: String, others: usize) -> String {
    if others == 0 { first } else { format!("{first} and {others} more") }
}

/// Makes foreign text safe to show, and short enough for an event.
pub fn excerpt(raw: &str) -> String {
    head(&fit_to_show(raw), crate::limits::EVENT_TEXT_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters_and_within_the_limit() {
        assert_eq!(head("éééééé", 8), "éé…");
        assert_eq!(tail("aéééééz", 9), "…ééz");
        assert_eq!(tail("short", 9), "short");
    }

    #[test]
    fn urls_lose_their_credentials_and_other_text_stays() {
        for (text, clean) in [
            ("GET 'https://u:p@ss@host/a?sig=x' failed", "GET 'https://…@host/a?…' failed"),
            (
                "postgres://user:pa/ss@db/x and https://token@git.test",
                "postgres://…@db/x and https://…@git.test",
            ),
            ("exceeded with url: /a?X-Amz-Signature=1f\n", "exceeded with url: /a?…\n"),
            ("jdbc:sqlserver://db:1433;password=x", "jdbc:sqlserver://db:1433;…"),
        ] {
            assert_eq!(without_credentials(text), clean);
        }
        for text in [
            "s3://b/part-?.txt",
            "hdfs://nn:8020/a@2x.png",
            "az://c@account/x",
            "http://h:80/@scope/a; why? a=b",
            "x?y=1:2 é",
        ] {
            assert_eq!(without_credentials(text), text);
        }
    }

    #[test]
    fn no_character_of_a_password_or_a_path_lets_a_secret_through() {
        for url in [
            "https://bob:9xSECRET/ab@h/f",
            "https://bob:it's SECRET@h/f",
            "https://bob:p@SECRET/z@h/f",
            "https://bob:SECRET?z@h/f",
            "ftp://bob@corp.test:SECRET/x@h/f",
            "https://a/x,https://bob:SECRET@b/y",
            "https://h/o'brien 2.csv?sig=SECRET",
            "https://h:8443/a?from=a@b&sig=SECRET",
            "https://bob:a/SECRET@h/@scope/a",
            "s3a://key:SECRET/@bucket/a",
        ] {
            assert!(!url_without_credentials(url).contains("SECRET"), "{url}");
        }
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("\x1b[2Ja\tb\0\x1b[1;31mé\x1b[0m\r\n"), "a\tb é\n");
        assert_eq!(printable("\x1b]0;title\x07a\x1b]never ended\nKeyError\u{9b}"), "a\nKeyError ");
    }
}
