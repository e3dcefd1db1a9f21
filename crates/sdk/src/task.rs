//! Running one task, and failing it from within its iterators.

use std::any::Any;
use std::cell::RefCell;
use std::io::{BufRead, Write};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use crate::Task;
use crate::graph::FusedStage;

/// A task's input. It is reference-counted, so that the iterators over it need no lifetime.
pub type Input = Rc<RefCell<dyn BufRead>>;

thread_local!(static CURRENT: RefCell<Option<Task>> = const { RefCell::new(None) });

/// The task that this thread is running, if any.
pub fn current_task() -> Option<Task> {
    CURRENT.with_borrow(Clone::clone)
}

/// The payload with which [`fail`] unwinds.
struct Failure(String);

/// Fails the running task. It unwinds like a panic, but does not print a panic's message.
pub fn fail(cause: impl ToString) -> ! {
    if cfg!(panic = "abort") {
        eprintln!("{}", cause.to_string());
    }
    panic::resume_unwind(Box::new(Failure(cause.to_string())))
}

/// Runs a task to its end. The error is worded to follow the task's name, as in "task 0 of stage a panicked: …".
pub fn run(stage: &FusedStage, task: Task, input: Input, output: &mut dyn Write) -> Result<(), String> {
    let outer = CURRENT.replace(Some(task));
    let ended = panic::catch_unwind(AssertUnwindSafe(|| (stage.run)(input, output)));
    CURRENT.set(outer);
    match ended {
        Ok(written) => written.map_err(|error| format!("could not write its output: {error}")),
        Err(payload) => Err(describe_unwind(&*payload)),
    }
}

fn describe_unwind(payload: &(dyn Any + Send)) -> String {
    if let Some(Failure(cause)) = payload.downcast_ref() {
        format!("failed: {cause}")
    } else if let Some(message) = payload.downcast_ref::<String>() {
        format!("panicked: {message}")
    } else if let Some(message) = payload.downcast_ref::<&str>() {
        format!("panicked: {message}")
    } else {
        "panicked: with no message".to_owned()
    }
}
