//! The types that options have, and their spellings, which are Flink's.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

/// A value that can be read from an option's text.
pub trait OptionType: Sized {
    /// The type's name in the manual's table of options.
    const NAME: &'static str;
    /// This completes "must be …" in an error.
    const EXPECTED: &'static str;

    fn parse(text: &str) -> Option<Self>;
}

macro_rules! option_type {
    ($type:ty, $name:literal, $expected:literal, $parse:expr) => {
        impl OptionType for $type {
            const NAME: &'static str = $name;
            const EXPECTED: &'static str = $expected;

            fn parse(text: &str) -> Option<Self> {
                let parse: fn(&str) -> Option<Self> = $parse;
                parse(text.trim())
            }
        }
    };
}

/// A whole number above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count(pub u32);

/// Bytes, above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

/// Bytes that a process can start in. With fewer, the unit was probably forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cores(pub f64);

/// A reference to a container image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image(pub String);

/// A whole number, or Flink's -1 for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Override(pub Option<u32>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ports(pub Vec<RangeInclusive<u16>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    /// This environment variable chooses the format for one process.
    pub const VARIABLE: &str = "LAUNCHER_LOG_FORMAT";
}

pub type Pairs = IndexMap<String, String>;

option_type!(String, "text", "some text", |text| (!text.is_empty()).then(|| text.to_owned()));
option_type!(PathBuf, "path", "a path", |text| (!text.is_empty()).then(|| text.into()));
option_type!(bool, "boolean", "`true` or `false`", |text| text.to_lowercase().parse().ok());
option_type!(u32, "number", "a whole number up to 1000000", |text| {
    text.parse().ok().filter(|&number| number <= 1_000_000)
});
option_type!(Count, "number", "a whole number from 1 to 1000000", |text| {
    <u32 as OptionType>::parse(text).filter(|&number| number > 0).map(Count)
});
option_type!(Override, "number", "a whole number, or -1 for the default", |text| match text {
    "-1" => Some(Override(None)),
    _ => <u32 as OptionType>::parse(text).map(Some).map(Override),
});
option_type!(LogFormat, "text", "`text` or `json`", |text| match text.to_lowercase().as_str() {
    "text" => Some(LogFormat::Text),
    "json" => Some(LogFormat::Json),
    _ => None,
});
option_type!(Ports, "ports", "ports such as `50100-50200,50300`, or 0 for any", |text| {
    text.split([',', ';']).map(parse_port_range).collect::<Option<_>>().map(Ports)
});
option_type!(f64, "decimal", "a number above 0, such as `0.5`", |text| {
    text.parse().ok().filter(|&number| number > 0.0 && number <= 1e6)
});
option_type!(Size, "size", "a size such as `512m` or `2 GiB`", parse_size);
option_type!(Memory, "size", "a size of at least 32 MiB, such as `512m` or `2 GiB`", |text| {
    parse_size(text).filter(|size| size.0 >= 32 << 20).map(|size| Memory(size.0))
});
option_type!(Cores, "cores", "a number of cores, such as `2`, `0.5` or `500m`", |text| {
    let (number, per_core) = text.strip_suffix('m').map_or((text, 1.0), |number| (number, 1000.0));
    <f64 as OptionType>::parse(number).map(|number| Cores(number / per_core))
});
option_type!(Image, "image", "an image, such as `python:3.13-slim`", |text| {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    (!text.is_empty() && text.chars().all(allowed)).then(|| Image(text.to_owned()))
});
option_type!(Duration, "duration", "a duration such as `30 s`, `5 min` or `7 d`", parse_duration);
option_type!(Vec<String>, "list", "a list such as `a;b`", |text| {
    let items = match text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
        Some(inside) => split_quoted(inside, ',')?,
        None => split_quoted(text, ';')?,
    };
    Some(items.into_iter().filter(|item| !item.is_empty()).collect())
});
option_type!(Pairs, "map", "a map such as `a:1,b:2`", |text| {
    let text = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    split_quoted(text, ',')?.iter().filter(|pair| !pair.is_empty()).map(|pair| parse_pair(pair)).collect()
});
option_type!(Vec<Pairs>, "list of maps", "a list of maps such as `a:1,b:2;a:3,b:4`", |text| {
    <Vec<String>>::parse(text)?.iter().map(|map| Pairs::parse(map)).collect()
});

fn parse_port_range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    if range.is_empty() { None } else { Some(range) }
}

fn parse_pair(pair: &str) -> Option<(String, String)> {
    let (key, value) = pair.split_once(':')?;
    let value = value.trim();
    // Flink needs quotes around a value with a colon. Other quotes are part of the value.
    let value = match unquote(value) {
        Some((inside, "")) if inside.contains(':') => inside,
        _ => value.to_owned(),
    };
    Some((key.trim().to_owned(), value))
}

