//! A command from its start to its end: feeding it, taking its output, and saying why it failed.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use launcher_model::{Command, TaskError};
use launcher_scheduler::Outcome;
use tokio::net::unix::pipe::Receiver;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::output::Output;
use super::{Attempt, READING, STARTING, STORING};
use crate::feed::Feed;
use crate::process::{Process, read_pipe};
use crate::stderr::Stderr;
use crate::{memory, shell};

/// Our ends of a command's standard streams.
struct Pipes {
    stdin: Option<PipeWriter>,
    stdout: Option<Receiver>,
    stderr: Receiver,
}

impl Attempt {
    /// Without an `output`, stdout goes to the log.
    pub(super) async fn execute(
        &self,
        command: &Command,
        mut invocation: tokio::process::Command,
        stdin: Feed,
        output: Option<&mut Output>,
        over: &CancellationToken,
    ) -> Result<(), Outcome> {
        let pipes = connect(&mut invocation, &stdin, output.is_some()).map_err(self.failed(STARTING))?;
        let memory_kills = self.memory_kills();
        let program = invocation.as_std().get_program().to_string_lossy().into_owned();
        let process = Process::spawn(invocation, self.node.options.guardian.as_ref())
            .map_err(|error| self.node.failure(&format!("{STARTING} `{program}`"), &error))?;
        self.first_process.get_or_init(|| process.id());

        let mut stderr = Stderr::new(&self.job.secrets);
        // Such a process lasts as long as its job, whose own limit applies.
        stderr.is_bounded = !matches!(command, Command::Flink(_));
        let ended = self.supervise(process, pipes, stdin, output, &mut stderr, over).await;
        self.log(stderr.push(&[])).await;
        let mut error = match ended {
            Ok(status) if self.is_success(command, status) => return Ok(()),
            Ok(status) => self.explain(status, self.memory_kills() > memory_kills),
            Err(Outcome::Failed(error)) => error,
            Err(other) => return Err(other),
        };
        error.stderr = stderr.into_tail();
        Err(Outcome::Failed(error))
    }

    async fn supervise(
        &self,
        mut process: Process,
        mut pipes: Pipes,
        stdin: Feed,
        mut output: Option<&mut Output>,
        stderr: &mut Stderr<'_>,
        over: &CancellationToken,
    ) -> Result<ExitStatus, Outcome> {
        let grace = self.job.spec.settings.kill_grace;
        let (exited, stdout_closed) = (CancellationToken::new(), CancellationToken::new());
        let wait = async {
            let status = process.wait().await.map_err(self.failed("was lost"))?;
            // Output may still be on its way through a background process, as in `tee >(sort)`.
            if status.success() && tokio::time::timeout(grace, stdout_closed.cancelled()).await.is_err() {
                let note =
                    "[launcher: stdout is cut off here: a background process held it open; `wait` for it]";
                self.log(vec![note.to_owned()]).await;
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
                read_pipe(pipe, &mut chunk, &exited).await.map_err(self.failed(STORING))?;
                if chunk.is_empty() {
                    return Ok(());
                }
                output.store(&chunk).map_err(self.failed(STORING))?;
            }
        };
        let log = async {
            let mut chunk = Vec::new();
            while read_pipe(&mut pipes.stderr, &mut chunk, &exited).await.is_ok() && !chunk.is_empty() {
                self.log(stderr.push(&chunk)).await;
            }
            Ok(())
        };
        let mut held_stdin = None;
        let ended = tokio::select! {
            ended = async { tokio::try_join!(wait, store, log) } => ended.map(|(status, ..)| status),
            Some((error, pipe)) = feed(stdin, pipes.stdin, over.clone()) => {
                held_stdin = pipe;
                Err(self.failed(READING)(error))
            }
            () = over.cancelled() => Err(Outcome::Failed(TaskError::new("was stopped"))),
        };
        if ended.is_err() {
            process.stop(grace).await;
        }
        drop(held_stdin);
        ended
    }

    pub(super) fn memory_kills(&self) -> u64 {
        self.node.options.cgroup.as_deref().map_or(0, memory::kills)
    }

    fn is_success(&self, command: &Command, status: ExitStatus) -> bool {
        let forgiven =
            |code| matches!(command, Command::Script(script) if self.job.shell.forgives(script, code));
        status.success() || status.code().is_some_and(forgiven)
    }

    pub(super) fn explain(&self, status: ExitStatus, out_of_memory: bool) -> TaskError {
        let cause = match (status.code(), status.signal()) {
            _ if out_of_memory => self.job.pool_of(self.running.stage).out_of_memory(),
            (Some(code @ shell::BROKEN_PIPE), _) => {
                format!(
                    "exited with code {code}, a broken pipe; end a pipeline that may be cut short with `|| true`"
                )
            }
            (Some(code), _) => format!("exited with code {code}"),
            (None, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
        };
        TaskError {
            cause,
            exit_code: status.code().or(status.signal().map(|signal| 128 + signal)),
            stderr: String::new(),
        }
    }
}

/// On an error the pipe comes back open, lest the command take the end of it for the end of its input.
async fn feed(
    stdin: Feed,
    pipe: Option<PipeWriter>,
    over: CancellationToken,
) -> Option<(io::Error, Option<PipeWriter>)> {
    let pipe = pipe?;
    let fed = spawn_blocking(move || match stdin.write_to(&pipe, &over) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe || over.is_cancelled() => {
            Some((error, Some(pipe)))
        }
        _ => None,
    });
    fed.await.unwrap_or_else(|panic| Some((panic.into(), None)))
}

fn connect(invocation: &mut tokio::process::Command, input: &Feed, has_output: bool) -> io::Result<Pipes> {
    let receiver = |reader: PipeReader| Receiver::from_owned_fd(reader.into());
    let (reader, mut stdin) = (input.brief() != Some(&[])).then(io::pipe).transpose()?.unzip();
    if let Some(bytes) = input.brief() {
        stdin.take().map_or(Ok(()), |mut pipe| pipe.write_all(bytes))?;
    }
    invocation.stdin(reader.map_or_else(Stdio::null, Stdio::from));
    let (stderr, stderr_writer) = io::pipe()?;
    let (stdout, stdout_writer) = has_output.then(io::pipe).transpose()?.unzip();
    invocation.stdout(stdout_writer.map_or_else(|| stderr_writer.try_clone(), Ok)?).stderr(stderr_writer);
    Ok(Pipes { stdin, stdout: stdout.map(receiver).transpose()?, stderr: receiver(stderr)? })
}
