//! Gathering an attempt's input from the stage's source and from its parents' outputs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use launcher_model::{Exchange, InputGuard, Outcome, RangeStep, Reading, RunningAttempt, Source};
use launcher_rpc::proto;
use launcher_shuffle::{Bounds, Layout, Segment, read_segments};
use launcher_storage::{TaskInput, archive, at};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{Attempt, READING, joined};
use crate::feed::{Feed, ParentRecords};
use crate::fetch::{Fetch, Fetched, Spool, Wanted, segments_of};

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
            cores: self.task_manager.cores.clone(),
            meter: self.meter.clone(),
            ..Feed::default()
        }
    }

    /// The input that a task reads from its stage's own source.
    fn source_inputs(&self) -> Inputs {
        let stage = self.stage();
        let task = self.running.task;
        let stdin = Feed { is_guarded: stage.input_guard == Some(InputGuard::Stdin), ..self.empty_feed() };
        let mut inputs = Inputs { stdin, ..Inputs::default() };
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
        let spool = self.spool();
        for (index, (&input, locations)) in stage.inputs.iter().zip(&self.locations).enumerate() {
            if input.exchange == Exchange::Items {
                continue;
            }
            let parent = &plan.stages[input.parent];
            let mut wanted = Vec::new();
            for output in 0..locations.outputs.len() {
                let layout = &self.assignment.layouts[input.parent];
                wanted.push(Wanted {
                    output,
                    blocks: layout.blocks_for(stage_id, task, self.terms.tasks, records_dealt),
                });
                if input.exchange == Exchange::Rebalance {
                    records_dealt += locations.records[output];
                }
            }
            let fetch = self.fetch(locations, &spool);
            let fetched = Box::pin(fetch.run(wanted)).await?;

            if stage.is_relay && self.assignment.demands[input.parent].takes_files() {
                let files = Box::pin(fetch.run(self.files_to_relay(input.exchange, locations))).await?;
                inputs
                    .archives
                    .extend(by_output(files).into_values().map(|archive| (self.output_folder(), archive)));
            }
            let place = self.inputs_folder().join(&parent.name);
            if input.exchange == Exchange::Files {
                // The parent's folder exists even if none of its tasks has left a file.
                inputs.archives.push((place.clone(), Vec::new()));
                let of_task = |(task, segments): (usize, _)| (place.join(task.to_string()), segments);
                inputs.archives.extend(by_output(fetched).into_iter().map(of_task));
                continue;
            }
            if stage.range_step == Some(RangeStep::Deal) && index + 1 == stage.inputs.len() {
                inputs.bounds = segments_of(fetched);
                continue;
            }
            let records = ParentRecords {
                fetched,
                combine: plan.combine_to_finish(stage_id, input),
                has_ordered_buckets: input.exchange == Exchange::Range,
            };
            if comes_on_stdin(input.exchange) {
                inputs.stdin.parents.push(records);
            } else {
                inputs.streams.push((place, Feed { parents: vec![records], ..self.empty_feed() }));
            }
        }
        Ok(inputs)
    }

    pub(super) fn spool(&self) -> Spool {
        Spool::new(self.folder(), self.buffer_bytes() / 4)
    }

    pub(super) fn fetch<'a>(&'a self, locations: &'a proto::Locations, spool: &'a Spool) -> Fetch<'a> {
        Fetch { task_manager: &self.task_manager, own_address: self.own_address(), locations, spool }
    }

    /// A relay's tasks take turns at passing on the files of its parent's tasks.
    fn files_to_relay(&self, exchange: Exchange, locations: &proto::Locations) -> Vec<Wanted> {
        // The locations of a `forward` parent hold just the task's own output.
        let first = if exchange == Exchange::Forward { 0 } else { self.running.task as usize };
        let outputs = (first..locations.outputs.len()).step_by(self.terms.tasks as usize);
        outputs.map(|output| Wanted { output, blocks: Layout::FILES..Layout::FILES + 1 }).collect()
    }
}

fn by_output(fetched: Vec<Fetched>) -> BTreeMap<usize, Vec<Segment>> {
    let mut segments: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Fetched { output, segment, .. } in fetched {
        segments.entry(output).or_default().push(segment);
    }
    segments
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
            let bytes = archive::unpack_beside(read_segments(segments), &place)?;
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
