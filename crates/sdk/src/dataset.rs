//! Datasets, and the narrow steps, which fuse into their stage.

mod actions;
mod items;
mod shuffles;

use std::cell::OnceCell;
use std::fmt::Display;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::Context;
use crate::graph::{Description, FusedStage, Origin, Step};
use crate::task::{Input, fail};

/// The records of one partition.
pub type Records<T> = Box<dyn Iterator<Item = T>>;

/// A recipe for records, spread over partitions. Nothing runs before an action.
///
/// The closures of its steps may capture only [`Shared`](crate::Shared) values and [`Counter`](crate::Counter)s.
///
/// It can be used any number of times. The uses within one job share its shuffles, and repeat the steps since the last.
#[must_use = "a dataset does nothing without an action"]
pub struct Dataset<T> {
    context: Context,
    /// A dataset has one branch, or several after a union.
    branches: Vec<Branch<T>>,
    /// The stages that partition this dataset as the right and as the left side of a join. All its joins share them.
    join_sides: [OnceCell<Vec<Rc<FusedStage>>>; 2],
}

/// A stage to which steps can still be added.
struct Branch<T> {
    description: Description,
    /// Turns a task's input into the records that come out of the steps so far.
    open: Rc<dyn Fn(Input) -> Records<T>>,
}

/// What each task of a stage needs. The launcher gives such a stage TaskManagers of its own.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Resources {
    /// Cores.
    pub cpu: Option<f64>,
    /// Such as `8 GiB`.
    pub memory: Option<String>,
    /// GPUs.
    pub gpu: Option<u32>,
}

impl<T> Clone for Branch<T> {
    fn clone(&self) -> Self {
        Self { description: self.description.clone(), open: self.open.clone() }
    }
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        Self {
            context: self.context.clone(),
            branches: self.branches.clone(),
            join_sides: self.join_sides.clone(),
        }
    }
}

