//! Reading local files, for a program with no launcher. The rules are the launcher's own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use launcher_formats::glob::{Segment, expand_braces};
use launcher_formats::{Codec, LineBreaks, Records, Rules, StoredFile, Syntax, is_hidden_input};

use super::{check_local, needs_launcher, with_path};
use crate::Format;
use crate::graph::{Files, Unit};

/// Returns each file's name and what a task would get of it.
pub fn read(files: &Files) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let paths = list(&files.path)?;
    if paths.is_empty() && !files.is_optional {
        return Err(io::Error::other(format!("no file matches {}", files.path)));
    }
    let read_one = |path: PathBuf| {
        let content = read_file(&path, files).map_err(with_path(&path))?;
        Ok((std::path::absolute(path)?, content))
    };
    paths.into_iter().map(read_one).collect()
}

fn read_file(path: &Path, files: &Files) -> io::Result<Vec<u8>> {
    let syntax = match (files.unit, files.format) {
        (Unit::File, _) => return fs::read(path),
        (Unit::ByteLine, _) => Some(Syntax::Bytes),
        (_, Some(Format::Lines)) => Some(Syntax::Lines),
        (_, Some(Format::Csv)) => Some(Syntax::Csv),
        (_, None) => None,
    };
    let rules = Rules { syntax, has_header: files.unit == Unit::Row, line_breaks: LineBreaks::Escape };
    let opened = File::open(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let file = WholeFile { name, size: opened.metadata()?.len() };
    let mut records = Vec::new();
    Records::open(&file, Box::new(opened.try_clone()?.take(file.size)), rules)?
        .copy(0..file.size, &mut records)?;
    if opened.metadata()?.len() < file.size {
        return Err(io::Error::other("the file shrank while it was read"));
    }
    records.shrink_to_fit();
    Ok(records)
}

/// A file that is read once, from its start to its end.
struct WholeFile {
    name: String,
    size: u64,
}

impl StoredFile for WholeFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn open(&self, _: Range<u64>) -> io::Result<Box<dyn Read>> {
        Err(needs_launcher("a split"))
    }

    /// The other codecs would slow every program's build.
    fn decompress(&self, input: Box<dyn Read>, codec: Codec) -> io::Result<Box<dyn Read>> {
        match codec {
            Codec::Gzip => Ok(Box::new(MultiGzDecoder::new(input))),
            other => Err(needs_launcher(other.name())),
        }
    }
}

/// The files that a path or glob stands for, in name order.
pub fn list(pattern: &str) -> io::Result<BTreeSet<PathBuf>> {
    check_local(pattern)?;
    let mut files = BTreeSet::new();
    if Path::new(pattern).exists() {
        add_matches(Path::new(pattern), &[], &mut files)?;
        return Ok(files);
    }
    let invalid = |cause| io::Error::other(format!("`{pattern}` is not a valid glob: {cause}"));
    for pattern in expand_braces(pattern).map_err(invalid)? {
        let start = if pattern.starts_with('/') { "/" } else { "" };
        let mut segments = Segment::parse_all(&pattern).map_err(invalid)?;
        // A slash at the end asks for folders.
        if pattern.ends_with('/') {
            segments.push(Segment::AnyDepth);
        }
        add_matches(Path::new(start), &segments, &mut files)?;
    }
    Ok(files)
}

fn add_matches(path: &Path, segments: &[Segment], files: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    // An empty path stands for the working directory, but cannot be opened.
    let openable = Path::new(".").join(path);
    let (segment, rest) = match segments {
        [Segment::Name(name), rest @ ..] => return add_matches(&path.join(name), rest, files),
        _ if !openable.is_dir() => {
            if segments.is_empty() && openable.symlink_metadata().is_ok() {
                files.insert(path.to_owned());
            }
            return Ok(());
        }
        [] | [Segment::AnyDepth] => (&Segment::AnyDepth, &[][..]),
        [Segment::AnyDepth, rest @ ..] => {
            add_matches(path, rest, files)?;
            (&Segment::AnyDepth, segments)
        }
        [wildcard, rest @ ..] => (wildcard, rest),
    };
    for entry in fs::read_dir(&openable).map_err(with_path(path))? {
        let name = entry.map_err(with_path(path))?.file_name();
        if segment.matches(&name, &is_hidden_input) {
            add_matches(&path.join(name), rest, files)?;
        }
    }
    Ok(())
}
