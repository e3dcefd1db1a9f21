//! The frame around every page, and the small pieces of markup that pages share.

use std::fmt::Display;

use jiff::Timestamp;
use launcher_model::{Problem, text};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("../assets/page.css");
const REFRESH: &str = include_str!("../assets/refresh.js");
const TIMELINE: &str = include_str!("../assets/timeline.js");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Served,
    Exported,
}

/// Wraps `content` in a whole page. A live page keeps fetching itself, and updates each element with `data-part`.
pub fn document(title: &str, mode: Mode, is_live: bool, content: Markup) -> String {
    let nonce = random_token();
    let connect = if mode == Mode::Served { "'self'" } else { "'none'" };
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body data-live[is_live && mode == Mode::Served] {
                nav {
                    b { "launcher" }
                    @if mode == Mode::Served { a href="./" { "All jobs" } }
                    span #offline role="status" hidden {}
                }
                main { (content) }
                script type="module" nonce=(nonce) { (PreEscaped(TIMELINE)) }
                @if mode == Mode::Served { script type="module" nonce=(nonce) { (PreEscaped(REFRESH)) } }
            }
        }
    };
    page.into_string()
}

pub fn not_found(problem: &Problem) -> String {
    let content = html! { h1 { "No such page" } p #trouble .callout { (prose(&problem.to_reason())) } };
    document("launcher", Mode::Served, false, content)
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

/// The colour that stands for a stage throughout the page.
pub fn stage_colour(id: usize) -> String {
    format!("--colour: var(--stage-{})", id % 8)
}
