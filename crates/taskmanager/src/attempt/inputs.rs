//! Gathering an attempt's input from the stage's source and from its parents' outputs.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use launcher_model::{Exchange, Location, Outcome, RangeStep, Reading, RunningAttempt, Source};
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
    pub(super) async fn gather_inputs(&self, cancel: &CancellationToken) -> Result<(Feed, Bounds), Outcome> {
        let inputs = cancel.run_until_cancelled(self.fetch_inputs()).await.ok_or(Outcome::Aborted)??;
        if inputs.bounds.is_empty()
            && inputs.batch.is_none()
            && inputs.streams.is_empty()
            && inputs.archives.is_empty()
        {
            return Ok((inputs.stdin, Bounds::default()));
        }
        let folder = self.inputs_folder();
        let cancel = cancel.clone();
        joined(spawn_blocking(move || inputs.lay_out(&folder, &cancel)).await)
            .map_err(self.failed_on_input(READING))
    }

    fn empty_feed(&self) -> Feed {
        Feed {
            sorted: self.stage().sorted,
            folder: self.task_manager.host.work_folder.clone(),
            budget: self.buffer_bytes(),
            meter: self.meter.clone(),
            ..Feed::default()
        }
    }

    /// The input that a task reads from its stage's own source.
    fn source_inputs(&self) -> Inputs {
        let stage = self.stage();
        let task = self.running.task;
        let mut inputs = Inputs { stdin: self.empty_feed(), ..Inputs::default() };
        match &stage.source {
            Source::Items(items) if stage.command.is_none() => {
                inputs.stdin.lines = format!("{}\n", items[task as usize]).into()
            }
            Source::ParentLines { .. } => {
                for (_, item) in self.listed_items() {
                    inputs.stdin.lines.extend_from_slice(item);
                    inputs.stdin.lines.push(b'\n');
                }
                self.meter.count_input(&inputs.stdin.lines);
            }
            Source::Files(source) => {
                let mut own = TaskInput::new(
                    &self.task_manager.host.stores,
                    source,
                    self.splits(),
                    &self.task_manager.unpacked_folder(),
                    &self.reads,
                );
                if self.assignment.plan.treats_input_as_lines(self.running.stage) {
                    own.refuse_line_breaks();
                }
                match source.reading {
                    Reading::Lines { .. } | Reading::Raw | Reading::ProgramRecords => {
                        inputs.stdin.add_splits(own)
                    }
                    Reading::Whole { .. } => inputs.batch = Some(own),
                    Reading::Ranges => {}
                }
            }
            Source::Items(_) | Source::None => {}
        }
        inputs
    }

    async fn fetch_inputs(&self) -> Result<Inputs, Outcome> {
        let plan = &self.assignment.plan;
        let stage = self.stage();
        let RunningAttempt { stage: stage_id, task, .. } = self.running;
        let mut inputs = self.source_inputs();

        let streams = stage.inputs.len() + usize::from(stage.source.files().is_some());
        let comes_on_stdin = |exchange| match &plan.program {
            _ if stage.command.is_none() => true,
            Some(program) => !(program.broadcast_files && exchange == Exchange::Broadcast),
            None => streams == 1,
        };
        // `rebalance` deals records round-robin, and the count carries on from one parent to the next.
        let mut records_dealt = 0;
        for (index, (&input, locations)) in stage.inputs.iter().zip(&self.locations).enumerate() {
            if input.exchange == Exchange::Items {
                continue;
            }
            let parent = &plan.stages[input.parent];
            let all = 0..locations.outputs.len();
            let folder = self.folder();
            let mut blocks = Vec::new();
            for output in all.clone() {
                blocks.push(self.assignment.layouts[input.parent].block_for(stage_id, task, records_dealt));
                if input.exchange == Exchange::Rebalance {
                    records_dealt += locations.records[output];
                }
            }
            let fetch = Fetch {
                task_manager: &self.task_manager,
                own_address: &self.assignment.order.address,
                locations,
                blocks: &blocks,
                folder: &folder,
            };
            let fetched = Box::pin(fetch.run(all)).await?;
            if stage.is_relay
                && self.assignment.demands[input.parent].takes_files()
                && !locations.outputs.is_empty()
            {
                let own = if input.exchange == Exchange::Forward { 0 } else { task as usize };
                let blocks = vec![Layout::FILES; locations.outputs.len()];
                let files = Box::pin(Fetch { blocks: &blocks, ..fetch }.run(own..own + 1)).await?;
                inputs.archives.push((self.output_folder(), files.concat()));
            }
            let place = self.inputs_folder().join(&parent.name);
            if input.exchange == Exchange::Files {
                // The parent's folder exists even if the parent has no tasks.
                inputs.archives.push((place.clone(), Vec::new()));
                let of_task = |(task, segments): (usize, _)| (place.join(task.to_string()), segments);
                inputs.archives.extend(fetched.into_iter().enumerate().map(of_task));
                continue;
            }
            let segments = fetched.concat();
            let combine = plan.combine_to_finish(stage_id, input);
            if stage.range_step == Some(RangeStep::Deal) && index + 1 == stage.inputs.len() {
                inputs.bounds = segments;
            } else if comes_on_stdin(input.exchange) {
                inputs.stdin.parents.push((segments, combine));
            } else {
                inputs
                    .streams
                    .push((place, Feed { parents: vec![(segments, combine)], ..self.empty_feed() }));
            }
        }
        Ok(inputs)
    }
}

impl Inputs {
    /// Writes the inputs that are files into `folder`, and returns the rest. It blocks.
    fn lay_out(mut self, folder: &Path, cancel: &CancellationToken) -> io::Result<(Feed, Bounds)> {
        fs::create_dir_all(folder)?;
        for (file, feed) in self.streams {
            File::create(&file)
                .and_then(|output| feed.write_to(output, cancel))
                .map_err(at(file.display()))?;
        }
        for (place, segments) in self.archives {
            if cancel.is_cancelled() {
                break;
            }
            archive::unpack(read_segments(segments), &place)?;
            let bytes: u64 = OnDisk.files_in(&Location::Disk(place))?.iter().map(|(_, len)| len).sum();
            self.stdin.meter.lock().usage.bytes_in += bytes;
        }
        if let Some(batch) = self.batch {
            for copy in batch.copy_files(folder, || cancel.is_cancelled())? {
                self.stdin.meter.lock().usage.bytes_in += copy.metadata()?.len();
                self.stdin.lines.extend([copy.as_os_str().as_bytes(), b"\n"].concat());
            }
        }
        if cancel.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok((self.stdin, Bounds::read(read_segments(self.bounds))?))
    }
}
