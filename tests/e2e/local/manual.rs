//! The manual's links, and the messages that it quotes.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::programs::checkout;

/// These pages may point into the source.
const FOR_CONTRIBUTORS: [&str; 6] =
    ["CONTRIBUTING.md", "architecture.md", "benchmarks.md", "protocol.md", "scheduling.md", "testing.md"];

fn files(pattern: &str) -> Vec<PathBuf> {
    let root = glob::Pattern::escape(checkout().to_str().unwrap());
    glob::glob(&format!("{root}/{pattern}")).unwrap().map(Result::unwrap).collect()
}

fn links(page: &Path) -> Vec<String> {
    let mut links = Vec::new();
    for event in Parser::new_ext(&fs::read_to_string(page).unwrap(), Options::ENABLE_TABLES) {
        if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            && !dest_url.contains("://")
        {
            links.push(dest_url.to_string());
        }
    }
    links
}

/// The page's headings, as GitHub spells them in links.
fn anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in Parser::new(&fs::read_to_string(page).unwrap()) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_somewhere_and_none_leads_a_user_into_the_source() {
    let mut faults = Vec::new();
    for page in [files("*.md"), files("docs/*.md")].concat() {
        let is_for_contributors = FOR_CONTRIBUTORS.iter().any(|name| page.ends_with(name));
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let Ok(target) = target.canonicalize() else {
                faults.push(format!("{}: there is no {link}", page.display()));
                continue;
            };
            if !anchor.is_empty() && !anchors(&target).iter().any(|known| known == anchor) {
                faults.push(format!("{}: there is no heading {link}", page.display()));
            }
            let is_source = ["crates", "python", "tests"]
                .iter()
                .any(|folder| target.starts_with(checkout().join(folder)));
            if is_source && !is_for_contributors {
                faults.push(format!("{}: {link} is source code", page.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_readme_leads_to_every_page() {
    let listed: Vec<_> =
        links(&checkout().join("README.md")).iter().map(|link| checkout().join(link)).collect();
    for page in files("docs/*.md") {
        assert!(listed.contains(&page), "{}", page.display());
    }
}

#[test]
fn each_message_that_troubleshooting_quotes_is_in_the_source() {
    let source: String =
        files("crates/*/src/**/*.rs").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let page = fs::read_to_string(checkout().join("docs/troubleshooting.md")).unwrap();
    let messages: Vec<_> = page.split('“').skip(1).map(|rest| rest.split_once('”').unwrap().0).collect();
    assert!(!messages.is_empty());
    for part in messages.iter().flat_map(|message| message.split('…')) {
        assert!(source.contains(part.trim()), "no message has `{part}`");
    }
}
