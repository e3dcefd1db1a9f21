//! Tests of what the YAML reader accepts, and of where it says that things are.

use super::*;

fn parse(text: &str) -> Result<Document, Problem> {
    Document::parse(Path::new("a.yaml"), text.to_owned())
}

#[test]
fn scalars_keep_their_spelling() {
    let document = parse("[1.10, 007, 0x1F, True, no, 1e3, 123456789012345678901234, 'null']").unwrap();
    let items: Vec<_> =
        document.root().as_list().unwrap().iter().map(|item| item.as_text().unwrap()).collect();
    assert_eq!(items, ["1.10", "007", "0x1F", "True", "no", "1e3", "123456789012345678901234", "null"]);
}

#[test]
fn a_node_knows_its_line_and_column() {
    let document = parse("a: 1\nb:\n  c: [x, y]\n").unwrap();
    let c = document.root().as_map().unwrap()["b"].as_map().unwrap()["c"].clone();
    assert_eq!(c.spot.place().to_string(), "a.yaml:3:3");
    assert_eq!(c.as_list().unwrap()[1].spot.place().to_string(), "a.yaml:3:10");
}

#[test]
fn a_repeated_key_is_refused_where_it_repeats() {
    let problem = parse("a: 1\nb: 2\na: 3\n").unwrap_err().to_string();
    assert!(problem.starts_with("a.yaml:3:1: invalid YAML: `a` appears twice"), "{problem}");
}

#[test]
fn merged_keys_yield_to_a_mapping_s_own() {
    let document = parse("a: &base {x: 1, y: 2}\nb:\n  <<: *base\n  y: 3\n").unwrap();
    let b = document.root().as_map().unwrap()["b"].as_map().unwrap();
    assert_eq!((b["x"].as_text(), b["y"].as_text(), b.len()), (Some("1"), Some("3"), 2));
}

#[test]
fn aliases_cannot_blow_a_file_up() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1_000));
    assert!(parse(&text).unwrap_err().message.contains("aliases expand too far"));
}

#[test]
fn deep_nesting_is_refused() {
    let problem = parse(&format!("a: 1\nb: {}", "[".repeat(2_001))).unwrap_err().to_string();
    assert!(problem.starts_with("a.yaml:2:1: brackets nest over 2000 deep"), "{problem}");
    assert!(parse(&"- ".repeat(1_000)).unwrap_err().message.contains("recursion limit"));
}

#[test]
fn a_lone_dash_in_brackets_and_a_comment_against_a_quote_are_accepted() {
    let document = parse("a: [cat, -]\nb: \"x\"#comment\n").unwrap();
    let root = document.root().as_map().unwrap();
    assert_eq!(root["a"].as_list().unwrap()[1].as_text(), Some("-"));
    assert_eq!(root["b"].as_text(), Some("x"));
}

#[test]
fn a_block_at_the_very_end_of_the_file_gains_no_line_end() {
    let document = parse("a: |\n  echo").unwrap();
    assert_eq!(document.root().as_map().unwrap()["a"].as_text(), Some("echo"));
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_neither_text_nor_places() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("a.yaml");
    std::fs::write(&file, "\u{feff}a: |\r\n  x\r\n  y\r\nb: yes\r\n").unwrap();
    let document = Document::read(&file).unwrap();
    let root = document.root().as_map().unwrap();
    assert_eq!(root["a"].as_text(), Some("x\ny\n"));
    assert_eq!(root["b"].as_text(), Some("yes"));
    assert!(root["a"].spot.place().to_string().ends_with("a.yaml:1:1"));
    assert!(root["b"].spot.place().to_string().ends_with("a.yaml:4:1"));
}

#[test]
fn a_merged_key_is_placed_at_the_mapping_that_merges_it() {
    let document = parse("a: &base {x: 1}\nb:\n  <<: *base\n").unwrap();
    let b = document.root().as_map().unwrap()["b"].as_map().unwrap();
    assert_eq!(b["x"].spot.place().to_string(), "a.yaml:3:3");
}

#[test]
fn a_control_character_is_refused_at_its_line_and_column() {
    let problem = parse("a: 1\r\nb: |\r\n  é \u{1b}[0m\r\n").unwrap_err();
    assert_eq!(problem.place.unwrap().to_string(), "a.yaml:3:5");
    assert_eq!(problem.message, "invalid YAML: control characters are not allowed");
    assert_eq!(problem.hint.unwrap(), "remove U+001B, or write it as `\\u001B` within double quotes");
    assert_eq!(parse("\"\\u001B\"").unwrap().root().as_text(), Some("\u{1b}"));
}

#[test]
fn only_the_characters_that_the_parser_refuses_count_as_control_characters() {
    let edges = ['\u{d7ff}', '\u{e000}', '\u{feff}', '\u{fffd}', '\u{fffe}', '\u{ffff}', '\u{10000}'];
    for character in ('\0'..='\u{ff}').chain(edges) {
        let is_accepted = Value::parse(&format!("a: 1 # {character}\n")).is_ok();
        assert_eq!(is_printable(character), is_accepted, "{character:?}");
        // A program's job or a resource's field may hold any character, because it is escaped on the way.
        assert!(Document::of_field("job", &format!("a{character}b")).is_ok(), "{character:?}");
    }
}
