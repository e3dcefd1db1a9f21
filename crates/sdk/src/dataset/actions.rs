//! The actions, which run a job or add an output to the next one.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use super::shuffles::write_values;
use super::{Dataset, Records};
use crate::codec::{self, Data};
use crate::graph::{Content, Destination, Exchange, FusedStage, Origin, Step};
use crate::task::fail;
use crate::{Error, current_task};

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
        let write =
            Destination { folder: self.context.checked_path(folder.as_ref()), content: Content::Lines };
        let stages = if self.branches.len() == 1 {
            self.with_description(|stage| stage.write = Some(write.clone())).close(step, write_text)
        } else {
            // Only one stage can write to a folder, so the branches of a union are first shuffled into one.
            let parents = self.close(step, |records, output| {
                write_values(Box::new(records.map(|record| record.to_string())), output)
            });
            let origin = Origin::Stages(parents, Exchange::Rebalance);
            let lines = Dataset::new(&self.context, origin, step, codec::values::<String>);
            lines.with_description(|stage| stage.write = Some(write.clone())).close(step, write_text)
        };
        for stage in stages {
            self.context.add_write(stage);
        }
    }

    /// Like [`write`](Self::write), but the folder gets only the files that `f` makes, such as Parquet files.
    ///
    /// `f` is called once for each task, with its records and an empty folder. Tasks must choose different names, as
    /// by their [index](crate::current_task).
    #[track_caller]
    pub fn write_files(
        &self,
        folder: impl AsRef<Path>,
        f: impl Fn(Records<T>, &Path) -> crate::Result + Clone + 'static,
    ) where
        T: Data,
    {
        self.write_with(folder.as_ref(), Content::Files, self.context.step("write_files", &f), f);
    }

    /// Like [`write_files`](Self::write_files), but `f` puts its files in folders such as `day=2026-01-31`. Only those
    /// are replaced, and the table's other partitions stay.
    #[track_caller]
    pub fn write_partitions(
        &self,
        table: impl AsRef<Path>,
        f: impl Fn(Records<T>, &Path) -> crate::Result + Clone + 'static,
    ) where
        T: Data,
    {
        self.write_with(table.as_ref(), Content::Partitions, self.context.step("write_partitions", &f), f);
    }

    fn write_with(
        &self,
        folder: &Path,
        content: Content,
        step: Step,
        f: impl Fn(Records<T>, &Path) -> crate::Result + 'static,
    ) where
        T: Data,
    {
        let write = Destination { folder: self.context.checked_path(folder), content };
        let write_files = move |records, _: &mut dyn Write| {
            let folder = current_task()
                .and_then(|task| task.output_folder)
                .expect("a stage that writes files has a folder");
            f(records, &folder).unwrap_or_else(|error| fail(format!("{step}: {error:#}")));
            Ok(())
        };
        for stage in self
            .in_one_stage(step)
            .by_partition()
            .with_description(|stage| stage.write = Some(write.clone()))
            .close(step, write_files)
        {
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
