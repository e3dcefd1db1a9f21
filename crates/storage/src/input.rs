//! One task's share of a stage's files, as records or as copies.

mod piece;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use launcher_formats::{Codec, LineBreaks, Records, Rules, Syntax};
use launcher_model::{FileSource, Format, Header, Location, Reading, Split, text};

use self::piece::{OpenPiece, Piece};
use crate::{ReadLog, Stores, at, bundle};

/// Small files are opened ahead of their turn, which hides an object store's delay.
const FILES_AHEAD: usize = 16;
const BYTES_AHEAD: u64 = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct TaskInput {
    pieces: Vec<Piece>,
    /// Without rules, the pieces' bytes pass as they are.
    rules: Option<Rules>,
    repeats_header: bool,
    /// The start of the stage's first file, whose header all others must have.
    first: Option<Piece>,
    root: Option<PathBuf>,
}

impl TaskInput {
    /// All that is read of files that can change is noted in `log`.
    pub fn new(
        stores: &Stores,
        source: &FileSource,
        splits: &[Split],
        unpacked_bundle: &Path,
        log: &ReadLog,
    ) -> Self {
        let piece = |&Split { file: index, start, end }: &Split| {
            let file = source.files[index].clone();
            let shipped = file.shipped.map(|number| bundle::shipped_input(unpacked_bundle, number));
            let path = shipped.map_or_else(|| file.path.clone(), Location::Disk);
            Piece { stores: stores.clone(), path, file, index, range: start..end, log: log.clone() }
        };
        let mut input = Self {
            pieces: splits.iter().map(piece).collect(),
            rules: rules_for(source.reading),
            repeats_header: matches!(source.reading, Reading::Lines { header: Some(Header::Repeat), .. }),
            first: None,
            root: source.root.clone(),
        };
        if input.repeats_header {
            let first = source.files.iter().position(|file| file.len > 0);
            input.first = first.map(|file| piece(&Split { file, start: 0, end: 0 }));
        }
        input
    }

