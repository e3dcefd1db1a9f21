use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use launcher_model::{Exchange, Location, Outcome, RangeStep, Reading, Source};
use launcher_shuffle::{Bounds, Layout, Segment, read_segments};
use launcher_storage::{OnDisk, Store, TaskInput, archive, at};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{Attempt, READING, joined};
use crate::feed::Feed;
use crate::fetch::Fetch;

/// What has been fetched for a task, and where it must be before the task starts.
#[derive(Default)]
struct Inputs {
    stdin: Feed,
    bounds: Vec<Segment>,
    batch: Option<TaskInput>,
    streams: Vec<(PathBuf, Feed)>,
    archives: Vec<(PathBuf, Vec<Segment>)>,
}

impl Attempt {
    /// Fills `$LAUNCHER_INPUTS`. Returns the task's stdin, and the bounds by which a range step deals it out.
    pub(super) async fn gather_inputs(&self, over: &CancellationToken) -> Result<(Feed, Bounds), Outcome> {
        let inputs = over.run_until_cancelled(self.fetch_inputs()).await.ok_or(Outcome::Aborted)??;
        if inputs.bounds.is_empty()
            && inputs.batch.is_none()
            && inputs.streams.is_empty()
            && inputs.archives.is_empty()
        {
            return Ok((inputs.stdin, Bounds::default()));
        }
        let (folder, over) = (self.inputs_folder(), over.clone());
        joined(spawn_blocking(move || inputs.lay_out(&folder, &over)).await).map_err(self.failed(READING))
    }

    fn feed(&self) -> Feed {
        let (sorted, budget) = (self.stage().sorted, self.job.buffer_bytes(self.running.stage));
        Feed {
            sorted,
            folder: self.node.host.work_folder.clone(),
            budget,
            meter: self.meter.clone(),
            ..Feed::default()
        }
    }

    async fn fetch_inputs(&self) -> Result<Inputs, Outcome> {
        let (plan, id, stage, task) = (&self.job.plan, self.running.stage, self.stage(), self.running.task);
        let mut inputs = Inputs { stdin: self.feed(), ..Inputs::default() };
        match &stage.source {
            Source::Items(items) if stage.command.is_none() => {
                inputs.stdin.lines = format!("{}\n", items[task as usize]).into()
            }
            Source::Files(source) => {
                let own = TaskInput::new(
                    &self.node.host.stores,
                    source,
                    task,
                    &self.node.unpacked_folder(),
                    &self.reads,
                );
                match source.reading {
                    Reading::Lines { .. } => inputs.stdin.add_splits(own),
                    Reading::Whole { .. } => inputs.batch = Some(own),
                }
            }
            Source::Items(_) | Source::None => {}
        }

        let streams = stage.inputs.len() + usize::from(stage.source.files().is_some());
        // `rebalance` deals in turn across all parents.
        let mut records_dealt = 0;
        for (index, (&input, locations)) in stage.inputs.iter().zip(&self.locations).enumerate() {
            let (parent, all) = (&plan.stages[input.parent], 0..locations.outputs.len());
            let folder = self.folder();
            let mut blocks = Vec::new();
            for output in all.clone() {
                blocks.push(self.job.layouts[input.parent].block_for(id, task, records_dealt));
                if input.exchange == Exchange::Rebalance {
                    records_dealt += locations.records[output];
                }
            }
            let fetch = Fetch {
                node: &self.node,
                own_address: &self.job.order.address,
                locations,
                blocks: &blocks,
                folder: &folder,
            };
            let fetched = Box::pin(fetch.run(all)).await?;
            if stage.is_relay && self.job.demands[input.parent].takes_files() {
                let own = if input.exchange == Exchange::Forward { 0 } else { task as usize };
                let blocks = vec![Layout::FILES; locations.outputs.len()];
                let files = Box::pin(Fetch { blocks: &blocks, ..fetch }.run(own..own + 1)).await?;
                inputs.archives.push((self.output_folder(), files.concat()));
            }
            let place = self.inputs_folder().join(&parent.name);
            if input.exchange == Exchange::Files {
                let of_task = |(task, segments): (usize, _)| (place.join(task.to_string()), segments);
                inputs.archives.extend(fetched.into_iter().enumerate().map(of_task));
                continue;
            }
            let records = (fetched.concat(), plan.combine_to_finish(id, input));
            if stage.range_step == Some(RangeStep::Deal) && index + 1 == stage.inputs.len() {
                inputs.bounds = records.0;
            } else if streams == 1 || stage.command.is_none() || plan.program.is_some() {
                inputs.stdin.parents.push(records);
            } else {
                inputs.streams.push((place, Feed { parents: vec![records], ..self.feed() }));
            }
        }
        Ok(inputs)
    }
}

impl Inputs {
    fn lay_out(mut self, folder: &Path, over: &CancellationToken) -> io::Result<(Feed, Bounds)> {
        fs::create_dir_all(folder)?;
        for (file, feed) in self.streams {
            File::create(&file).and_then(|output| feed.write_to(output, over)).map_err(at(file.display()))?;
        }
        for (place, segments) in self.archives.into_iter().take_while(|_| !over.is_cancelled()) {
            archive::unpack(read_segments(segments), &place)?;
            let bytes: u64 = OnDisk.files_in(&Location::Disk(place))?.iter().map(|(_, len)| len).sum();
            self.stdin.meter.lock().usage.bytes_in += bytes;
        }
        if let Some(batch) = self.batch {
            for copy in batch.copy_files(folder, || over.is_cancelled())? {
                self.stdin.meter.lock().usage.bytes_in += copy.metadata()?.len();
                self.stdin.lines.extend([copy.as_os_str().as_bytes(), b"\n"].concat());
            }
        }
        if over.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok((self.stdin, Bounds::read(read_segments(self.bounds))?))
    }
}
