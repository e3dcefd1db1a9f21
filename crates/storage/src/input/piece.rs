//! One split of one file, with all that is needed to read it.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::Range;

use launcher_formats::{Codec, Rules, StoredFile, Syntax};
use launcher_model::{InputFile, Location};

use crate::compression::decompressed;
use crate::{ReadLog, Stores};

#[derive(Clone)]
pub struct Piece {
    pub stores: Stores,
    /// Where the file is, seen from this machine.
    pub path: Location,
    pub file: InputFile,
    /// The file's place in its stage.
    pub index: usize,
    pub range: Range<u64>,
    pub log: ReadLog,
}

/// A reader that was opened before it was asked for.
pub struct Ahead {
    start: u64,
    input: Box<dyn Read>,
}

/// A piece whose records are being read.
pub struct OpenPiece<'a> {
    piece: &'a Piece,
    ahead: Cell<Option<Ahead>>,
}

impl Piece {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn open_at(&self, wanted: Range<u64>) -> io::Result<Box<dyn Read>> {
        self.log.open(self.stores.of(&self.path), &self.path, &self.file, self.index, wanted)
    }

    /// Asks for a split's lines while its file's head is still on its way, which saves a round trip to the store.
    pub fn open_ahead(&self, rules: Rules) -> io::Result<Option<Ahead>> {
        if self.range.start == 0 || rules.syntax_of(self.file.path.name()) == Syntax::Csv {
            return Ok(None);
        }
        let start = self.range.start - 1;
        Ok(Some(Ahead { start, input: self.open_at(start..self.range.end)? }))
    }
}

impl<'a> OpenPiece<'a> {
    pub fn new(piece: &'a Piece, ahead: Option<Ahead>) -> Self {
        Self { piece, ahead: Cell::new(ahead) }
    }
}

impl StoredFile for OpenPiece<'_> {
    fn name(&self) -> &str {
        self.piece.file.path.name()
    }

    fn size(&self) -> u64 {
        self.piece.file.len
    }

    fn open(&self, wanted: Range<u64>) -> io::Result<Box<dyn Read>> {
        match self.ahead.take() {
            Some(Ahead { start, input }) if start == wanted.start => Ok(input),
            _ => self.piece.open_at(wanted),
        }
    }

    fn decompress(&self, input: Box<dyn Read>, codec: Codec) -> io::Result<Box<dyn Read>> {
        decompressed(input, codec)
    }
}
