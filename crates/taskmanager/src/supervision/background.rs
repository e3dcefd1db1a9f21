//! Output that background processes may still write once a task's command has exited.

use std::time::Duration;

use launcher_model::{Outcome, TaskError, text};
use launcher_runtime::Backoff;
use rustix::process::Pid;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{Attempt, leftovers};

/// A wait that lasts longer than this is mentioned in the task's log.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// Returns once nothing can add to the output any more, as after `tee >(sort)` or `gzip >$LAUNCHER_OUTPUT/f &`.
pub async fn await_background(
    attempt: &Attempt,
    command: Pid,
    stdout_closed: &CancellationToken,
    takes_files: bool,
) -> Result<(), Outcome> {
    let limit = attempt.assignment.spec.settings.background_timeout;
    // Only the pauses count, and not the time for which a slow store holds this task up.
    let mut waited = Duration::ZERO;
    let backoff = Backoff::gentle(Duration::from_millis(5), Duration::from_millis(200));
    loop {
        let pause = backoff.pause_after(waited);
        let (what, remedy) = if timeout(pause, stdout_closed.cancelled()).await.is_err() {
            ("that holds its stdout open".to_owned(), "redirect its stdout")
        } else if takes_files && let Some(name) = leftovers::find_writer(command, &attempt.output_folder()) {
            sleep(pause).await;
            (format!("(`{name}`) that may still write to $LAUNCHER_OUTPUT"), "kill it")
        } else {
            return Ok(());
        };
        if waited < QUIET_WAIT && waited + pause >= QUIET_WAIT {
            attempt.log(vec![format!("[launcher: waiting for a background process {what}]")]).await;
        }
        waited += pause;
        if waited >= limit {
            return Err(Outcome::Fatal(TaskError::new(format!(
                "left a background process {what}, past `task.background.timeout` ({}); `wait` for it, or if it has no part in the output, {remedy}",
                text::duration(limit)
            ))));
        }
    }
}