impl<T: 'static> Dataset<T> {
    pub(crate) fn new<I: Iterator<Item = T> + 'static>(
        context: &Context,
        origin: Origin,
        step: Step,
        open: impl Fn(Input) -> I + 'static,
    ) -> Self {
        let open = Rc::new(move |input| Box::new(open(input)) as Records<T>);
        let branches = vec![Branch { description: Description::new(origin, step), open }];
        Self { context: context.clone(), branches, join_sides: Default::default() }
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// Turns each record into another.
    #[track_caller]
    pub fn map<U: 'static>(&self, f: impl Fn(T) -> U + Clone + 'static) -> Dataset<U> {
        self.add_step(self.context.step("map", &f), f, |records, f| records.map(move |record| f(record)))
    }

    /// Like [`map`](Self::map), but an error fails the task with its message.
    #[track_caller]
    pub fn try_map<U: 'static, E: Display>(
        &self,
        f: impl Fn(T) -> Result<U, E> + Clone + 'static,
    ) -> Dataset<U> {
        let step = self.context.step("try_map", &f);
        self.add_step(step, f, move |records, f| {
            records.map(move |record| f(record).unwrap_or_else(|error| fail(format!("{step}: {error:#}"))))
        })
    }

    /// Keeps the records for which `f` holds.
    #[track_caller]
    pub fn filter(&self, f: impl Fn(&T) -> bool + Clone + 'static) -> Self {
        self.add_step(self.context.step("filter", &f), f, |records, f| {
            records.filter(move |record| f(record))
        })
    }

    /// Turns each record into any number of others. An `Option` will do.
    #[track_caller]
    pub fn flat_map<I: IntoIterator + 'static>(
        &self,
        f: impl Fn(T) -> I + Clone + 'static,
    ) -> Dataset<I::Item> {
        self.add_step(self.context.step("flat_map", &f), f, |records, f| {
            records.flat_map(move |record| f(record))
        })
    }

    /// Calls `f` once for each task, with all its records.
    #[track_caller]
    pub fn map_partitions<I: IntoIterator + 'static>(
        &self,
        f: impl Fn(Records<T>) -> I + Clone + 'static,
    ) -> Dataset<I::Item> {
        self.by_partition()
            .add_step(self.context.step("map_partitions", &f), f, |records, f| f(records).into_iter())
    }

    /// Pairs each record with its key.
    #[track_caller]
    pub fn key_by<K: 'static>(&self, f: impl Fn(&T) -> K + Clone + 'static) -> Dataset<(K, T)> {
        self.add_step(self.context.step("key_by", &f), f, |records, f| {
            records.map(move |record| (f(&record), record))
        })
    }

    /// The partitions of both, with nothing moved and nothing dropped.
    pub fn union(&self, other: &Self) -> Self {
        self.with_branches(self.branches.iter().chain(&other.branches).cloned())
    }

    /// Sets how many tasks the stage has, back to its source or shuffle.
    pub fn parallelism(&self, tasks: u32) -> Self {
        self.with_description(|stage| stage.parallelism = Some(tasks))
    }

    /// Names the stage, in letters, digits, `_`, `-` and `.`.
    pub fn named(&self, name: &str) -> Self {
        self.with_description(|stage| stage.name = Some(name.to_owned()))
    }

    /// Sets how often a failed task of the stage is run again. The default is 3.
    pub fn retries(&self, retries: u32) -> Self {
        self.with_option("retries", retries)
    }

    /// Fails an attempt at a task of the stage that takes longer.
    pub fn timeout(&self, limit: Duration) -> Self {
        self.with_option("timeout", format!("{} ms", limit.as_millis()))
    }

    /// Sets what each task of the stage needs.
    pub fn resources(&self, resources: Resources) -> Self {
        self.with_description(|stage| {
            let keys = stage.options.entry("resources").or_insert(serde_json::Value::Null);
            keys["cpu"] = json!(resources.cpu);
            keys["memory"] = json!(resources.memory);
            keys["gpu"] = json!(resources.gpu);
        })
    }

    /// For a step whose result may depend on which records share a task.
    fn by_partition(&self) -> Self {
        self.with_description(|stage| stage.sees_partitions = true)
    }

    fn with_option(&self, key: &str, value: impl Serialize) -> Self {
        self.with_description(|stage| {
            stage.options.insert(key.to_owned(), json!(value));
        })
    }

    pub(crate) fn with_description(&self, change: impl Fn(&mut Description)) -> Self {
        let mut changed = self.with_branches(self.branches.iter().cloned());
        for branch in &mut changed.branches {
            change(&mut branch.description);
        }
        changed
    }

    fn with_branches<U>(&self, branches: impl Iterator<Item = Branch<U>>) -> Dataset<U> {
        Dataset {
            context: self.context.clone(),
            branches: branches.collect(),
            join_sides: Default::default(),
        }
    }

    /// Appends a narrow step to each branch. `apply` gets the user's `f` in an `Rc`, so that its iterator can own it.
    fn add_step<F: 'static, I: Iterator + 'static>(
        &self,
        step: Step,
        f: F,
        apply: impl Fn(Records<T>, Rc<F>) -> I + 'static,
    ) -> Dataset<I::Item> {
        let f = Rc::new(f);
        let apply = Rc::new(apply);
        self.with_branches(self.branches.iter().cloned().map(|Branch { mut description, open }| {
            let f = f.clone();
            let apply = apply.clone();
            description.steps.push(step);
            Branch { description, open: Rc::new(move |input| Box::new(apply(open(input), f.clone()))) }
        }))
    }

    /// Turns each branch into a finished stage, whose last step passes the records to `write`.
    fn close(
        &self,
        step: Step,
        write: impl Fn(Records<T>, &mut dyn Write) -> io::Result<()> + 'static,
    ) -> Vec<Rc<FusedStage>> {
        let write = Rc::new(write);
        let close = |Branch { mut description, open }| {
            let write = write.clone();
            description.steps.push(step);
            Rc::new(FusedStage {
                description,
                run: Box::new(move |input, output| write(open(input), output)),
            })
        };
        self.branches.iter().cloned().map(close).collect()
    }
}
