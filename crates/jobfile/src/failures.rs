//! The keys that say what becomes of a failed task: `backoff`, `no-retry` and `tolerate`.

use std::time::Duration;

use launcher_config::value::OptionType;
use launcher_model::{Backoff, Problem, Tolerance};

use crate::fields::{self, Fields};
use crate::params::Params;

pub const BACKOFF_KEYS: [&str; 2] = ["first", "max"];

/// A duration that has a unit, or is zero. Options read a bare number as milliseconds, which nobody means here.
struct Pause(Duration);

impl OptionType for Pause {
    const NAME: &'static str = "duration";
    const EXPECTED: &'static str = "a duration with a unit, such as `2 s`, or 0";

    fn parse(text: &str) -> Option<Self> {
        let number = text.trim().trim_end_matches(char::is_alphabetic).trim_end();
        if number.parse() == Ok(0.0) {
            return Some(Self(Duration::ZERO));
        }
        if number == text.trim() { None } else { Duration::parse(text).map(Self) }
    }
}

struct Tolerate(Tolerance);

impl OptionType for Tolerate {
    const NAME: &'static str = "number";
    const EXPECTED: &'static str = "a number of items, or a share such as `0.5%`";

    fn parse(text: &str) -> Option<Self> {
        let Some(percent) = text.trim().strip_suffix('%') else {
            return <u32 as OptionType>::parse(text).map(Tolerance::Items).map(Self);
        };
        let percent = percent.trim().parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent))?;
        Some(Self(Tolerance::Share((percent * 10_000.0).round() as u32)))
    }
}

pub fn backoff(stage: &Fields<'_>, params: &Params) -> Result<Backoff, Problem> {
    let default = Backoff::default();
    let Some(node) = stage.get("backoff") else { return Ok(default) };
    let (first, max) = if node.as_map().is_some() {
        let fields = Fields::of(node, &BACKOFF_KEYS)?;
        (params.parse(&fields, "first")?, params.parse(&fields, "max")?)
    } else {
        (params.parse(stage, "backoff")?, None)
    };
    match (first, max) {
        (Some(Pause(first)), Some(Pause(max))) if max < first => {
            Err(node.problem("the backoff's `max` is below its `first`").hint("raise `max`, or leave it out"))
        }
        (first, Some(Pause(max))) => Ok(Backoff { first: first.map_or(default.first, |pause| pause.0), max }),
        // A long first pause must have room to grow too.
        (Some(Pause(first)), None) => Ok(Backoff { first, max: default.max.max(8 * first) }),
        (None, None) => Ok(default),
    }
}

pub fn no_retry(stage: &Fields<'_>) -> Result<Vec<i32>, Problem> {
    let mut codes = Vec::new();
    for node in stage.get("no-retry").map(fields::one_or_many).unwrap_or_default() {
        match node.as_text().and_then(|text| text.trim().parse().ok()) {
            Some(code @ 1..=255) => codes.push(code),
            _ => return Err(node.expected("an exit code from 1 to 255").hint("write `no-retry: [2, 65]`")),
        }
    }
    Ok(codes)
}

pub fn tolerate(stage: &Fields<'_>, params: &Params) -> Result<Option<Tolerance>, Problem> {
    Ok(params.parse::<Tolerate>(stage, "tolerate")?.map(|tolerate| tolerate.0))
}
