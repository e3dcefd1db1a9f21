//! One task's share of a stage's files, as lines or as copies.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use launcher_model::{Compression, FileSource, Header, InputFile, Location, Reading, Split, limits, text};

use crate::compression::decompressed;
use crate::{ReadLog, Stores, at, bundle};

/// Small files are opened ahead of their turn, which hides an object store's delay.
const FILES_AHEAD: usize = 16;
const BYTES_AHEAD: u64 = 4 << 20;
const BUFFER_BYTES: usize = 1 << 16;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Default)]
pub struct TaskInput {
    pieces: Vec<Piece>,
    header: Option<Header>,
    /// The start of the stage's first file, whose header all others must have.
    first: Option<Piece>,
    /// The folder that holds all of the stage's files, as it is spelled in their locations.
    root: PathBuf,
}

/// One split of one file, with all that is needed to read it.
#[derive(Clone)]
struct Piece {
    stores: Stores,
    /// Where the file is, seen from this machine.
    path: Location,
    file: InputFile,
    /// The file's place in its stage.
    index: usize,
    range: Range<u64>,
    log: ReadLog,
}

impl TaskInput {
    /// All that is read of files that can change is noted in `log`.
    pub fn new(
        stores: &Stores,
        source: &FileSource,
        task: u32,
        unpacked_bundle: &Path,
        log: &ReadLog,
    ) -> Self {
        let piece = |&Split { file: index, start, end }: &Split| {
            let file = source.files[index].clone();
            let shipped = file.shipped.map(|number| bundle::shipped_input(unpacked_bundle, number));
            let path = shipped.map_or_else(|| file.path.clone(), Location::Disk);
            Piece { stores: stores.clone(), path, file, index, range: start..end, log: log.clone() }
        };
        let mut input =
            Self { pieces: source.splits[task as usize].iter().map(piece).collect(), ..Self::default() };
        match source.reading {
            Reading::Lines { header, .. } => {
                input.header = header;
                if header.is_some() {
                    let first = source.files.iter().position(|file| file.len > 0);
                    input.first = first.map(|file| piece(&Split { file, start: 0, end: 0 }));
                }
            }
            Reading::Whole { .. } => input.root = common_folder(&source.files),
        }
        input
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.header != Some(Header::Repeat)
    }

    /// Returns the lines if they fit in `bytes` and are in the unpacked bundle, where reading cannot hang.
    /// An error gives `None`, so that the caller falls back to `copy_lines`, which reports it.
    pub fn read_if_within(&self, bytes: usize) -> Option<Vec<u8>> {
        let is_at_hand = |piece: &Piece| piece.compression().is_none() && piece.file.shipped.is_some();
        if self.header.is_some()
            || self.pieces.len() > FILES_AHEAD
            || self.pieces.iter().map(Piece::len).sum::<u64>() > bytes as u64
            || !self.pieces.iter().all(is_at_hand)
        {
            return None;
        }
        let mut lines = io::Cursor::new(vec![0; bytes].into_boxed_slice());
        self.copy_lines(&[], &mut lines).ok()?;
        Some(lines.get_ref()[..lines.position() as usize].to_vec())
    }

    /// Returns the header that goes before all other lines, with its line end. It is empty if there is none.
    pub fn repeated_header(&self) -> io::Result<Vec<u8>> {
        if self.header != Some(Header::Repeat) {
            return Ok(Vec::new());
        }
        for piece in self.first.iter().chain(&self.pieces) {
            let start = Piece { range: 0..0, ..piece.clone() };
            let line = start.open().and_then(|file| read_header(&mut start.lines(file)?));
            let (line, _) = line.map_err(at(&piece.file.path))?;
            if !line.is_empty() {
                return Ok(line);
            }
        }
        Ok(Vec::new())
    }

    /// Copies the lines that begin within the splits, each with its line end, and no headers.
    pub fn copy_lines(&self, repeated_header: &[u8], output: &mut dyn Write) -> io::Result<()> {
        self.for_each_opened(|piece, file| {
            let mut input = piece.lines(file)?;
            let Range { start, end } =
                if piece.compression().is_some() { 0..u64::MAX } else { piece.range.clone() };
            let mut position = start.saturating_sub(1);
            if start > 0 {
                position += (&mut input).take(end - position).skip_until(b'\n')? as u64;
            } else if let Some(header) = self.header {
                let (line, len) = read_header(&mut input)?;
                if header == Header::Repeat && !line.is_empty() {
                    check_header(&line, repeated_header)?;
                }
                position += len;
            }
            copy_lines_before(end.saturating_sub(position), input, output)
        })
    }

