//! Keys that a bucket allows and the library does not: those with an empty part, `.`, `..` or a control character.
//!
//! One of them would fail its whole listing. So they are disguised before the library sees them, with characters
//! from Unicode's private use area, and only a job that needs such an object fails. A folder's marker, whose key ends
//! in a slash, is told from an empty file in the same way.

use std::io;

use launcher_model::Location;
use quick_xml::escape::{escape, unescape};

/// This goes before a part that is empty, `.` or `..`.
const MARK: char = '\u{f0100}';
/// A control character is moved up by this much.
const CONTROL_OFFSET: u32 = 0xf0000;

/// Where S3 and Google, and then Azure, give the name of an object and of a folder.
const ELEMENTS: [(&str, &str, bool); 4] = [
    ("<Key>", "</Key>", false),
    ("<Prefix>", "</Prefix>", true),
    ("<Blob><Name>", "</Name>", false),
    ("<BlobPrefix><Name>", "</Name>", true),
];

/// XML escapes each `<` in a text, so the elements can be found without parsing it.
pub fn disguise_in_listing(xml: &str) -> String {
    let mut xml = xml.to_owned();
    for (opening, closing, is_folder) in ELEMENTS {
        let mut pieces = xml.split(opening);
        let mut changed = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            changed += opening;
            let (text, rest) = piece.split_at(piece.find(closing).unwrap_or(0));
            match unescape(text) {
                Ok(key) if !key.is_empty() => changed += &escape(disguise(&key, is_folder)),
                _ => changed += text,
            }
            changed += rest;
        }
        xml = changed;
    }
    xml
}

fn disguise(key: &str, is_folder: bool) -> String {
    let key = if is_folder { key.strip_suffix('/').unwrap_or(key) } else { key };
    let mut disguised = String::new();
    for (index, part) in key.split('/').enumerate() {
        if index > 0 {
            disguised.push('/');
        }
        if ["", ".", ".."].contains(&part) {
            disguised.push(MARK);
        }
        for character in part.chars() {
            let offset = if character.is_ascii_control() { CONTROL_OFFSET } else { 0 };
            disguised.extend(char::from_u32(u32::from(character) + offset));
        }
    }
    disguised
}

/// Returns the key as the bucket has it.
pub fn reveal(key: &str) -> String {
    let original = |character: char| {
        let control = u32::from(character).checked_sub(CONTROL_OFFSET).and_then(char::from_u32);
        control.filter(char::is_ascii_control).unwrap_or(character)
    };
    key.chars().filter(|&character| character != MARK).map(original).collect()
}

pub fn ends_in_slash(key: &str) -> bool {
    key.strip_suffix(MARK).is_some_and(|folder| folder.ends_with('/'))
}

pub fn check_usable_key(object: &Location) -> io::Result<()> {
    let url = object.to_string();
    let real = reveal(&url);
    if real == url {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::InvalidData,
        format!(
            "the key of {real:?} has an empty part, `.`, `..` or a control character; rename or remove that object"
        ),
    ))
}

#[cfg(test)]
mod tests {
    use object_store::path::Path as Key;

    use super::*;

    #[test]
    fn every_key_parses_in_disguise_and_comes_back() {
        for key in ["a/b", "a//b", "/a", "a/", "a/./b", "../a", "a\nb\u{1}", "a/é &<"] {
            let disguised = disguise(key, false);
            assert_eq!(Key::parse(&disguised).unwrap().as_ref(), disguised);
            assert_eq!(reveal(&disguised), key);
            assert_eq!(ends_in_slash(&disguised), key == "a/");
        }
    }

    #[test]
    fn a_listing_changes_only_in_its_odd_keys() {
        let plain = "<Prefix></Prefix><Contents><Key>a&amp;b/c</Key></Contents><Blob><Name>d</Name></Blob>";
        assert_eq!(disguise_in_listing(plain), plain);
        assert_eq!(
            disguise_in_listing("<Key>a//&#10;</Key><Prefix>a//</Prefix><BlobPrefix><Name>a/</Name>"),
            format!("<Key>a/{MARK}/\u{f000a}</Key><Prefix>a/{MARK}</Prefix><BlobPrefix><Name>a</Name>")
        );
    }
}
