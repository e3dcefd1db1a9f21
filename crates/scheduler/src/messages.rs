//! The events that go into the scheduler, and the actions that come out of it.

use launcher_model::{
    AttemptId, Inventory, Outcome, PoolId, Receipt, RunningAttempt, StageId, StageState, TaskError,
};

/// Identifies a TaskManager. A lost one never returns under the same id.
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
    /// The connection is broken. The TaskManager gets no new tasks until it is ready again.
    TaskManagerUnreachable {
        task_manager: TaskManagerId,
    },
    /// The TaskManager has been told to stop. It gets no more tasks, and what is needed of its output moves to another.
    TaskManagerLeaving {
        task_manager: TaskManagerId,
    },
    /// An answer to [`Action::Adopt`].
    Adopted(Adopted),
    /// The TaskManager is gone for good. `blame` is set if its tasks caused that, and counts as their failure.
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
    /// Only time has passed.
    Tick,
}

/// The outputs that `task_manager` has copied from `source` since its last such answer.
#[derive(Clone, Debug)]
pub struct Adopted {
    pub task_manager: TaskManagerId,
    pub source: TaskManagerId,
    pub outputs: Vec<RunningAttempt>,
    pub progress: AdoptionProgress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AdoptionProgress {
    UnderWay,
    Complete,
    Failed,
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
    /// The TaskManager must keep these receipts, so that a later JobManager can recover them.
    Entrust {
        task_manager: TaskManagerId,
        receipts: Vec<Receipt>,
    },
    /// The TaskManager must copy these outputs from `source`, with their receipts.
    Adopt {
        task_manager: TaskManagerId,
        source: TaskManagerId,
        outputs: Vec<AttemptId>,
    },
    Notify(Notice),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub task_manager: TaskManagerId,
    pub attempt: RunningAttempt,
    /// Whether all of the TaskManager's slots are taken, so that the attempt must wait in line there.
    pub waits: bool,
    /// Which of its stage's pools the TaskManager is in.
    pub memory_step: u32,
}

/// A change in the job's progress, for the JobManager to record and show.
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
        cause: FailureCause,
    },
}

/// What made a job fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureCause {
    /// The task of the last [`Notice::TaskFailed`] has no retries left.
    Task,
    /// Work was lost or repeated more often than a limit allows.
    Limit,
}
