//! The datasets that come from files.

use std::path::Path;

use launcher_formats::ESCAPED_LINE_BREAK;
use launcher_formats::glob::{Segment, expand_braces};

use crate::graph::{Files, Origin, Step, Unit};
use crate::task::{Input, fail};
use crate::{Context, Dataset, Error, Format, codec, current_task};

impl Context {
    /// The lines of a file, folder, glob or URL, without their ends or a byte order mark. One that is not UTF-8
    /// fails its task. In a `.csv` file, a line break within quotes stays in its record.
    #[track_caller]
    pub fn read_lines(&self, path: impl AsRef<Path>) -> Dataset<String> {
        self.read(path.as_ref(), Unit::Line, Step::here("read_lines"), |input| lines(input).map(into_text))
    }

    /// The records of CSV files with any separator, without each file's header.
    #[track_caller]
    pub fn read_rows(&self, path: impl AsRef<Path>) -> Dataset<String> {
        self.read(path.as_ref(), Unit::Row, Step::here("read_rows"), |input| lines(input).map(into_text))
    }

    /// Lines as they are, without the final `\n`.
    #[track_caller]
    pub fn read_byte_lines(&self, path: impl AsRef<Path>) -> Dataset<Vec<u8>> {
        self.read(path.as_ref(), Unit::ByteLine, Step::here("read_byte_lines"), lines)
    }

    /// Each file's path and all its bytes, as a Parquet file or an image needs. Each file gets a task of its own,
    /// whatever the `parallelism`.
    #[track_caller]
    pub fn read_files(&self, path: impl AsRef<Path>) -> Dataset<(String, Vec<u8>)> {
        self.read(path.as_ref(), Unit::File, Step::here("read_files"), |input| whole_file(&input).into_iter())
    }

    fn read<T: 'static, I: Iterator<Item = T> + 'static>(
        &self,
        path: &Path,
        unit: Unit,
        step: Step,
        open: impl Fn(Input) -> I + 'static,
    ) -> Dataset<T> {
        if let Some(folder) = self.unwritten_folder_in(path) {
            self.defer_error(Error::new(format!(
                "{step} would miss what is yet to be written to {folder}; call `execute` first"
            )));
        }
        let files = Files { path: self.checked_path(path), unit, format: None, is_optional: false };
        Dataset::new(self, Origin::Files(files), step, open)
    }

    /// A folder that `pattern` may reach, and that a `write` has yet to fill.
    fn unwritten_folder_in(&self, pattern: &Path) -> Option<String> {
        let writes = self.0.writes.borrow();
        let mut destinations = writes.iter().filter_map(|stage| stage.description.write.as_ref());
        destinations
            .find(|write| may_reach(pattern, Path::new(&write.folder)))
            .map(|write| write.folder.clone())
    }
}

impl<T: 'static> Dataset<T> {
    /// Lets the path that this stage reads match nothing.
    #[track_caller]
    pub fn optional(&self) -> Self {
        self.with_files(Step::here("optional"), |files| files.is_optional = true)
    }

    /// Says what the records of the files that this stage reads are.
    #[track_caller]
    pub fn format(&self, format: Format) -> Self {
        self.with_files(Step::here("format"), |files| {
            if !matches!(files.unit, Unit::Line | Unit::Row) {
                self.context().defer_error(Error::new(
                    "`format` applies only to `read_lines` and `read_rows`; remove it",
                ));
            }
            files.format = Some(format);
        })
    }

    fn with_files(&self, step: Step, change: impl Fn(&mut Files)) -> Self {
        self.with_description(|stage| match &mut stage.origin {
            Origin::Files(files) => change(files),
            _ => self.context().defer_error(Error::new(format!(
                "{step} follows no `read_` step in its stage; move it there"
            ))),
        })
    }
}

fn lines(input: Input) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        if codec::read_line(&input, &mut line) { Some(line) } else { None }
    })
}

/// An escaped line break is not UTF-8, so a line without one takes no second look.
fn into_text(line: Vec<u8>) -> String {
    let escaped = match String::from_utf8(line) {
        Ok(text) => return text,
        Err(error) => error.into_bytes(),
    };
    let mut line = Vec::new();
    let mut copied = 0;
    for offset in memchr::memmem::find_iter(&escaped, ESCAPED_LINE_BREAK) {
        line.extend_from_slice(&escaped[copied..offset]);
        line.push(b'\n');
        copied = offset + ESCAPED_LINE_BREAK.len();
    }
    line.extend_from_slice(&escaped[copied..]);
    String::from_utf8(line).unwrap_or_else(|error| {
        let start: String = String::from_utf8_lossy(error.as_bytes()).chars().take(80).collect();
        fail(format!("the line {start:?} is not UTF-8; convert the file, or use `read_byte_lines`"))
    })
}

/// Returns `None` for a task that has no file.
fn whole_file(input: &Input) -> Option<(String, Vec<u8>)> {
    let mut bytes = Vec::new();
    input.borrow_mut().read_to_end(&mut bytes).unwrap_or_else(|error| fail(error));
    Some((current_task()?.input_file?, bytes))
}

/// Whether a path or glob is the folder, or above it or below it.
fn may_reach(pattern: &Path, folder: &Path) -> bool {
    let pattern = std::path::absolute(pattern).unwrap_or_default();
    let folder = std::path::absolute(folder).unwrap_or_default();
    let matches = |pattern: &String| {
        let segments = Segment::parse_all(pattern).unwrap_or_default();
        let names = folder.iter().skip(1);
        !segments.is_empty()
            && segments.iter().zip(names).all(|(segment, name)| segment.matches(name, &|_| false))
    };
    pattern.iter().zip(&folder).all(|(part, name)| part == name)
        || expand_braces(&pattern.to_string_lossy()).unwrap_or_default().iter().any(matches)
}
