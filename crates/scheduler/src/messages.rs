use launcher_model::{
    AttemptId, Inventory, Outcome, PoolId, Receipt, RunningAttempt, StageId, StageState, TaskError,
};

/// A TaskManager. A lost one never returns under the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskManagerId(pub u32);

#[derive(Clone, Debug)]
pub enum Input {
    /// A TaskManager has connected, for the first time or again.
    TaskManagerReady {
        task_manager: TaskManagerId,
        pool: PoolId,
        slots: u32,
        inventory: Inventory,
    },
    /// It gets no new tasks until it is ready again.
    TaskManagerUnreachable {
        task_manager: TaskManagerId,
    },
    /// With `blame`, its tasks caused the loss and it counts as their failure.
    TaskManagerLost {
        task_manager: TaskManagerId,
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

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Launch(Launch),
    Kill {
        task_manager: TaskManagerId,
        attempt: AttemptId,
    },
    /// The output does not count, so its space can be freed.
    Discard {
        task_manager: TaskManagerId,
        attempt: AttemptId,
    },
    /// Receipts to keep for a later JobManager.
    Entrust {
        task_manager: TaskManagerId,
        receipts: Vec<Receipt>,
    },
    Notify(Notice),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub task_manager: TaskManagerId,
    pub attempt: RunningAttempt,
    /// Whether the TaskManager's slots are taken, so that it must wait in line there.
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