    /// Returns the copies, which keep their names below the folder that all of the stage's files share.
    pub fn copy_files(&self, folder: &Path, is_over: impl Fn() -> bool) -> io::Result<Vec<PathBuf>> {
        let mut copies = Vec::new();
        self.for_each_opened(|piece, mut file| {
            let spelled = piece.file.path.to_string();
            let name = Path::new(&spelled).strip_prefix(&self.root).map_err(io::Error::other)?;
            // What a `..` in the glob left in the name must not lead out of the folder.
            let inside: PathBuf = name.iter().filter(|&part| part != ".." && part != "/").collect();
            let copy = folder.join(inside);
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

    fn for_each_opened(
        &self,
        mut each: impl FnMut(&Piece, Box<dyn Read>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut waiting = self.pieces.iter().peekable();
        let mut opened = VecDeque::<(&Piece, _)>::new();
        loop {
            while let Some(piece) = waiting.next_if(|next| {
                let ahead: u64 = opened.iter().map(|(piece, _)| piece.len()).sum();
                opened.is_empty() || (opened.len() < FILES_AHEAD && ahead + next.len() <= BYTES_AHEAD)
            }) {
                opened.push_back((piece, piece.open()));
            }
            let Some((piece, file)) = opened.pop_front() else { return Ok(()) };
            file.and_then(|file| each(piece, file)).map_err(at(&piece.file.path))?;
        }
    }
}

impl Piece {
    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn compression(&self) -> Option<Compression> {
        self.file.compression()
    }

    /// Starting a byte early tells whether a line begins right at the split's start.
    fn open(&self) -> io::Result<Box<dyn Read>> {
        self.log.open(
            self.stores.of(&self.path),
            &self.path,
            &self.file,
            self.index,
            self.range.start.saturating_sub(1)..self.range.end,
        )
    }

    fn lines(&self, file: Box<dyn Read>) -> io::Result<BufReader<Box<dyn Read>>> {
        Ok(match self.compression() {
            Some(compression) => BufReader::with_capacity(BUFFER_BYTES, decompressed(file, compression)?),
            None => BufReader::with_capacity(self.len().clamp(1 << 10, BUFFER_BYTES as u64) as usize, file),
        })
    }
}

fn common_folder(files: &[InputFile]) -> PathBuf {
    let Some(first) = files.first() else { return PathBuf::new() };
    let mut folder = PathBuf::from(first.path.parent().to_string());
    for file in files {
        let spelled = file.path.to_string();
        while !Path::new(&spelled).starts_with(&folder) {
            if !folder.pop() {
                return PathBuf::new();
            }
        }
    }
    folder
}

/// Returns the first line, with a line end and no byte order mark, and the length that it had in the file.
fn read_header(input: &mut impl BufRead) -> io::Result<(Vec<u8>, u64)> {
    let mut line = Vec::new();
    let len = input.take(limits::HEADER_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
    if len > limits::HEADER_BYTES {
        let limit = text::size(limits::HEADER_BYTES as u64);
        return Err(io::Error::other(format!(
            "the header is longer than {limit}; check that lines end in a newline"
        )));
    }
    if line.starts_with(BOM) {
        line.drain(..BOM.len());
    }
    if !line.is_empty() && !line.ends_with(b"\n") {
        line.push(b'\n');
    }
    Ok((line, len as u64))
}

/// Under another file's header, a column would silently take the wrong name.
fn check_header(own: &[u8], repeated: &[u8]) -> io::Result<()> {
    let [own, repeated] = [own, repeated].map(<[u8]>::trim_ascii_end);
    if own == repeated {
        return Ok(());
    }
    let [own, repeated] = [own, repeated].map(|line| text::head(&String::from_utf8_lossy(line), 200));
    Err(io::Error::other(format!(
        "its header is `{own}`, but the first file's is `{repeated}`; make them alike, or use `header: skip`"
    )))
}

/// Copies the lines that begin in the next `left` bytes.
fn copy_lines_before(mut left: u64, mut input: impl BufRead, output: &mut dyn Write) -> io::Result<()> {
    let mut is_in_line = false;
    while left > 0 || is_in_line {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return if is_in_line { output.write_all(b"\n") } else { Ok(()) };
        }
        let inside = left.saturating_sub(1).min(buffer.len() as u64) as usize;
        let len =
            memchr::memchr(b'\n', &buffer[inside..]).map_or(buffer.len(), |newline| inside + newline + 1);
        output.write_all(&buffer[..len])?;
        is_in_line = buffer[len - 1] != b'\n';
        input.consume(len);
        left = left.saturating_sub(len as u64);
    }
    Ok(())
}
