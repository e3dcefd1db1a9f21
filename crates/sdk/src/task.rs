//! Running one task, and failing it from within its iterators.

use std::cell::RefCell;
use std::io::{BufRead, Write};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use crate::Task;
use crate::graph::Stage;

/// A task's input. Shared, so that the iterators over it need no lifetime.
pub type Input = Rc<RefCell<dyn BufRead>>;

thread_local!(static CURRENT: RefCell<Option<Task>> = const { RefCell::new(None) });

/// The task that this thread is running, if any.
pub fn current_task() -> Option<Task> {
    CURRENT.with_borrow(Clone::clone)
}

struct Failure(String);

/// Unwinds without a panic's message.
pub fn fail(cause: impl ToString) -> ! {
    if cfg!(panic = "abort") {
        eprintln!("{}", cause.to_string());
    }
    panic::resume_unwind(Box::new(Failure(cause.to_string())))
}

/// The error completes "task 0 of stage a …".
pub fn run(stage: &Stage, task: Task, input: Input, output: &mut dyn Write) -> Result<(), String> {
    let outer = CURRENT.replace(Some(task));
    let ended = panic::catch_unwind(AssertUnwindSafe(|| (stage.run)(input, output)));
    CURRENT.set(outer);
    match ended {
        Ok(written) => written.map_err(|error| format!("could not write its output: {error}")),
        Err(thrown) => Err(match thrown.downcast_ref() {
            Some(Failure(cause)) => format!("failed: {cause}"),
            None => {
                let message =
                    thrown.downcast_ref::<String>().map(String::as_str).or(thrown.downcast_ref().copied());
                format!("panicked: {}", message.unwrap_or("with no message"))
            }
        }),
    }
}
