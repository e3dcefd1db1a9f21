//! The engine for a program with no launcher. It runs one task after another, with all data in memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::io::{self, Cursor};
use std::path::PathBuf;
use std::rc::Rc;

use rustc_hash::FxBuildHasher;
use tempfile::TempDir;

use super::output::OutputFolder;
use super::{Engine, Outcome, WriteRecords, input};
use crate::codec::split_key;
use crate::graph::{Content, Exchange, JobGraph, Origin, Tolerance, Unit, Vertex};
use crate::{Counter, Error, Skipped, Task, task};

const TASK_MEMORY: u64 = 128 << 20;

/// The lines of each task of a stage.
type Partitions = Vec<Vec<u8>>;

/// What one task reads, with its file's name if that is one.
struct TaskInput {
    bytes: Vec<u8>,
    file: Option<String>,
}

/// What a stage's tasks have made.
#[derive(Default)]
struct StageOutput {
    lines: Partitions,
    /// If the stage writes files, these folders have them.
    folders: Vec<TempDir>,
    skipped: Vec<Skipped>,
}

#[derive(Default)]
pub struct InProcess {
    records: RefCell<HashMap<u32, Vec<u8>>>,
}

impl Engine for InProcess {
    fn store_records(&self, id: u32, write: WriteRecords<'_>) -> io::Result<()> {
        let mut lines = Vec::new();
        write(&mut lines)?;
        self.records.borrow_mut().insert(id, lines);
        Ok(())
    }

    fn execute(&self, job: &JobGraph) -> Result<Outcome, Error> {
        let may_overwrite = option(job, "output.overwrite")?.unwrap_or(false);
        let folders = OutputFolder::check_all(job, may_overwrite).map_err(Error::new)?;
        Counter::reset_added(&job.settings.counters);
        let mut outputs = Vec::new();
        let mut left_files = Vec::new();
        let mut skipped = Vec::new();
        for vertex in &job.vertices {
            let inputs = self.inputs(job, vertex, &outputs)?;
            let output = run_tasks(job, vertex, inputs)?;
            outputs.push(output.lines);
            left_files.push(output.folders);
            skipped.extend(output.skipped);
        }
        let mut printed = Vec::new();
        for (position, parts) in outputs.iter().enumerate() {
            if let Some(folder) = folders.get(&position) {
                let written = match job.vertices[position].stage.description.content() {
                    Content::Lines => folder.write_parts(parts),
                    content => folder.write_files(job, &left_files[position], content),
                };
                written.map_err(Error::new)?;
            } else if !job.vertices.iter().any(|other| other.parents.contains(&position)) {
                // A stage that writes no folder and feeds no other stage prints its output.
                printed.extend(parts.iter().flatten());
            }
        }
        if !job.collects {
            print!("{}", String::from_utf8_lossy(&printed));
            printed.clear();
        }
        let counters = Some(Counter::take_added(&job.settings.counters));
        Ok(Outcome { job: format!("in-process-{}", job.id), counters, collected: printed, skipped })
    }
}

impl InProcess {
    fn inputs(
        &self,
        job: &JobGraph,
        vertex: &Vertex,
        outputs: &[Partitions],
    ) -> Result<Vec<TaskInput>, Error> {
        let stage = &vertex.stage.description;
        let problem = |cause: &dyn ToString| Error::new(format!("{}: {}", stage.steps[0], cause.to_string()));
        let tasks = stage.parallelism.or(option(job, "parallelism.default")?).unwrap_or(1) as usize;
        if tasks == 0 {
            return Err(problem(&"the parallelism must be 1 or more"));
        }
        let partitions = match &stage.origin {
            Origin::Files(files) => {
                let read = input::read(files).map_err(|error| problem(&error))?;
                if !read.is_empty() && (stage.parallelism.is_none() || files.unit == Unit::File) {
                    let of_file = |(path, bytes): (PathBuf, _)| TaskInput {
                        bytes,
                        file: Some(path.display().to_string()),
                    };
                    return Ok(read.into_iter().map(of_file).collect());
                }
                let all: Vec<u8> = read.into_iter().flat_map(|(_, bytes)| bytes).collect();
                split_evenly(&all, stage.parallelism.unwrap_or(1) as usize)
            }
            Origin::Records(id) => {
                let records = self.records.borrow();
                let lines = records.get(id).ok_or_else(|| problem(&"the dataset is from another context"))?;
                split_evenly(lines, tasks)
            }
            Origin::Stages(_, Exchange::Items { batch: 0 }) => {
                return Err(problem(&"the batch must be 1 or more"));
            }
            Origin::Stages(_, exchange) => {
                let parts = vertex.parents.iter().flat_map(|&parent| &outputs[parent]);
                shuffle(parts.flat_map(|part| lines(part)).collect(), *exchange, tasks)
            }
        };
        Ok(partitions.into_iter().map(|bytes| TaskInput { bytes, file: None }).collect())
    }
}

