//! The context, which makes datasets, runs jobs, and gives workers the same values as the client.

mod sources;

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::codec::{self, Data, Encoder};
use crate::engine::{Engine, InProcess, Outcome};
use crate::graph::{FusedStage, JobGraph, Origin, Settings, Step};
use crate::shared::captured_handles;
use crate::task::fail;
use crate::{Counter, Dataset, Error, Result, Shared, Skipped, current_task};

/// Where datasets come from, and what runs their jobs. [`run`](crate::run) gives one to the entry point.
#[derive(Clone)]
pub struct Context(Rc<Inner>);

struct Inner {
    engine: Box<dyn Engine>,
    settings: RefCell<Settings>,
    /// The stages that end in a `write`, which the next job will run.
    writes: RefCell<Vec<Rc<FusedStage>>>,
    /// The first error of a method that cannot return one. Every later action fails with it.
    deferred_error: RefCell<Option<Error>>,
    skipped: RefCell<Vec<Skipped>>,
    /// The id of the next job or kept value. Workers make the same calls as the client, so they count alike.
    next_id: Cell<u32>,
    next_records_id: Cell<u32>,
    /// Whether code is running that workers skip.
    is_on_client: Cell<bool>,
    /// The working directory at the start, against which the launcher resolves relative paths.
    initial_directory: Option<PathBuf>,
}

impl Context {
    /// Runs jobs in this thread and in memory, as a unit test wants.
    pub fn local() -> Self {
        Self::new(InProcess::default())
    }

    pub(crate) fn new(engine: impl Engine + 'static) -> Self {
        Self(Rc::new(Inner {
            engine: Box::new(engine),
            settings: RefCell::default(),
            writes: RefCell::default(),
            deferred_error: RefCell::default(),
            skipped: RefCell::default(),
            next_id: Cell::default(),
            next_records_id: Cell::default(),
            is_on_client: Cell::default(),
            initial_directory: std::env::current_dir().ok(),
        }))
    }

    /// Names the jobs from now on, in place of the entry point or the program.
    pub fn set_name(&self, name: &str) {
        self.0.settings.borrow_mut().name = Some(name.to_owned());
    }

    /// Sets one of the launcher's options for the jobs from now on. The command line overrides it.
    pub fn configure(&self, key: &str, value: impl ToString) {
        self.0.settings.borrow_mut().config.insert(key.to_owned(), value.to_string().into());
    }

    /// Records from the client's memory, shared evenly and in order among the tasks. Workers leave `records` unread.
    #[track_caller]
    pub fn parallelize<T: Data>(&self, records: impl IntoIterator<Item = T>) -> Dataset<T> {
        let id = self.0.next_records_id.get();
        self.0.next_records_id.set(id + 1);
        let mut records = records.into_iter();
        let mut encoder = Encoder::default();
        let mut write =
            |output: &mut dyn Write| records.try_for_each(|record| encoder.value(&record)?.end_line(output));
        if let Err(error) = self.as_client(|| self.0.engine.store_records(id, &mut write)) {
            self.defer_error(Error::new(format!("cannot hand over records: {error}")));
        }
        Dataset::new(self, Origin::Records(id), Step::here("parallelize"), codec::values)
    }

    /// Runs `work` on the client alone. Workers skip it, and get the client's result or error.
    ///
    /// Use it for local files, the time, random numbers, and anything that must happen once.
    pub fn on_client<T: Data>(&self, work: impl FnOnce() -> Result<T>) -> Result<T, Error> {
        self.compute_or_recall(self.next_id()?, || {
            work().map_err(|error| match error.downcast::<Error>() {
                Ok(sdk_error) => *sdk_error,
                Err(other) => Error::new(other),
            })
        })
    }

    /// Ships the client's value once to each worker, in a handle that closures may capture.
    ///
    /// Each copy of a `HashMap` has an order of its own, so loop over a `BTreeMap` to build datasets or jobs.
    pub fn broadcast<T: Data>(&self, value: T) -> Result<Shared<T>, Error> {
        let id = self.next_id()?;
        let value = self.compute_or_recall(id, || Ok(value))?;
        Ok(Shared::new(format!("value {id}"), move || value))
    }

    /// A value that each worker makes for itself when it is first used, and keeps from task to task.
    ///
    /// It suits what cannot be sent, such as a loaded model or a compiled pattern. Like any closure for a task,
    /// `make` may capture only [`Shared`] values and counters.
    #[track_caller]
    pub fn per_worker<T>(&self, make: impl FnOnce() -> T + Clone + 'static) -> Shared<T> {
        Shared::new(self.step("per_worker", &make).identity(), make)
    }

