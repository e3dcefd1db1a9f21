use std::io::{self, BufReader, ErrorKind, Write};
use std::path::PathBuf;

use launcher_model::{InputFile, Split};
use launcher_shuffle::{Segment, SegmentReader, Sorter};
use tokio_util::sync::CancellationToken;

/// One stream of records for a task: its stdin, or a file under `$LAUNCHER_INPUTS`.
#[derive(Default)]
pub struct Feed {
    pub item: Option<String>,
    /// Each with the place where its file is on this machine.
    pub splits: Vec<(PathBuf, InputFile, Split)>,
    pub segments: Vec<Segment>,
    /// A folder to spill to and a memory budget, if the records are to be sorted.
    pub sort: Option<(PathBuf, usize)>,
}

impl Feed {
    pub fn is_empty(&self) -> bool {
        self.item.is_none() && self.splits.is_empty() && self.segments.is_empty()
    }

    /// Blocks, until it is done or `over` is cancelled.
    pub fn write_to(mut self, output: impl Write, over: &CancellationToken) -> io::Result<()> {
        let mut output = Until { output, over };
        let Some((folder, budget)) = self.sort.take() else { return self.copy_to(&mut output) };
        let mut sorter = Until { output: Sorter::new(&folder, budget), over };
        self.copy_to(&mut sorter)?;
        sorter.output.finish(output)
    }

    fn copy_to(self, output: &mut dyn Write) -> io::Result<()> {
        if let Some(item) = self.item {
            writeln!(output, "{item}")?;
        }
        for (path, file, split) in self.splits {
            launcher_storage::copy_split(&path, file.len, split, output)
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", file.path)))?;
        }
        io::copy(&mut BufReader::with_capacity(1 << 16, SegmentReader::new(self.segments)), output).map(drop)
    }
}

/// A writer that acts like a closed pipe once the attempt is over.
struct Until<'a, W> {
    output: W,
    over: &'a CancellationToken,
}

impl<W: Write> Write for Until<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.over.is_cancelled() { Err(ErrorKind::BrokenPipe.into()) } else { self.output.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
