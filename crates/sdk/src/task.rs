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

/// Why a task has failed. It is also the payload with which [`fail`] unwinds.
pub struct Failure {
    /// This follows the task's name, as in "task 0 of stage a panicked: …".
    pub cause: String,
    pub is_permanent: bool,
}

/// Fails the running task. It unwinds like a panic, but does not print a panic's message.
pub fn fail(cause: impl ToString) -> ! {
    unwind(&cause.to_string(), false)
}

/// Fails the running task in a way that is not worth a retry, as for input that can never be parsed.
pub fn fail_permanently(cause: impl ToString) -> ! {
    unwind(&cause.to_string(), true)
}

fn unwind(cause: &str, is_permanent: bool) -> ! {
    if cfg!(panic = "abort") {
        eprintln!("{cause}");
    }
    panic::resume_unwind(Box::new(Failure { cause: format!("failed: {cause}"), is_permanent }))
}

pub fn run(stage: &FusedStage, task: Task, input: Input, output: &mut dyn Write) -> Result<(), Failure> {
    let outer = CURRENT.replace(Some(task));
    let ended = panic::catch_unwind(AssertUnwindSafe(|| (stage.run)(input, output)));
    CURRENT.set(outer);
    let cause = match ended {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => format!("could not write its output: {error}"),
        Err(payload) => match payload.downcast::<Failure>() {
            Ok(failure) => return Err(*failure),
            Err(panic) => format!("panicked: {}", message_of(&*panic)),
        },
    };
    Err(Failure { cause, is_permanent: false })
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    match panic.downcast_ref::<String>() {
        Some(message) => message,
        None => panic.downcast_ref::<&str>().unwrap_or(&"with no message"),
    }
}