    /// A step that runs the user's closure on workers. If the closure captures a plain value, the next action fails.
    #[track_caller]
    pub(crate) fn step<F: Clone + 'static>(&self, operator: &'static str, closure: &F) -> Step {
        let step = Step::here(operator);
        let Some(handles) = captured_handles(closure) else {
            self.defer_error(Error::new(format!(
                "the closure of {step} captures a value that may be different on a worker, where `main` runs again; write `let value = context.broadcast(value)?;` before it and `*value` within, or use `context.per_worker` for what cannot be sent"
            )));
            return step.with_closure::<F>(&[]);
        };
        step.with_closure::<F>(&handles)
    }

    /// The same name gives the same counter. `launcher status` shows it too.
    pub fn counter(&self, name: &str) -> Counter {
        let counters = &mut self.0.settings.borrow_mut().counters;
        if let Some(counter) = counters.iter().find(|counter| counter.name() == name) {
            return counter.clone();
        }
        if current_task().is_some() {
            fail(format!("the counter `{name}` is first named within a task; make it before the action"));
        }
        let counter = Counter::new(name);
        counters.push(counter.clone());
        counter
    }

    /// Runs, as one job, every [`write`](Dataset::write) since the last job. Returns the job's id.
    pub fn execute(&self) -> Result<String, Error> {
        if self.0.writes.borrow().is_empty() {
            return Err(Error::new("there is nothing to execute; call `write` first"));
        }
        self.run_job(Vec::new(), false).map(|outcome| outcome.job)
    }

    /// The items that the last job went on without, as [`tolerate`](Dataset::tolerate) allowed. A detached job has none yet.
    pub fn skipped(&self) -> Vec<Skipped> {
        self.0.skipped.borrow().clone()
    }

    pub(crate) fn add_write(&self, stage: Rc<FusedStage>) {
        self.0.writes.borrow_mut().push(stage);
    }

    pub(crate) fn unexecuted_write(&self) -> Option<Step> {
        self.0.writes.borrow().first()?.description.steps.last().copied()
    }

    /// Runs the `printing` stages and all pending `write`s as one job.
    ///
    /// With `collects`, what the stages print comes back in the outcome, and does not go to the user.
    pub(crate) fn run_job(&self, printing: Vec<Rc<FusedStage>>, collects: bool) -> Result<Outcome, Error> {
        let id = self.next_id()?;
        let last_stages = [self.0.writes.take(), printing].concat();
        let job = JobGraph::new(id, &last_stages, collects, self.0.settings.borrow().clone());
        self.0.engine.serve_if_wanted(&job);
        let deferred_error = self.0.deferred_error.borrow().clone();
        let outcome = self.compute_or_recall(id, || match deferred_error {
            Some(error) => Err(error),
            None => self.0.engine.execute(&job),
        })?;
        self.0.skipped.replace(outcome.skipped.clone());
        for (index, counter) in job.settings.counters.iter().enumerate() {
            counter.add_job(outcome.counters.as_ref().and_then(|sums| sums.get(index).copied()));
        }
        Ok(outcome)
    }

    fn next_id(&self) -> Result<u32, Error> {
        if self.0.is_on_client.get() || current_task().is_some() {
            return Err(Error::new(
                "actions, `broadcast` and `on_client` cannot be used within a task, `parallelize` or `on_client`",
            ));
        }
        let id = self.0.next_id.get();
        self.0.next_id.set(id + 1);
        Ok(id)
    }

    /// The client runs `work` and keeps its result under `id`. A worker recalls that result instead.
    fn compute_or_recall<T: Data>(
        &self,
        id: u32,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(bytes) = self.0.engine.recall(id) {
            return codec::from_bytes(&bytes.map_err(Error::from_channel)?).map_err(Error::new)?;
        }
        let bytes = codec::to_bytes(&self.as_client(work)).map_err(Error::new)?;
        self.0.engine.keep(id, &bytes).map_err(Error::from_channel)?;
        // The client uses the decoded value too, so that it cannot differ from what workers get.
        codec::from_bytes(&bytes).map_err(Error::new)?
    }

    /// Runs work that workers skip. It may take no id, or the client's ids would get ahead of the workers'.
    fn as_client<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = self.0.is_on_client.replace(true);
        let result = work();
        self.0.is_on_client.set(outer);
        result
    }

    /// The path as text for a request. If the launcher would take it for another path, the next action fails.
    pub(crate) fn checked_path(&self, path: &Path) -> String {
        if path.to_str().is_none() {
            self.defer_error(Error::new(format!("the path {} is not UTF-8; rename it", path.display())));
        }
        if path.is_relative()
            && !path.to_string_lossy().contains("://")
            && std::env::current_dir().ok() != self.0.initial_directory
        {
            self.defer_error(Error::new(format!(
                "the working directory has changed; make the path {} absolute",
                path.display()
            )));
        }
        path.to_string_lossy().into_owned()
    }

    fn defer_error(&self, error: Error) {
        self.0.deferred_error.borrow_mut().get_or_insert(error);
    }
}
