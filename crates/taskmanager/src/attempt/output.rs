use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use launcher_model::{Side, Sink};
use launcher_shuffle::{Writer, Written};
use launcher_storage::{NewFile, Staging, store_of};

use super::Attempt;

/// Where a task's records go: to the shuffle, and to its part of an output folder.
pub struct Output {
    shuffle: Writer,
    part: Option<Box<dyn NewFile>>,
}

impl Output {
    pub fn create(attempt: &Attempt) -> io::Result<Self> {
        let (running, job) = (attempt.running, &attempt.job);
        let file = attempt.node.output_file(running.attempt);
        let shuffle = Writer::new(
            job.layouts[running.stage].clone(),
            running.task,
            &file,
            job.buffer_bytes(running.stage),
        );
        let create = |part: PathBuf| {
            store_of(&part)
                .create(&part)
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", part.display())))
        };
        Ok(Self { shuffle, part: part_path(attempt).map(create).transpose()? })
    }

    pub fn finish(self) -> io::Result<Written> {
        self.part.map_or(Ok(()), NewFile::finish)?;
        self.shuffle.finish()
    }

    pub fn remove(attempt: &Attempt) {
        _ = fs::remove_file(attempt.node.output_file(attempt.running.attempt));
        _ = part_path(attempt).map(|part| store_of(&part).remove_file(&part));
    }
}

fn part_path(attempt: &Attempt) -> Option<PathBuf> {
    let Sink::Folder { path, side: Side::Cluster } = &attempt.stage().sink else { return None };
    Some(Staging::new(path, &attempt.job.order.run).part(attempt.running.attempt))
}

impl Write for Output {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.part.iter_mut().try_for_each(|part| part.write_all(chunk))?;
        self.shuffle.push(chunk)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
