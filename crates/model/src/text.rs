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

/// Replaces control characters, with which a task's output could drive the reader's terminal.
pub fn printable(text: &str) -> String {
    let harmless = |c: char| !c.is_control() || c == '\n' || c == '\t';
    text.replace("\r\n", "\n").chars().map(|c| if harmless(c) { c } else { ' ' }).collect()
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

/// `1,234,567`.
pub fn number(number: u64) -> String {
    if number < 1_000 {
        number.to_string()
    } else {
        format!("{},{:03}", self::number(number / 1_000), number % 1_000)
    }
}

/// `1 task`, `2 tasks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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
    fn escape_sequences_are_defused() {
        assert_eq!(printable("\x1b[2Ja\tb\r\n"), " [2Ja\tb\n");
    }
}
