//! The faults that a test can inject.

use std::time::Duration;

/// Decides what becomes of each call. A closure will do.
pub trait Faults: Send + Sync {
    fn decide(&self, caller: &Caller, call: Call) -> Option<Fault>;
}

impl<F: Fn(&Caller, Call) -> Option<Fault> + Send + Sync> Faults for F {
    fn decide(&self, caller: &Caller, call: Call) -> Option<Fault> {
        self(caller, call)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    Client,
    /// A job's JobManagers are numbered from 1, in the order of their starts.
    JobManager(u32),
    TaskManager(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    LoadRecord,
    ReplaceRecord,
    StartTaskManager,
    StopTaskManager,
    /// A client creates, releases or deletes a job, or asks how it is doing.
    Deployer,
    /// A file or folder on the disk is made, renamed or removed.
    ChangeDisk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call takes this long to arrive. The disk cannot wait, and ignores this.
    Delay(Duration),
    /// The call fails, and has no effect.
    Fail,
    /// The call has its effect, but the caller gets an error. Only a write of the record heeds this.
    LoseReply,
    /// The caller dies before the call has any effect.
    Crash,
    /// For this long the caller reaches nothing but the disk, and the cluster takes it for dead. Then the call goes on.
    Partition(Duration),
}
