use std::fs::{self, File};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use launcher_model::{Command, EnvValue, Sink, Source, StageKind, TaskError};
use launcher_rpc::proto::{self, report};
use launcher_scheduler::Outcome;
use launcher_storage::bundle;
use tokio::net::unix::pipe::Receiver;
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::inputs::Inputs;
use super::output::Output;
use super::{Attempt, STORING, failed, joined};
use crate::feed::Feed;
use crate::process::{Process, read_pipe};
use crate::stderr::Stderr;
use crate::{memory, shell};

const PIPE_BYTES: usize = 1 << 16;
const READING: &str = "could not read its input";
const STARTING: &str = "could not start";

/// Our ends of a command's standard streams.
struct Pipes {
    stdin: Option<PipeWriter>,
    stdout: Option<Receiver>,
    stderr: Receiver,
}

impl Attempt {
    pub(super) async fn run_command(
        &self,
        command: &Command,
        inputs: Inputs,
        output: &mut Output,
        folder: &Path,
        over: &CancellationToken,
    ) -> Result<(), Outcome> {
        let mut invocation = self.invocation(command)?;
        let work_folder = folder.join("work");
        link_files(&bundle::files_folder(&self.node.unpacked_folder()), &work_folder)
            .map_err(failed(STARTING))?;
        invocation.current_dir(&work_folder).env("PWD", &work_folder);
        if !inputs.files.is_empty() {
            let (folder, over) = (folder.join("inputs"), over.clone());
            invocation.env("LAUNCHER_INPUTS", &folder);
            joined(spawn_blocking(move || write_files(inputs.files, &folder, &over)).await)
                .map_err(failed(READING))?;
        }
        let pipes = self.connect(&mut invocation, !inputs.stdin.is_empty()).map_err(failed(STARTING))?;
        let memory_kills = self.memory_kills();
        let program = invocation.as_std().get_program().to_string_lossy().into_owned();
        let process = Process::spawn(invocation, self.node.options.guardian.as_ref())
            .map_err(failed(&format!("{STARTING} `{program}`")))?;

        let mut stderr = Stderr::new(&self.job.secrets);
        let ended = self.supervise(process, pipes, inputs.stdin, output, &mut stderr, over).await;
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

    fn invocation(&self, command: &Command) -> Result<tokio::process::Command, Outcome> {
        let (stage, running, job) = (self.stage(), self.running, &self.job);
        let (program, arguments) = match command {
            Command::Script(_) => (job.shell.program(), vec![self.node.script_file(&stage.name)]),
            Command::Program(words) => (words[0].clone().into(), words[1..].iter().map(Into::into).collect()),
        };
        let mut invocation = tokio::process::Command::new(program);
        invocation
            .args(arguments)
            .env_remove("LAUNCHER_ITEM")
            .env_remove("LAUNCHER_INPUTS")
            .envs(&job.plan.params);
        for (variable, value) in &stage.env {
            match value {
                EnvValue::Text(text) => invocation.env(variable, text),
                EnvValue::Secret { name, key } => {
                    let value = job
                        .secrets
                        .value(name, key)
                        .map_err(|cause| Outcome::Fatal(TaskError::new(cause)))?;
                    invocation.env(variable, value)
                }
            };
        }
        invocation.env("LAUNCHER_JOB_ID", job.spec.id.as_str()).env("LAUNCHER_STAGE", &stage.name);
        for (name, number) in [("TASK", running.task), ("TASKS", stage.tasks), ("ATTEMPT", running.number)] {
            invocation.env(format!("LAUNCHER_{name}"), number.to_string());
        }
        if let Source::Items(items) = &stage.source {
            invocation.env("LAUNCHER_ITEM", &items[running.task as usize]);
        }
        Ok(invocation)
    }

    fn connect(&self, invocation: &mut tokio::process::Command, has_input: bool) -> io::Result<Pipes> {
        let receiver = |reader: PipeReader| Receiver::from_owned_fd(reader.into());
        let (reader, stdin) = has_input.then(io::pipe).transpose()?.unzip();
        invocation.stdin(reader.map_or_else(Stdio::null, Stdio::from));
        let (stderr, stderr_writer) = io::pipe()?;
        // What no stage reads and no sink takes belongs in the log.
        let is_wanted = self.stage().sink != Sink::None
            || self.job.plan.kind(self.running.stage) == StageKind::ShuffleMap;
        let (stdout, stdout_writer) = is_wanted.then(io::pipe).transpose()?.unzip();
        invocation.stdout(stdout_writer.map_or_else(|| stderr_writer.try_clone(), Ok)?).stderr(stderr_writer);
        Ok(Pipes { stdin, stdout: stdout.map(receiver).transpose()?, stderr: receiver(stderr)? })
    }

    async fn supervise(
        &self,
        mut process: Process<'_>,
        mut pipes: Pipes,
        stdin: Feed,
        output: &mut Output,
        stderr: &mut Stderr<'_>,
        over: &CancellationToken,
    ) -> Result<ExitStatus, Outcome> {
        let grace = self.job.spec.settings.kill_grace;
        let (exited, stdout_closed) = (CancellationToken::new(), CancellationToken::new());
        let wait = async {
            let status = process.wait().await.map_err(failed("was lost"))?;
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
            let (Some(pipe), mut chunk) = (&mut pipes.stdout, Vec::with_capacity(PIPE_BYTES)) else {
                return Ok(());
            };
            loop {
                read_pipe(pipe, &mut chunk, &exited).await.map_err(failed(STORING))?;
                if chunk.is_empty() {
                    return Ok(());
                }
                block_in_place(|| output.write_all(&chunk)).map_err(failed(STORING))?;
            }
        };
        let log = async {
            let mut chunk = Vec::with_capacity(PIPE_BYTES);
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
                Err(failed(READING)(error))
            }
            () = over.cancelled() => Err(Outcome::Failed(TaskError::new("was stopped"))),
        };
        if ended.is_err() {
            process.stop(grace).await;
        }
        drop(held_stdin);
        ended
    }

    async fn log(&self, lines: Vec<String>) {
        if !lines.is_empty() {
            self.node
                .report(report::Kind::Log(proto::Log { attempt: Some(self.running.into()), lines }))
                .await;
        }
    }

    fn memory_kills(&self) -> u64 {
        self.node.options.cgroup.as_deref().map_or(0, memory::kills)
    }

    fn is_success(&self, command: &Command, status: ExitStatus) -> bool {
        let forgiven =
            |code| matches!(command, Command::Script(script) if self.job.shell.forgives(script, code));
        status.success() || status.code().is_some_and(forgiven)
    }

    fn explain(&self, status: ExitStatus, out_of_memory: bool) -> TaskError {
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

fn write_files(files: Vec<(String, Feed)>, folder: &Path, over: &CancellationToken) -> io::Result<()> {
    fs::create_dir(folder)?;
    files.into_iter().try_for_each(|(name, feed)| feed.write_to(File::create(folder.join(name))?, over))
}

/// Gives an attempt a tree of its own. The files are read-only links, but copies for root, whom no mode stops.
fn link_files(files: &Path, work_folder: &Path) -> io::Result<()> {
    fs::create_dir(work_folder)?;
    for entry in files.exists().then(|| WalkDir::new(files).min_depth(1)).into_iter().flatten() {
        let entry = entry?;
        let target = work_folder.join(entry.path().strip_prefix(files).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else if rustix::process::geteuid().is_root() {
            block_in_place(|| fs::copy(entry.path(), target))?;
        } else {
            fs::hard_link(entry.path(), target)?;
        }
    }
    Ok(())
}