/// Splits a list into trimmed items. An item in quotes can hold the separator.
fn split_quoted(mut text: &str, separator: char) -> Option<Vec<String>> {
    let mut items = Vec::new();
    while !text.trim().is_empty() {
        text = text.trim_start();
        let (item, rest) = if text.starts_with(['\'', '"']) {
            unquote(text)?
        } else {
            let (item, rest) = text.split_at(text.find(separator).unwrap_or(text.len()));
            (item.trim_end().to_owned(), rest)
        };
        items.push(item);
        text = if rest.trim().is_empty() { "" } else { rest.trim_start().strip_prefix(separator)? };
    }
    Some(items)
}

/// Returns what is within the quotes that `text` starts with, and what follows.
/// A doubled quote stands for one.
fn unquote(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|first| ['\'', '"'].contains(first))?;
    let mut inside = String::new();
    let mut rest = &text[1..];
    loop {
        let (piece, after) = rest.split_once(quote)?;
        inside += piece;
        let Some(after) = after.strip_prefix(quote) else { return Some((inside, after)) };
        inside.push(quote);
        rest = after;
    }
}

/// Quotes the text if it would not otherwise be read as one item of a list with that separator.
pub fn quote(item: String, separator: char) -> String {
    if item.contains(separator) || item.starts_with(['\'', '"', '[', '{']) {
        format!("'{}'", item.replace('\'', "''"))
    } else {
        item
    }
}

fn split_unit(text: &str) -> Option<(f64, String)> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..digits].parse().ok()?, text[digits..].trim().to_lowercase()))
}

fn parse_size(text: &str) -> Option<Size> {
    let (number, unit) = split_unit(text)?;
    let power = match unit.as_str() {
        "" | "b" | "bytes" => 0,
        "k" | "kb" | "ki" | "kib" | "kibibytes" => 1,
        "m" | "mb" | "mi" | "mib" | "mebibytes" => 2,
        "g" | "gb" | "gi" | "gib" | "gibibytes" => 3,
        "t" | "tb" | "ti" | "tib" | "tebibytes" => 4,
        _ => return None,
    };
    let bytes = number * 1024_f64.powi(power);
    (1.0..1e18).contains(&bytes).then_some(Size(bytes as u64))
}

fn parse_duration(text: &str) -> Option<Duration> {
    const TEN_YEARS: f64 = 3_650.0 * 86_400_000.0;
    // ISO 8601 durations, such as `PT1M30S`, start with a `P`.
    let (number, unit) = if text.starts_with(['P', 'p']) {
        (text.parse::<jiff::SignedDuration>().ok()?.as_millis_f64(), "ms".to_owned())
    } else {
        split_unit(text)?
    };
    let unit_millis = match unit.as_str() {
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => 1e-6,
        "µs" | "micro" | "micros" | "microsecond" | "microseconds" => 1e-3,
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1.0,
        "s" | "sec" | "secs" | "second" | "seconds" => 1_000.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000.0,
        "h" | "hour" | "hours" => 3_600_000.0,
        "d" | "day" | "days" => 86_400_000.0,
        _ => return None,
    };
    let millis = (number * unit_millis).round();
    (1.0..=TEN_YEARS).contains(&millis).then(|| Duration::from_millis(millis as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024_in_flink_s_and_kubernetes_spelling() {
        for text in ["1g", "1 GB", "1Gi", "1 GiB", "1024m", "1073741824", " 1 gibibytes "] {
            assert_eq!(Size::parse(text), Some(Size(1 << 30)), "{text}");
        }
        for text in ["", "g", "-1g", "0", "1 gig", "1..5g", "99999999999t"] {
            assert_eq!(Size::parse(text), None, "{text}");
        }
    }

    #[test]
    fn lists_and_maps_take_flink_s_quotes_and_yaml_s_brackets() {
        for text in ["a; 'b;,''c' ;", "[a, \"b;,'c\"]"] {
            assert_eq!(Vec::<String>::parse(text).unwrap(), ["a", "b;,'c"], "{text}");
        }
        for text in ["a:1, 'b:x,y', c:'p:q'", "{a: 1, \"b: x,y\", c: p:q}"] {
            assert_eq!(
                Pairs::parse(text).unwrap().into_values().collect::<Vec<_>>(),
                ["1", "x,y", "p:q"],
                "{text}"
            );
        }
        assert_eq!(["'a", "'a'b"].map(Vec::<String>::parse), [None, None]);
    }

    #[test]
    fn a_duration_without_a_unit_is_in_milliseconds() {
        for text in ["90000", "90 s", "1.5min", "90 Seconds", "90000000 µs", "PT1M30S"] {
            assert_eq!(Duration::parse(text), Some(Duration::from_secs(90)), "{text}");
        }
        for text in ["0", "soon", "5 weeks", "99999 d"] {
            assert_eq!(Duration::parse(text), None, "{text}");
        }
    }
}
