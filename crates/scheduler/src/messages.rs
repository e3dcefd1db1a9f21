use launcher_model::{AttemptId, PoolId, Receipt, StageId, StageState, TaskError};

/// A TaskManager. A lost one never returns under the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u32);

#[derive(Clone, Debug)]
pub enum Input {
    /// A worker has connected, for the first time or again.
    WorkerReady {
        worker: WorkerId,
        pool: PoolId,
        slots: u32,
        inventory: Inventory,
    },
    /// It gets no new tasks until it is ready again.
    WorkerUnreachable {
        worker: WorkerId,
    },
    /// With `blame`, its tasks caused the loss and it counts as their failure.
    WorkerLost {
        worker: WorkerId,
        blame: Option<TaskError>,
    },
    AttemptEnded {
        attempt: AttemptId,
        outcome: Outcome,
    },
    /// A held result could not be fetched.
    OutputUnreadable {
        stage: StageId,
        output: AttemptId,
    },
    Cancel,
    Tick,
}

/// What a worker says that it has.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// Finished attempts whose data it holds.
    pub outputs: Vec<Receipt>,
    /// Receipts that it keeps for workers that are gone.
    pub entrusted: Vec<Receipt>,
    pub running: Vec<RunningAttempt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunningAttempt {
    pub attempt: AttemptId,
    pub stage: StageId,
    pub task: u32,
    pub number: u32,
    pub lineage: u64,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Succeeded(Box<Receipt>),
    Failed(TaskError),
    /// Failed in a way that no retry can mend.
    Fatal(TaskError),
    /// The `output` of a task of `stage` could not be read.
    FetchFailed {
        stage: StageId,
        output: AttemptId,
        cause: String,
    },
    /// Stopped, through no fault of its own.
    Aborted,
    /// It waited in line for long, and was given back without a start.
    Declined,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Launch(Launch),
    Kill {
        worker: WorkerId,
        attempt: AttemptId,
    },
    /// The output does not count, so its space can be freed.
    Discard {
        worker: WorkerId,
        attempt: AttemptId,
    },
    /// Receipts to keep for a later JobManager.
    Entrust {
        worker: WorkerId,
        receipts: Vec<Receipt>,
    },
    Notify(Notice),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub worker: WorkerId,
    pub attempt: RunningAttempt,
    /// Whether the worker's slots are taken, so that it must wait in line there.
    pub waits: bool,
}

/// What listeners hear.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Stage {
        stage: StageId,
        state: StageState,
        attempt: u32,
    },
    TaskFinished {
        stage: StageId,
        task: u32,
    },
    TaskFailed {
        stage: StageId,
        task: u32,
        number: u32,
        error: TaskError,
    },
    /// A rerun's output differs, so all that was built on the old one runs again.
    RolledBack {
        stage: StageId,
        task: u32,
    },
    JobFailed {
        reason: String,
    },
}