fn option<T: std::str::FromStr>(job: &JobGraph, key: &str) -> Result<Option<T>, Error> {
    let Some(text) = job.settings.config.get(key).and_then(|value| value.as_str()) else { return Ok(None) };
    let value = text.parse().map_err(|_| Error::new(format!("`{key}` cannot be `{text}`")))?;
    Ok(Some(value))
}

fn run_tasks(job: &JobGraph, vertex: &Vertex, inputs: Vec<TaskInput>) -> Result<StageOutput, Error> {
    let description = &vertex.stage.description;
    let has_items = matches!(description.origin, Origin::Stages(_, Exchange::Items { .. }));
    let items =
        if has_items { inputs.iter().map(|input| lines(&input.bytes).count()).sum() } else { inputs.len() };
    let tolerated = match description.tolerance {
        Some(Tolerance::Items(count)) => count as usize,
        Some(Tolerance::Percent(percent)) => (items as f64 * percent / 100.0) as usize,
        None => 0,
    };
    let mut output = StageOutput::default();
    let count = inputs.len() as u32;
    for (index, TaskInput { bytes, file }) in (0..).zip(inputs) {
        let task = Task {
            stage: vertex.name.clone(),
            index,
            count,
            attempt: 0,
            memory: TASK_MEMORY,
            input_file: file,
            ..Task::default()
        };
        output.lines.push(Vec::new());
        let Some(cause) = try_run(job, vertex, &task, &bytes, &mut output)? else { continue };
        let mut failures = Vec::new();
        if has_items && description.tolerance.is_some() {
            for (place, line) in (0..).zip(lines(&bytes)) {
                let name = String::from_utf8_lossy(split_key(line).0).into_owned();
                failures.extend(
                    try_run(job, vertex, &task, line, &mut output)?.map(|cause| (place, Some(name), cause)),
                );
            }
        } else {
            failures.push((0, task.input_file, cause));
        }
        for (place, item, cause) in failures {
            if output.skipped.len() == tolerated {
                return Err(Error::new(format!("task {index} of stage {} {cause}", vertex.name)));
            }
            output.skipped.push(Skipped {
                stage: vertex.name.clone(),
                task: index,
                index: place,
                item,
                cause,
                ..Skipped::default()
            });
        }
    }
    Ok(output)
}

/// Adds to the last task's output, or returns the cause of the failure and adds nothing, not even to a counter.
fn try_run(
    job: &JobGraph,
    vertex: &Vertex,
    task: &Task,
    input: &[u8],
    output: &mut StageOutput,
) -> Result<Option<String>, Error> {
    let takes_files = vertex.stage.description.content() != Content::Lines;
    let folder = if takes_files { Some(tempfile::tempdir().map_err(Error::new)?) } else { None };
    let task = Task { output_folder: folder.as_ref().map(|folder| folder.path().to_owned()), ..task.clone() };
    let counters = &job.settings.counters;
    let counted_before = Counter::take_added(counters);
    let mut lines = Vec::new();
    let ended =
        task::run(&vertex.stage, task, Rc::new(RefCell::new(Cursor::new(input.to_vec()))), &mut lines);
    if ended.is_err() {
        Counter::reset_added(counters);
    }
    Counter::restore_added(counters, &counted_before);
    if let Err(failure) = ended {
        return Ok(Some(failure.cause));
    }
    output.lines.last_mut().expect("each task begins with an empty output").append(&mut lines);
    output.folders.extend(folder);
    Ok(None)
}

/// Splits into lines, each of which keeps its newline.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

fn split_evenly(bytes: &[u8], tasks: usize) -> Partitions {
    let all: Vec<_> = lines(bytes).collect();
    (0..tasks).map(|task| all[all.len() * task / tasks..all.len() * (task + 1) / tasks].concat()).collect()
}

fn shuffle(mut lines: Vec<&[u8]>, exchange: Exchange, tasks: usize) -> Partitions {
    if let Exchange::Items { batch } = exchange {
        return lines.chunks(batch as usize).map(<[_]>::concat).collect();
    }
    if exchange != Exchange::Rebalance {
        lines.sort_unstable_by_key(|line| split_key(&line[..line.len() - 1]));
    }
    let mut partitions = vec![Vec::new(); tasks];
    let mut task = 0;
    for (index, line) in lines.iter().enumerate() {
        let key = split_key(line).0;
        task = match exchange {
            Exchange::Hash => FxBuildHasher.hash_one(key) as usize % tasks,
            Exchange::Range if index > 0 && key == split_key(lines[index - 1]).0 => task,
            Exchange::Range => index * tasks / lines.len(),
            Exchange::Rebalance | Exchange::Items { .. } => index % tasks,
        };
        partitions[task].extend_from_slice(line);
    }
    partitions
}