    /// Makes a record of several lines an error, for a task that would tear it apart.
    pub fn refuse_line_breaks(&mut self) {
        if let Some(rules) = &mut self.rules
            && rules.line_breaks == LineBreaks::Keep
        {
            rules.line_breaks = LineBreaks::Refuse;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty() && !self.repeats_header
    }

    /// Returns the records if they fit in `bytes` and are in the unpacked bundle, where reading cannot hang.
    /// An error gives `None`, so that the caller falls back to `copy_records`, which reports it.
    pub fn read_if_within(&self, bytes: usize) -> Option<Vec<u8>> {
        // Decompressing, or finding a record's start in CSV, can take more than a brief read.
        let is_at_hand = |piece: &Piece| {
            let name = piece.file.path.name();
            let is_csv = self.rules.is_some_and(|rules| rules.syntax_of(name) == Syntax::Csv);
            piece.file.shipped.is_some() && Codec::of_name(name).is_none() && !is_csv
        };
        if self.repeats_header
            || self.pieces.len() > FILES_AHEAD
            || self.pieces.iter().map(Piece::len).sum::<u64>() > bytes as u64
            || !self.pieces.iter().all(is_at_hand)
        {
            return None;
        }
        let mut records = io::Cursor::new(vec![0; bytes].into_boxed_slice());
        self.copy_records(&[], &mut records).ok()?;
        Some(records.get_ref()[..records.position() as usize].to_vec())
    }

    /// Returns the header that goes before all other records, with its line end. It is empty if there is none.
    pub fn repeated_header(&self) -> io::Result<Vec<u8>> {
        let Some(rules) = self.rules.filter(|_| self.repeats_header) else { return Ok(Vec::new()) };
        for piece in self.first.iter().chain(&self.pieces) {
            let start = Piece { range: 0..0, ..piece.clone() };
            let header = start.open_at(0..0).and_then(|input| {
                Ok(Records::open(&OpenPiece::new(&start, None), input, rules)?.header().to_vec())
            });
            let header = header.map_err(at(&piece.file.path))?;
            if !header.is_empty() {
                return Ok(header);
            }
        }
        Ok(Vec::new())
    }

    /// Copies the records that begin within the splits, and no headers.
    /// Returns how many of the line ends that it wrote are within a record.
    pub fn copy_records(&self, repeated_header: &[u8], output: &mut dyn Write) -> io::Result<u64> {
        let mut inner_line_breaks = 0;
        self.for_each_opened(|piece, input| {
            let Some(rules) = self.rules else {
                let capacity = piece.len().min(BUFFER_BYTES as u64) as usize;
                let mut bytes = io::BufReader::with_capacity(capacity, input.take(piece.len()));
                return io::copy(&mut bytes, output).map(drop);
            };
            let file = OpenPiece::new(piece, piece.open_ahead(rules)?);
            let records = Records::open(&file, input, rules)?;
            if self.repeats_header && !records.header().is_empty() {
                check_header(records.header(), repeated_header)?;
            }
            inner_line_breaks += records.copy(piece.range.clone(), output)?;
            Ok(())
        })?;
        Ok(inner_line_breaks)
    }

    /// Returns the copies, which keep their names below the stage's root folder.
    pub fn copy_files(&self, folder: &Path, is_over: impl Fn() -> bool) -> io::Result<Vec<PathBuf>> {
        let mut copies = Vec::new();
        self.for_each_opened(|piece, mut file| {
            let copy = folder.join(name_of_copy(&piece.file.path, self.root.as_deref()));
            fs::create_dir_all(copy.parent().unwrap_or(folder))?;
            let mut target = File::create_new(&copy)?;
            while io::copy(&mut (&mut file).take(BYTES_AHEAD), &mut target)? > 0 {
                if is_over() {
                    return Err(io::ErrorKind::BrokenPipe.into());
                }
            }
            copies.push(copy);
            Ok(())
        })?;
        Ok(copies)
    }

    /// Where [`copy_files`](Self::copy_files) puts a file within its folder.
    pub fn name_of_copy(source: &FileSource, file: usize) -> PathBuf {
        name_of_copy(&source.files[file].path, source.root.as_deref())
    }

    /// Records are read from their file's start, which says what the file holds. Plain bytes begin at their range.
    fn for_each_opened(
        &self,
        mut each: impl FnMut(&Piece, Box<dyn Read>) -> io::Result<()>,
    ) -> io::Result<()> {
        let open = |piece: &Piece| {
            let needs_only_head = self.rules.is_some() && piece.range.start > 0;
            piece.open_at(if needs_only_head { 0..0 } else { piece.range.clone() })
        };
        let mut waiting = self.pieces.iter().peekable();
        let mut opened = VecDeque::<(&Piece, _)>::new();
        loop {
            while let Some(piece) = waiting.next_if(|next| {
                let ahead: u64 = opened.iter().map(|(piece, _)| piece.len()).sum();
                opened.is_empty() || (opened.len() < FILES_AHEAD && ahead + next.len() <= BYTES_AHEAD)
            }) {
                opened.push_back((piece, open(piece)));
            }
            let Some((piece, file)) = opened.pop_front() else { return Ok(()) };
            file.and_then(|file| each(piece, file)).map_err(at(&piece.file.path))?;
        }
    }
}

fn rules_for(reading: Reading) -> Option<Rules> {
    let Reading::Lines { header, format, escape, .. } = reading else { return None };
    let syntax = format.map(|format| match format {
        Format::Lines => Syntax::Lines,
        Format::Csv => Syntax::Csv,
        Format::Bytes => Syntax::Bytes,
    });
    let line_breaks = if escape { LineBreaks::Escape } else { LineBreaks::Keep };
    Some(Rules { syntax, has_header: header.is_some(), line_breaks })
}

fn name_of_copy(file: &Location, root: Option<&Path>) -> PathBuf {
    let spelled = PathBuf::from(file.to_string());
    let name = match root.map(|root| file.path().strip_prefix(root)) {
        // The pattern named the file itself.
        Some(Ok(below)) if below.as_os_str().is_empty() => Path::new(file.name()),
        Some(Ok(below)) => below,
        Some(Err(_)) | None => &spelled,
    };
    // What a `..` in the glob left in the name must not lead out of the folder.
    name.iter().filter(|&part| part != ".." && part != "/").collect()
}

/// Under another file's header, a column would silently take the wrong name.
fn check_header(own: &[u8], repeated: &[u8]) -> io::Result<()> {
    // Some tools quote every name, and others only where they must.
    let unquoted =
        |line: &[u8]| line.trim_ascii_end().iter().copied().filter(|&byte| byte != b'"').collect::<Vec<_>>();
    if unquoted(own) == unquoted(repeated) {
        return Ok(());
    }
    let [own, repeated] = [own, repeated].map(|line| String::from_utf8_lossy(line.trim_ascii_end()));
    let alike = own.bytes().zip(repeated.bytes()).take_while(|(own, repeated)| own == repeated).count();
    let [own, repeated] = [own, repeated].map(|line| text::tail(&text::head(&line, alike + 100), 200));
    Err(io::Error::other(format!(
        "its header is `{own}`, but the first file's is `{repeated}`; make them alike, or use `header: skip` if the columns are the same"
    )))
}
