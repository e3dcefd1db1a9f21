//! Reads and writes `history.dir`, whose format 1 is shown below. Every call may block.
//!
//! ```text
//! records/ID.json                          the record of the id's latest run
//! runs/ID/RUN/record.json                  once the run has ended
//! runs/ID/RUN/trace-EPOCH-N.jsonl.zst      its trace, in segments from each JobManager
//! runs/ID/RUN/tasks-EPOCH-N.jsonl.zst      its task log
//! runs/ID/RUN/printed-DIGEST.zst           what it printed, if the record does not hold all of that
//! ```

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use launcher_model::{JobId, Location, PrintedCopy, Problem, Record};
use launcher_storage::{Stores, unless_missing};

const SEGMENT_SUFFIX: &str = ".jsonl.zst";

#[derive(Clone)]
pub struct Archive {
    stores: Stores,
    pub folder: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Trace,
    Tasks,
}

impl Stream {
    fn prefix(self) -> &'static str {
        match self {
            Self::Trace => "trace-",
            Self::Tasks => "tasks-",
        }
    }
}

impl Archive {
    pub fn new(stores: &Stores, folder: &Location) -> Self {
        Self { stores: stores.clone(), folder: folder.clone() }
    }

    fn latest(&self, id: &JobId) -> Location {
        self.folder.join(&format!("records/{id}.json"))
    }

    fn run(&self, record: &Record) -> Location {
        self.folder.join(&format!("runs/{}/{}", record.status.id, record.run))
    }

    pub fn store_record(&self, record: &Record) -> Result<(), Problem> {
        let json = record.to_json();
        if record.has_ended() {
            self.replace(&self.run(record).join("record.json"), json.as_bytes())?;
        }
        self.replace(&self.latest(&record.status.id), json.as_bytes())
    }

    /// A segment may be stored again with more lines.
    pub fn store_segment(
        &self,
        record: &Record,
        stream: Stream,
        number: u32,
        lines: &str,
    ) -> Result<(), Problem> {
        let packed = zstd::encode_all(lines.as_bytes(), zstd::DEFAULT_COMPRESSION_LEVEL);
        self.replace(&self.segment(record, stream, number), &packed.map_err(self.cannot("write"))?)
    }

    pub fn remove_segment(&self, record: &Record, stream: Stream, number: u32) -> Result<(), Problem> {
        let segment = self.segment(record, stream, number);
        self.stores.of(&segment).remove_file(&segment).map_err(self.cannot("write"))
    }

    fn segment(&self, record: &Record, stream: Stream, number: u32) -> Location {
        self.run(record).join(&format!("{}{:04}-{number:06}{SEGMENT_SUFFIX}", stream.prefix(), record.epoch))
    }

    /// The file is written in place, since no reader looks for it before the record names it.
    pub fn store_printed(&self, record: &Record, copy: &PrintedCopy, source: &Path) -> Result<(), Problem> {
        let file = self.run(record).join(&copy.file_name());
        let mode = if record.printed.holds_secret { 0o600 } else { 0o666 };
        self.upload(source, &file, mode).map_err(self.cannot("write"))
    }

    fn upload(&self, source: &Path, target: &Location, mode: u32) -> io::Result<()> {
        let store = self.stores.of(target);
        store.make_folders(&target.parent())?;
        let mut file = store.create_with_mode(target, mode)?;
        io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(source)?), &mut file)?;
        file.finish()
    }

    /// Downloads the printed result into `target`, and rewinds that for reading.
    pub fn fetch_printed(
        &self,
        record: &Record,
        copy: &PrintedCopy,
        target: &mut File,
    ) -> Result<(), Problem> {
        let file = self.run(record).join(&copy.file_name());
        let (mut content, _) = self.stores.of(&file).open(&file, 0).map_err(self.cannot("read"))?;
        io::copy(&mut content, target).map_err(self.cannot("read"))?;
        target.rewind().map_err(self.cannot("read"))
    }

    fn replace(&self, file: &Location, content: &[u8]) -> Result<(), Problem> {
        let store = self.stores.of(file);
        store.make_folders(&file.parent()).map_err(self.cannot("write"))?;
        store.replace(file, content).map_err(self.cannot("write"))
    }

    pub fn record(&self, id: &JobId) -> Result<Option<Record>, Problem> {
        let file = self.latest(id);
        let json = unless_missing(self.stores.of(&file).read(&file)).map_err(self.cannot("read"))?;
        let placed =
            |problem: Problem| Problem { message: format!("{}: {}", file, problem.message), ..problem };
        json.map(|json| Record::from_json(&json).map_err(placed)).transpose()
    }

    /// Returns the id of each job, with the size of its record.
    pub fn ids(&self) -> Result<Vec<(JobId, u64)>, Problem> {
        let id = |(name, len): (String, u64)| Some((name.strip_suffix(".json")?.parse().ok()?, len));
        Ok(self.files_in(&self.folder.join("records"))?.into_iter().filter_map(id).collect())
    }

    /// Returns the stream's segments in order, or `None` if the archive has nothing of the run.
    pub fn segments(&self, record: &Record, stream: Stream) -> Result<Option<Vec<Location>>, Problem> {
        let folder = self.run(record);
        let all = self.files_in(&folder)?;
        if all.is_empty() {
            return Ok(None);
        }
        let wanted = all
            .iter()
            .map(|(name, _)| name)
            .filter(|name| name.starts_with(stream.prefix()) && name.ends_with(SEGMENT_SUFFIX));
        let mut files: Vec<_> = wanted.map(|name| folder.join(name)).collect();
        files.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(Some(files))
    }

    pub fn lines_of(&self, segment: &Location) -> Result<String, Problem> {
        self.read_compressed(segment).map_err(launcher_storage::at(segment)).map_err(self.cannot("read"))
    }

    fn read_compressed(&self, file: &Location) -> io::Result<String> {
        let (compressed, _) = self.stores.of(file).open(file, 0)?;
        io::read_to_string(zstd::Decoder::new(compressed)?)
    }

    fn files_in(&self, folder: &Location) -> Result<Vec<(String, u64)>, Problem> {
        Ok(unless_missing(self.stores.of(folder).files_in(folder))
            .map_err(self.cannot("read"))?
            .unwrap_or_default())
    }

    fn cannot(&self, verb: &str) -> impl Fn(io::Error) -> Problem {
        move |error| {
            Problem::new(format!("cannot {verb} the history in {}: {error}", self.folder))
                .hint("check `history.dir`, and the access to it")
        }
    }
}
