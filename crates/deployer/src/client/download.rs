//! Storing the results that a client collects from the JobManager.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Seek, Write};

use launcher_model::{AttemptId, DraftPlan, StageId};
use launcher_rpc::proto::ResultChunk;
use launcher_storage::{Part, Staging, Winner, archive};

/// One ticket's results on their way into this machine's staging folders. It outlasts a broken connection.
pub struct Download<'a> {
    plan: &'a DraftPlan,
    stagings: BTreeMap<StageId, Staging>,
    /// This keeps the files apart from those of another ticket, and of another client of the same job.
    serial: u32,
    /// How many chunks are stored.
    pub received: u64,
    printed: Option<File>,
    skipped_list: Vec<u8>,
    /// How many tasks of each stage have arrived.
    tasks: BTreeMap<StageId, u32>,
    arriving: Option<Arriving>,
    /// The digest of what is stored of each task.
    staged: BTreeMap<(StageId, AttemptId), u64>,
}

#[derive(Clone, Copy, PartialEq)]
struct Origin {
    stage: StageId,
    attempt: AttemptId,
    is_archive: bool,
}

/// The file that chunks are being added to. A chunk of another origin completes it.
struct Arriving {
    origin: Origin,
    destination: Destination,
}

enum Destination {
    Part(Part),
    /// An archive is unpacked once it is whole.
    Spool(File),
}

impl<'a> Download<'a> {
    pub fn new(plan: &'a DraftPlan, stagings: BTreeMap<StageId, Staging>) -> Self {
        Self {
            plan,
            stagings,
            serial: fastrand::u32(..),
            received: 0,
            printed: None,
            skipped_list: Vec::new(),
            tasks: BTreeMap::new(),
            arriving: None,
            staged: BTreeMap::new(),
        }
    }

    pub fn begin(&self) -> io::Result<()> {
        self.stagings.values().try_for_each(Staging::create)
    }

    pub fn store(&mut self, chunk: &ResultChunk) -> io::Result<()> {
        let stage = chunk.stage as StageId;
        let attempt = AttemptId::new(self.serial, chunk.task);
        let origin = Origin { stage, attempt, is_archive: chunk.files };
        if chunk.skipped {
            self.skipped_list.extend_from_slice(&chunk.data);
        } else if !self.stagings.contains_key(&stage) {
            self.printed()?.write_all(&chunk.data)?;
        } else if !(chunk.files && chunk.data.is_empty()) {
            let tasks = self.tasks.entry(stage).or_default();
            *tasks = (chunk.task + 1).max(*tasks);
            match self.destination(origin)? {
                Destination::Part(part) => part.write_all(&chunk.data)?,
                Destination::Spool(spool) => spool.write_all(&chunk.data)?,
            }
        }
        self.received += 1;
        Ok(())
    }

    /// Readies the folders for their commit, and returns what the job printed.
    pub fn prepare(&mut self, ticket: &str) -> io::Result<File> {
        self.finish_arriving()?;
        let inputs: Vec<_> = self.plan.input_files().map(|file| file.path.clone()).collect();
        for (&stage, staging) in &self.stagings {
            let winner = |task| {
                let attempt = AttemptId::new(self.serial, task);
                Winner { attempt, staged: self.staged.get(&(stage, attempt)).copied().unwrap_or_default() }
            };
            let winners: Vec<_> = (0..self.tasks.get(&stage).copied().unwrap_or(0)).map(winner).collect();
            let options = self.plan.stages[stage].sink.write_options();
            staging.prepare(ticket, &winners, options, &inputs, &self.skipped_list)?;
        }
        self.printed()?.rewind()?;
        self.printed()?.try_clone()
    }

    fn printed(&mut self) -> io::Result<&mut File> {
        let file = match self.printed.take() {
            Some(file) => file,
            None => tempfile::tempfile()?,
        };
        Ok(self.printed.insert(file))
    }

    fn destination(&mut self, origin: Origin) -> io::Result<&mut Destination> {
        if self.arriving.as_ref().is_some_and(|arriving| arriving.origin != origin) {
            self.finish_arriving()?;
        }
        let arriving = match self.arriving.take() {
            Some(arriving) => arriving,
            None => Arriving { origin, destination: self.open(origin)? },
        };
        Ok(&mut self.arriving.insert(arriving).destination)
    }

    fn open(&self, origin: Origin) -> io::Result<Destination> {
        let staging = &self.stagings[&origin.stage];
        if origin.is_archive {
            return Ok(Destination::Spool(tempfile::tempfile_in(staging.folder().path())?));
        }
        let options = self.plan.stages[origin.stage].sink.write_options();
        Ok(Destination::Part(staging.part(origin.attempt, options)))
    }

    fn finish_arriving(&mut self) -> io::Result<()> {
        let Some(Arriving { origin, destination }) = self.arriving.take() else { return Ok(()) };
        let Origin { stage, attempt, .. } = origin;
        let staged = self.staged.entry((stage, attempt)).or_default();
        match destination {
            Destination::Part(part) => *staged = staged.wrapping_add(part.finish()?),
            Destination::Spool(mut spool) => {
                let options = self.plan.stages[stage].sink.write_options();
                spool.rewind()?;
                archive::for_each_file(BufReader::new(spool), |name, mode, content| {
                    *staged = staged
                        .wrapping_add(self.stagings[&stage].add_file(attempt, name, mode, options, content)?);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}
