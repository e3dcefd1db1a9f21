//! The actions, which run a job or add an output to the next one.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use super::shuffles::write_values;
use super::{Dataset, Records};
use crate::Error;
use crate::codec::{self, Data};
use crate::graph::{Exchange, FusedStage, Origin, Step};

impl<T: 'static> Dataset<T> {
    /// Runs a job, and brings all records to the client's memory, in the order of their partitions.
    #[track_caller]
    pub fn collect(&self) -> Result<Vec<T>, Error>
    where
        T: Data,
    {
        self.gather(self.close(Step::here("collect"), write_values))
    }

    /// Runs a job, and counts the records.
    #[track_caller]
    pub fn count(&self) -> Result<u64, Error> {
        let stages = self.close(Step::here("count"), |records, output| {
            write_values(Box::new(std::iter::once(records.count() as u64)), output)
        });
        Ok(self.gather::<u64>(stages)?.iter().sum())
    }

    /// Runs a job that prints a line for each record. A detached one keeps them for `launcher logs`.
    #[track_caller]
    pub fn print(&self) -> Result<(), Error>
    where
        T: Display,
    {
        self.context.run_job(self.close(Step::here("print"), write_text), false).map(drop)
    }

    /// Has the next job write a line for each record to a folder or URL, which gets a file for each partition.
    ///
    /// [`Context::execute`](crate::Context::execute) starts that job, and so does any other action.
    #[track_caller]
    pub fn write(&self, folder: impl AsRef<Path>)
    where
        T: Display,
    {
        let step = Step::here("write");
        let folder = self.context.checked_path(folder.as_ref());
        let stages = if self.branches.len() == 1 {
            self.with_description(|stage| stage.write = Some(folder.clone())).close(step, write_text)
        } else {
            // Only one stage can write to a folder, so the branches of a union are first shuffled into one.
            let parents = self.close(step, |records, output| {
                write_values(Box::new(records.map(|record| record.to_string())), output)
            });
            let origin = Origin::Stages(parents, Exchange::Rebalance);
            let lines = Dataset::new(&self.context, origin, step, codec::values::<String>);
            lines.with_description(|stage| stage.write = Some(folder.clone())).close(step, write_text)
        };
        for stage in stages {
            self.context.add_write(stage);
        }
    }

    fn gather<U: Data>(&self, stages: Vec<Rc<FusedStage>>) -> Result<Vec<U>, Error> {
        let lines = self.context.run_job(stages, true)?.collected;
        let lines = lines.split_inclusive(|&byte| byte == b'\n').map(|line| &line[..line.len() - 1]);
        lines.map(|line| codec::decode(line).map_err(Error::new)).collect()
    }
}

fn write_text<T: Display>(mut records: Records<T>, output: &mut dyn Write) -> io::Result<()> {
    records.try_for_each(|record| writeln!(output, "{record}"))
}
