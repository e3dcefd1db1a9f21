//! The engine for a program with no launcher. It runs one task after another, with all data in memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::io::{self, Cursor};
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use super::files::{OutputFolder, read_text};
use super::{Engine, Outcome, WriteRecords};
use crate::codec::split_key;
use crate::graph::{Exchange, JobGraph, Origin, Vertex};
use crate::{Counter, Error, Task, task};

const TASK_MEMORY: u64 = 128 << 20;

/// The lines of each task of a stage.
type Partitions = Vec<Vec<u8>>;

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
        for vertex in &job.vertices {
            let inputs = self.inputs(job, vertex, &outputs)?;
            outputs.push(run_tasks(vertex, inputs)?);
        }
        let mut printed = Vec::new();
        for (position, parts) in outputs.iter().enumerate() {
            if let Some(folder) = folders.get(&position) {
                folder.write(parts).map_err(Error::new)?;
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
        Ok(Outcome { job: format!("in-process-{}", job.id), counters, collected: printed })
    }
}

impl InProcess {
    fn inputs(&self, job: &JobGraph, vertex: &Vertex, outputs: &[Partitions]) -> Result<Partitions, Error> {
        let stage = &vertex.stage.description;
        let problem = |cause: &dyn ToString| Error::new(format!("{}: {}", stage.steps[0], cause.to_string()));
        let tasks = stage.parallelism.or(option(job, "parallelism.default")?).unwrap_or(1) as usize;
        if tasks == 0 {
            return Err(problem(&"the parallelism must be 1 or more"));
        }
        Ok(match &stage.origin {
            Origin::Text { path, has_header } => {
                let files = read_text(path, *has_header).map_err(|error| problem(&error))?;
                if stage.parallelism.is_some() { split_evenly(&files.concat(), tasks) } else { files }
            }
            Origin::Records(id) => {
                let records = self.records.borrow();
                let lines = records.get(id).ok_or_else(|| problem(&"the dataset is from another context"))?;
                split_evenly(lines, tasks)
            }
            Origin::Stages(_, exchange) => {
                let parts = vertex.parents.iter().flat_map(|&parent| &outputs[parent]);
                shuffle(parts.flat_map(|part| lines(part)).collect(), *exchange, tasks)
            }
        })
    }
}

fn option<T: std::str::FromStr>(job: &JobGraph, key: &str) -> Result<Option<T>, Error> {
    let Some(text) = job.settings.config.get(key).and_then(|value| value.as_str()) else { return Ok(None) };
    let value = text.parse().map_err(|_| Error::new(format!("`{key}` cannot be `{text}`")))?;
    Ok(Some(value))
}

fn run_tasks(vertex: &Vertex, inputs: Partitions) -> Result<Partitions, Error> {
    let count = inputs.len() as u32;
    let mut outputs = Vec::with_capacity(inputs.len());
    for (index, input) in (0..).zip(inputs) {
        let task = Task { stage: vertex.name.clone(), index, count, attempt: 0, memory: TASK_MEMORY };
        let mut output = Vec::new();
        task::run(&vertex.stage, task, Rc::new(RefCell::new(Cursor::new(input))), &mut output)
            .map_err(|cause| Error::new(format!("task {index} of stage {} {cause}", vertex.name)))?;
        outputs.push(output);
    }
    Ok(outputs)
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
            Exchange::Rebalance => index % tasks,
        };
        partitions[task].extend_from_slice(line);
    }
    partitions
}
