//! A user's program on the client: its `main` runs here, and asks for jobs.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use launcher_config::yaml::Document;
use launcher_config::{Config, options};
use launcher_jobfile::{JobDefinition, ProgramFiles};
use launcher_model::{JobStatus, Problem, Program, SkippedItem, text};
use launcher_program::{Connection, ConnectionError, Receiver, check_platform, find_libraries, outline};
use launcher_protocol::{Message, Request, Skipped, unexpected};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::arguments::JobCall;

const EXECUTABLE: &str = "executable";

/// The process that runs the program's `main` on the client. Dropping this kills it.
pub struct Main<'a> {
    call: &'a JobCall,
    child: Child,
    connection: Connection,
    is_greeted: bool,
    /// The entry point that the greeting chose, if the program names any.
    entry: Option<String>,
    files: ProgramFiles,
    /// Whether workers run the very file that the client does.
    is_one_build: bool,
    /// This folder holds a copy of the executable, and the values and records that the program hands over.
    folder: TempDir,
}

pub enum Next {
    Request(Request),
    Exit(ExitStatus),
}

impl<'a> Main<'a> {
    /// What the program prints goes to stderr, unless it may use stdout.
    pub fn start(call: &'a JobCall, config: &Config, may_use_stdout: bool) -> Result<Self, Problem> {
        let file = call.file();
        check_executable(file)?;
        let executable = config.path(&options::WORKER_FILE).unwrap_or_else(|| file.to_owned());
        check_executable(&executable).map_err(|problem| config.blame(&options::WORKER_FILE, problem))?;
        check_platform(file)?;
        // A bare name would be looked up in `$PATH`.
        let mut command = Command::new(Path::new(".").join(file));
        command.args(call.arguments()).kill_on_drop(true);
        if config.get(&options::SILENCE_STDOUT) {
            command.stdout(Stdio::null());
        } else if !may_use_stdout {
            command.stdout(io::stderr());
        }
        find_libraries(&mut command, Path::new(""), &call.dependencies)?;
        let cannot_start = |error: io::Error| {
            let hint = match error.kind() {
                ErrorKind::NotFound => "its loader or interpreter is missing here; build it for this system",
                _ => "check its permissions, and that $TMPDIR can be written",
            };
            Problem::new(format!("cannot start {}: {error}", file.display())).hint(hint)
        };
        let folder = copy_to_private_folder(&executable).map_err(cannot_start)?;
        let connection = Connection::attach(&mut command).map_err(cannot_start)?;
        let child = command.spawn().map_err(cannot_start)?;
        let files = ProgramFiles { executable: folder.path().join(EXECUTABLE), ..ProgramFiles::default() };
        Ok(Self {
            call,
            child,
            connection,
            is_greeted: false,
            entry: None,
            files,
            is_one_build: executable == file,
            folder,
        })
    }

    /// Lets `main` run until it asks for a job or ends.
    pub async fn next(&mut self) -> Result<Next, Problem> {
        let Self { call, child, connection, is_greeted, entry, files, folder, .. } = self;
        let listen = async {
            if !*is_greeted {
                *entry = connection.greet(call.entry.as_deref(), None).await?;
                *is_greeted = true;
            }
            next_request(connection, files, folder.path()).await
        };
        let close_at_exit = async {
            _ = child.wait().await;
            connection.close();
            std::future::pending().await
        };
        let heard = tokio::select! {
            heard = listen => heard,
            never = close_at_exit => never,
        };
        match heard {
            Ok(request) => Ok(Next::Request(request)),
            Err(ConnectionError::Fatal(problem)) => Err(problem),
            Err(ConnectionError::Closed) => match child.wait().await {
                Ok(status) => Ok(Next::Exit(status)),
                Err(error) => Err(Problem::new(format!("lost the program: {error}"))),
            },
        }
    }

    pub fn job(&self, request: &Request) -> Result<JobDefinition, Problem> {
        let program = Program {
            file_name: self.call.file().file_name().unwrap_or_default().to_string_lossy().into_owned(),
            arguments: self.call.arguments().to_vec(),
            entry: self.entry.clone(),
            request: request.id,
            outline: outline(request, self.is_one_build),
            counters: request.counters.clone(),
            collects: request.collect,
        };
        JobDefinition::of_program(&Document::of_field("job", &request.job)?, program, self.files.clone())
    }

    /// Sends `data` and then `messages`. If the program has ended, the next call of [`next`](Self::next) says so.
    pub async fn reply(&self, mut data: impl Read + Send + 'static, messages: Vec<Message>) {
        let sent = self.connection.send(move |sender| {
            io::copy(&mut data, sender)?;
            messages.iter().try_for_each(|message| sender.send(message))
        });
        if sent.await.is_err() {
            self.connection.close();
        }
    }

    pub fn ended_without_job(&self, status: ExitStatus) -> Problem {
        let file = self.call.file().display();
        let problem = Problem::new(format!("{file} {} and never executed a job", describe(status)));
        if !self.is_greeted {
            problem.hint("a program must be built on the SDK, and call `launcher_sdk::run`")
        } else if status.success() {
            problem.hint("call `execute` after `write`, or `collect`, `count` or `print`")
        } else {
            problem
        }
    }
}

/// The messages that tell a program of its job's success.
pub fn finished(status: &JobStatus, skipped: Vec<SkippedItem>) -> Vec<Message> {
    let mut messages = Vec::new();
    for SkippedItem { stage, task, index, item, cause, stderr, .. } in skipped {
        messages.push(Message::Skipped(Skipped { stage, task, index, item, cause, stderr }));
    }
    messages.push(Message::Finished {
        job: status.id.to_string(),
        counters: status.counters.values().copied().collect(),
    });
    messages
}

pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with code {code}"),
        None => format!("was killed ({status})"),
    }
}

/// Workers run a copy, so that rebuilding the file while `main` runs does not change the workers of a later job.
fn copy_to_private_folder(executable: &Path) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    std::fs::copy(executable, folder.path().join(EXECUTABLE))?;
    Ok(folder)
}

async fn next_request(
    connection: &Connection,
    files: &mut ProgramFiles,
    folder: &Path,
) -> Result<Request, ConnectionError> {
    loop {
        let serial = files.values.len() + files.records.len();
        let (id, kept) = match connection.receive(Receiver::message).await? {
            Message::Execute(request) => return Ok(request),
            Message::Keep { id } => (id, &mut files.values),
            Message::Records { id } => (id, &mut files.records),
            other => return Err(unexpected(&other).into()),
        };
        let file: PathBuf = folder.join(serial.to_string());
        kept.push((id, file.clone()));
        let store = move |receiver: &mut Receiver| {
            io::copy(receiver, &mut File::create(file)?).and_then(|_| receiver.expect_end())
        };
        connection.receive(store).await?;
    }
}

fn check_executable(file: &Path) -> Result<(), Problem> {
    let name = text::head(&file.to_string_lossy(), 300);
    let choices = "name a `.yaml` or `.yml` file, or a program built on the SDK";
    match file.metadata() {
        Ok(metadata) if metadata.is_file() && metadata.permissions().mode() & 0o100 != 0 => Ok(()),
        Ok(_) => {
            Err(Problem::new(format!("{name} is not a job file, and not an executable file")).hint(choices))
        }
        Err(error) => Err(Problem::new(format!("cannot read {name}: {error}"))
            .hint(format!("{choices}; `launcher init` writes an example"))),
    }
}
