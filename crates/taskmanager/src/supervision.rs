//! A command from its start to its end: feeding it, taking its output, and saying why it failed.

mod background;
mod start_hints;
mod stdin_guard;

use std::io::{self, ErrorKind, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use launcher_model::{Command, FailureKind, Outcome, TaskError, text};
use tokio::net::unix::pipe::Receiver;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::background::await_background;
use self::stdin_guard::StdinGuard;
use crate::attempt::{READING, STARTING, STORING};
use crate::feed::Feed;
use crate::memory::Watched;
use crate::process::{Process, read_pipe};
use crate::stderr::Stderr;
use crate::stdout_tail::StdoutTail;
use crate::{Attempt, Output, shell};

/// Our ends of a command's standard streams.
struct Pipes {
    stdin: Option<PipeWriter>,
    stdout: Option<Receiver>,
    stderr: Receiver,
}

/// What counts as a command's output.
#[derive(Default)]
pub struct Wanted<'a> {
    /// If this is `None`, stdout goes to the log.
    pub stdout: Option<&'a mut Output>,
    /// Whether the files that the command leaves in `$LAUNCHER_OUTPUT` count as output.
    pub files: bool,
}

/// What a command has printed, for the log and for the report of a failure.
struct Transcript<'a> {
    stderr: Stderr<'a>,
    stdout: StdoutTail<'a>,
}

/// Runs `invocation`, which stands for `command`, to its end. Its stderr goes to the task log.
pub async fn execute(
    attempt: &Attempt,
    command: &Command,
    mut invocation: tokio::process::Command,
    stdin: Feed,
    wanted: Wanted<'_>,
    cancel: &CancellationToken,
) -> Result<(), Outcome> {
    let pipes =
        connect(&mut invocation, &stdin, wanted.stdout.is_some()).map_err(attempt.failed(STARTING))?;
    let guard = stdin
        .is_guarded
        .then(|| StdinGuard::attach(&mut invocation))
        .transpose()
        .map_err(attempt.failed(STARTING))?;

    let program = invocation.as_std().get_program().to_string_lossy().into_owned();
    let work_folder = invocation.as_std().get_current_dir().map(ToOwned::to_owned).unwrap_or_default();
    let mut process =
        Process::spawn(invocation, attempt.task_manager.guardian.as_ref()).map_err(|error| {
            match start_hints::find(command, &work_folder, None) {
                Some(hint) if matches!(command, Command::Argv(_)) => Outcome::Failed(TaskError::of_kind(
                    FailureKind::Environment,
                    format!("{STARTING}: {hint}"),
                )),
                _ => attempt.task_manager.failure(&format!("{STARTING} `{program}`"), &error),
            }
        })?;
    attempt.first_process.get_or_init(|| process.id());
    // An engine sizes its process to fill the TaskManager, so that must not be stopped for coming close to the limit.
    let may_stop = !matches!(command, Command::Engine(_));
    let watched = attempt.task_manager.memory.watch(process.id(), &attempt.meter, attempt.pool(), may_stop);

    let mut transcript =
        Transcript { stderr: Stderr::new(attempt.secrets()), stdout: StdoutTail::new(attempt.secrets()) };
    // An engine's process lasts as long as its job, whose own limit applies.
    transcript.stderr.is_bounded = !matches!(command, Command::Engine(_));
    let ended = supervise(attempt, &mut process, pipes, stdin, wanted, &mut transcript, cancel).await;
    attempt.meter.count_cpu(process.account.cpu);
    attempt.meter.note_memory(process.account.peak_memory);
    // A command that has exited can still lose a background process that was adding to its output.
    let failure = match &ended {
        Ok(status) if !status.success() || watched.is_stopped() => Some(explain(attempt, *status, &watched)),
        _ => None,
    };
    drop((watched, process));
    attempt.log(transcript.stderr.push(&[])).await;

    let is_script = matches!(command, Command::Script(_));
    let mut outcome = match (ended, failure) {
        (Err(outcome), _) => outcome,
        (Ok(_), _) if guard.is_some_and(|guard| guard.was_read()) => {
            Outcome::Fatal(stdin_guard::error(attempt))
        }
        (Ok(_), Some(failure)) => Outcome::Failed(failure),
        (Ok(_), None) if !is_script => return Ok(()),
        (Ok(_), None) => match shell::unheard_failure(&work_folder) {
            Some(failed) => Outcome::Failed(unheard_error(failed)),
            None => return Ok(()),
        },
    };
    if let Outcome::Failed(error) | Outcome::Fatal(error) = &mut outcome {
        error.stderr = transcript.stderr.into_tail();
        error.stdout = transcript.stdout.into_text();
        if error.exit_code.is_some()
            && let Some(hint) = start_hints::find(command, &work_folder, error.exit_code)
                .or_else(|| start_hints::find_missing_script(command, &work_folder, &error.stderr))
        {
            error.cause += &format!("; {hint}");
        } else if is_script && is_about_broken_pipe(error) {
            error.cause += ", after a broken pipe; if that command may be cut short, write `{ COMMAND || true; }` in its place";
        }
    }
    Err(outcome)
}

