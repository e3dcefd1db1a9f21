//! The frame around every page, and the small pieces of markup that pages share.

use std::fmt::Display;

use jiff::Timestamp;
use launcher_model::{Problem, text};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLES: [&str; 4] = [
    include_str!("../assets/page.css"),
    include_str!("../assets/graph.css"),
    include_str!("../assets/attempts.css"),
    include_str!("../assets/tables.css"),
];
/// Each module comes after those that it imports.
const SCRIPTS: [&str; 10] = [
    include_str!("../assets/dom.js"),
    include_str!("../assets/format.js"),
    include_str!("../assets/job.js"),
    include_str!("../assets/timeline.js"),
    include_str!("../assets/timeline-input.js"),
    include_str!("../assets/task-table.js"),
    include_str!("../assets/task-dialog.js"),
    include_str!("../assets/job-list.js"),
    include_str!("../assets/refresh.js"),
    include_str!("../assets/main.js"),
];

/// Every page begins like this, by which an export knows that it replaces an earlier one.
pub const PAGE_START: &str = r#"<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy""#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode<'a> {
    Served,
    Exported { logs_command: &'a str },
}

/// How a page keeps itself up to date.
pub enum Refresh<'a> {
    Never,
    /// It fetches itself again every second.
    Live {
        run: &'a str,
    },
    /// It only asks whether the server still has this version, since its job can be run again.
    OnChange {
        run: &'a str,
        version: &'a str,
    },
}

/// Wraps `content` in a whole page. A refresh updates each element with `data-part`.
pub fn document(title: &str, mode: Mode<'_>, refresh: Refresh<'_>, content: Markup) -> String {
    let nonce = random_token();
    let connect = if mode == Mode::Served { "'self'" } else { "'none'" };
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    );
    let (run, version) = match refresh {
        Refresh::Never => (None, None),
        Refresh::Live { run } => (Some(run), None),
        Refresh::OnChange { run, version } => (Some(run), Some(version)),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { @for style in STYLES { (PreEscaped(style)) } }
            }
            body data-run=[run] data-version=[version] {
                nav {
                    b { "launcher" }
                    @if mode == Mode::Served { a href="./" { "All jobs" } }
                }
                div #notices role="status" {
                    p #offline hidden {}
                    p #rerun hidden {
                        "This job was run again, and the page now shows the new run. "
                        button #dismiss { "Dismiss" }
                    }
                }
                main { (content) }
                div #tooltip role="status" hidden {}
                script type="module" nonce=(nonce) { (PreEscaped(bundled_script())) }
            }
        }
    };
    page.into_string()
}

/// An exported page is one file, so the modules are joined into one, where they need no imports.
fn bundled_script() -> String {
    let lines = SCRIPTS.iter().flat_map(|script| script.split_inclusive('\n'));
    lines.filter(|line| !line.starts_with("import ")).collect()
}

pub fn not_found(problem: &Problem) -> String {
    let content = html! { h1 { "No such page" } p #trouble .callout { (prose(&problem.to_reason())) } };
    document("launcher", Mode::Served, Refresh::Never, content)
}

/// Returns 128 bits that nobody can guess, in hexadecimal.
pub fn random_token() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("Linux always has random bytes");
    hex::encode(bytes)
}

pub fn badge(state: impl Display) -> Markup {
    html! { span .badge data-state=(state) { (state) } }
}

pub fn remarks(remarks: &[String]) -> Markup {
    html! { div #remarks data-part { @for remark in remarks { p .remark { (prose(&sentence(remark))) } } } }
}

/// Shows text between backticks as code. If the backticks do not pair up, the text stays as it is.
pub fn prose(text: &str) -> Markup {
    let is_marked = text.matches('`').count().is_multiple_of(2);
    html! {
        @if !is_marked { (text) } @else {
            @for (index, piece) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (piece) } } @else { (piece) }
            }
        }
    }
}

/// Gives a message a capital letter and a full stop.
pub fn sentence(text: &str) -> String {
    let mut characters = text.trim_end_matches('.').chars();
    match characters.next() {
        Some(first) => format!("{}{}.", first.to_uppercase(), characters.as_str()),
        None => ".".to_owned(),
    }
}

pub fn time(time: Timestamp) -> String {
    text::local_time(time, "%Y-%m-%d %H:%M:%S %Z")
}
