//! A user's program on the client: its `main` runs here, and asks for jobs.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use launcher_config::yaml::Document;
use launcher_config::{Config, options};
use launcher_jobfile::{JobDefinition, ProgramFiles};
use launcher_model::{Problem, Program, text};
use launcher_program::{Connection, Receiver, Setback, check_platform, find_libraries, outline};
use launcher_protocol::{Message, Request, unexpected};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::arguments::JobCall;

const EXECUTABLE: &str = "executable";

/// Dropping it kills the process.
pub struct Main<'a> {
    call: &'a JobCall,
    child: Child,
    connection: Connection,
    /// `Some` once the program has been greeted.
    entry: Option<Option<String>>,
    files: ProgramFiles,
    /// Whether workers run the very file that the client does.
    is_one_build: bool,
    /// Holds what the program hands over.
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
        check_executable(&executable).map_err(|problem| config.blame(&options::WORKER_FILE.0, problem))?;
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
        let mut start = || {
            // A new build of the file must not become the workers of a later job.
            let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
            std::fs::copy(&executable, folder.path().join(EXECUTABLE))?;
            Ok((folder, Connection::attach(&mut command)?, command.spawn()?))
        };
        let (folder, connection, child) = start().map_err(|error: io::Error| {
            let hint = match error.kind() {
                ErrorKind::NotFound => "its loader or interpreter is missing here; build it for this system",
                _ => "check its permissions, and that $TMPDIR can be written",
            };
            Problem::new(format!("cannot start {}: {error}", file.display())).hint(hint)
        })?;
        let files = ProgramFiles { executable: folder.path().join(EXECUTABLE), ..ProgramFiles::default() };
        Ok(Self { call, child, connection, entry: None, files, is_one_build: executable == file, folder })
    }

    /// Lets `main` run until it asks for a job or ends.
    pub async fn next(&mut self) -> Result<Next, Problem> {
        let Self { call, child, connection, entry, files, folder, .. } = self;
        let listen = async {
            if entry.is_none() {
                *entry = Some(connection.greet(call.entry.as_deref(), None).await?);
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
            Err(Setback::Refused(problem)) => Err(problem),
            Err(Setback::Gone) => child
                .wait()
                .await
                .map(Next::Exit)
                .map_err(|error| Problem::new(format!("lost the program: {error}"))),
        }
    }

    pub fn job(&self, request: &Request) -> Result<JobDefinition, Problem> {
        let program = Program {
            file_name: self.call.file().file_name().unwrap_or_default().to_string_lossy().into_owned(),
            arguments: self.call.arguments().to_vec(),
            entry: self.entry.clone().flatten(),
            request: request.id,
            outline: outline(request, self.is_one_build),
            counters: request.counters.clone(),
            collects: request.collect,
        };
        JobDefinition::of_program(&Document::of_field("job", &request.job)?, program, self.files.clone())
    }

    /// If the program has gone, [`next`](Self::next) tells.
    pub async fn reply(&self, mut data: impl Read + Send + 'static, message: Message) {
        let sent = self
            .connection
            .send(move |sender| io::copy(&mut data, sender).and_then(|_| sender.send(&message)));
        if sent.await.is_err() {
            self.connection.close();
        }
    }

    pub fn ended_without_job(&self, status: ExitStatus) -> Problem {
        let file = self.call.file().display();
        let problem = Problem::new(format!("{file} {} and never executed a job", describe(status)));
        match self.entry {
            None => problem.hint("a program must be built on the SDK, and call `launcher_sdk::run`"),
            Some(_) if status.success() => {
                problem.hint("call `execute` after `write`, or `collect`, `count` or `print`")
            }
            Some(_) => problem,
        }
    }
}

pub fn describe(status: ExitStatus) -> String {
    status.code().map_or_else(|| format!("was killed ({status})"), |code| format!("exited with code {code}"))
}

async fn next_request(
    connection: &Connection,
    files: &mut ProgramFiles,
    folder: &Path,
) -> Result<Request, Setback> {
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
        Ok(facts) if facts.is_file() && facts.permissions().mode() & 0o100 != 0 => Ok(()),
        Ok(_) => {
            Err(Problem::new(format!("{name} is not a job file, and not an executable file")).hint(choices))
        }
        Err(error) => Err(Problem::new(format!("cannot read {name}: {error}"))
            .hint(format!("{choices}; `launcher init` writes an example"))),
    }
}