async fn supervise(
    attempt: &Attempt,
    process: &mut Process,
    mut pipes: Pipes,
    stdin: Feed,
    wanted: Wanted<'_>,
    transcript: &mut Transcript<'_>,
    cancel: &CancellationToken,
) -> Result<ExitStatus, Outcome> {
    let Wanted { stdout: mut output, files } = wanted;
    let Transcript { stderr, stdout: tail } = transcript;
    let grace = attempt.assignment.spec.settings.kill_grace;
    let exited = CancellationToken::new();
    let stdout_closed = CancellationToken::new();
    let wait = async {
        let status = process.wait().await.map_err(attempt.failed("was lost"))?;
        if status.success() {
            await_background(attempt, process.id(), &stdout_closed, files).await?;
        }
        process.kill_leftovers();
        exited.cancel();
        Ok(status)
    };
    let store = async {
        let _closed = stdout_closed.clone().drop_guard();
        let (Some(pipe), Some(output)) = (&mut pipes.stdout, &mut output) else { return Ok(()) };
        let mut chunk = Vec::new();
        loop {
            read_pipe(pipe, &mut chunk, &exited).await.map_err(attempt.failed(STORING))?;
            if chunk.is_empty() {
                return Ok(());
            }
            tail.push(&chunk);
            output.store(&chunk).map_err(attempt.failed(STORING))?;
        }
    };
    let log = async {
        let mut chunk = Vec::new();
        while read_pipe(&mut pipes.stderr, &mut chunk, &exited).await.is_ok() && !chunk.is_empty() {
            attempt.log(stderr.push(&chunk)).await;
        }
        Ok(())
    };
    let mut held_stdin = None;
    let ended = tokio::select! {
        ended = async { tokio::try_join!(wait, store, log) } => ended.map(|(status, ..)| status),
        Some(FeedError { error, pipe }) = feed(stdin, pipes.stdin, cancel.clone()) => {
            held_stdin = pipe;
            Err(attempt.failed_on_input(READING)(error))
        }
        () = cancel.cancelled() => Err(Outcome::Failed(TaskError::new("was stopped"))),
    };
    if ended.is_err() {
        process.stop(grace).await;
    }
    drop(held_stdin);
    ended
}

/// Words the failure of a process that ended with `status`.
pub(crate) fn explain(attempt: &Attempt, status: ExitStatus, watched: &Watched<'_>) -> TaskError {
    let error = match (status.code(), status.signal()) {
        _ if watched.has_run_out() => out_of_memory(attempt),
        (Some(code), _) => TaskError::new(format!("exited with code {code}")),
        (None, signal) => TaskError::new(format!("was killed by signal {}", signal.unwrap_or_default())),
    };
    TaskError { exit_code: status.code().or(status.signal().map(|signal| 128 + signal)), ..error }
}

fn out_of_memory(attempt: &Attempt) -> TaskError {
    let mut cause = match attempt.stage().larger_pools.get(attempt.terms.memory_step as usize) {
        Some(&larger) => {
            let more = attempt.assignment.spec.settings.pools[larger].memory;
            format!(
                "outgrew {}, so it runs again with {}",
                text::size(attempt.pool().memory),
                text::size(more)
            )
        }
        None => attempt.pool().out_of_memory(),
    };
    let peak = attempt.meter.lock().usage.peak_memory;
    if peak > 0 {
        cause += &format!(" (the task's own peak was {})", text::size(peak));
    }
    TaskError::of_kind(FailureKind::OutOfMemory, cause)
}

fn unheard_error(shell::UnheardFailure { code, line }: shell::UnheardFailure) -> TaskError {
    let cause = format!(
        "has a command that exited with code {code} in a substitution or in the background, in line {line} of its script; if that is fine, write `{{ COMMAND || true; }}` in its place"
    );
    TaskError { exit_code: Some(code), ..TaskError::new(cause) }
}

/// Some programs, Python among them, report a broken pipe as an ordinary error.
fn is_about_broken_pipe(error: &TaskError) -> bool {
    let last_line = error.stderr.lines().next_back().unwrap_or_default();
    error.exit_code == Some(shell::BROKEN_PIPE)
        || (error.exit_code.is_some() && last_line.contains("Broken pipe"))
}

struct FeedError {
    error: io::Error,
    /// The pipe must stay open until the command is stopped, or that would take a part of its input for the whole.
    pipe: Option<PipeWriter>,
}

/// Writes the command's stdin. It is no error if the command stops reading.
async fn feed(stdin: Feed, pipe: Option<PipeWriter>, cancel: CancellationToken) -> Option<FeedError> {
    let pipe = pipe?;
    let fed = spawn_blocking(move || match stdin.write_to(&pipe, &cancel) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe || cancel.is_cancelled() => {
            Some(FeedError { error, pipe: Some(pipe) })
        }
        _ => None,
    });
    fed.await.unwrap_or_else(|panic| Some(FeedError { error: panic.into(), pipe: None }))
}

fn connect(invocation: &mut tokio::process::Command, input: &Feed, has_output: bool) -> io::Result<Pipes> {
    let stdin = connect_stdin(invocation, input)?;
    let (stderr, stderr_writer) = io::pipe()?;
    let stdout = if has_output {
        let (reader, writer) = io::pipe()?;
        invocation.stdout(writer);
        Some(Receiver::from_owned_fd(reader.into())?)
    } else {
        invocation.stdout(stderr_writer.try_clone()?);
        None
    };
    invocation.stderr(stderr_writer);
    Ok(Pipes { stdin, stdout, stderr: Receiver::from_owned_fd(stderr.into())? })
}

/// Returns the pipe if the input is still to be written. A brief input is written at once, which saves a thread.
fn connect_stdin(invocation: &mut tokio::process::Command, input: &Feed) -> io::Result<Option<PipeWriter>> {
    let brief = input.brief();
    if brief.is_some_and(<[u8]>::is_empty) {
        invocation.stdin(Stdio::null());
        return Ok(None);
    }
    let (reader, mut writer) = io::pipe()?;
    invocation.stdin(reader);
    let Some(bytes) = brief else { return Ok(Some(writer)) };
    writer.write_all(bytes)?;
    Ok(None)
}
