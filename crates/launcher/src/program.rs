//! A user's program on the client: its `main` runs here, and asks for jobs.

pub mod answers;
mod process;

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitStatus;

use launcher_config::yaml::Document;
use launcher_config::{Config, options};
use launcher_jobfile::{JobDefinition, ProgramFiles};
use launcher_model::{Problem, Program};
use launcher_program::{Connection, ConnectionError, Receiver, outline};
use launcher_protocol::{Message, Request, unexpected};
use launcher_runtime::inheritance;
use tempfile::TempDir;
use tokio::process::Child;

use crate::arguments::{JobCall, Options};

/// The program's `main` on the client. If the launcher has started it, dropping this kills it.
pub struct Main<'a> {
    invocation: Invocation<'a>,
    /// It is `None` if the program has started the launcher.
    child: Option<Child>,
    pub connection: Connection,
    is_greeted: bool,
    /// The entry point that the greeting chose, if the program names any.
    entry: Option<String>,
    files: ProgramFiles,
    /// Whether the last request has used up the values and records that came before it.
    are_files_spent: bool,
    /// Whether workers run the very file that the client does.
    is_one_build: bool,
    /// This folder holds a copy of the executable, and the values and records that the program hands over.
    folder: TempDir,
}

/// What the command line says of a program and its jobs.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub call: &'a JobCall,
    pub options: &'a Options,
    /// Whether it gives the jobs their ids.
    pub is_named: bool,
}

pub enum Next {
    Request(Box<Request>),
    Exit(ExitStatus),
}

impl<'a> Main<'a> {
    /// What the program prints goes to stderr, unless it may use stdout.
    pub fn start(invocation: Invocation<'a>, config: &Config, may_use_stdout: bool) -> Result<Self, Problem> {
        let file = invocation.call.file();
        let mut command = process::command(invocation.call, config, may_use_stdout)?;
        let worker_file = config.path(&options::WORKER_FILE);
        if let Some(worker_file) = &worker_file {
            process::check_executable(worker_file)
                .map_err(|problem| config.blame(&options::WORKER_FILE, problem))?;
        }
        let cannot_start = |error| process::cannot_start(file, &error);
        let connection = Connection::attach(&mut command).map_err(cannot_start)?;
        let mut main = Self::new(invocation, connection).map_err(cannot_start)?;
        // Workers run a copy, so that rebuilding the file while `main` runs does not change those of a later job.
        let copy = main.folder.path().join("executable");
        std::fs::copy(worker_file.as_deref().unwrap_or(file), &copy).map_err(cannot_start)?;
        main.files.executable = Some(copy);
        main.is_one_build = worker_file.is_none_or(|worker_file| worker_file == file);
        main.child = Some(command.spawn().map_err(cannot_start)?);
        Ok(main)
    }

    /// Serves the program that has started this launcher, and has left it one end of a socket.
    pub fn of_caller(invocation: Invocation<'a>, descriptor: i32) -> Result<Self, Problem> {
        let connection = inheritance::take_socket(descriptor).and_then(Connection::new);
        connection.and_then(|connection| Self::new(invocation, connection)).map_err(|error| {
            Problem::new(format!("cannot serve a program on descriptor {descriptor}: {error}"))
                .hint("leave a Unix socket open there, and check that $TMPDIR can be written")
        })
    }

    fn new(invocation: Invocation<'a>, connection: Connection) -> io::Result<Self> {
        Ok(Self {
            invocation,
            child: None,
            connection,
            is_greeted: false,
            entry: None,
            files: ProgramFiles::default(),
            are_files_spent: false,
            is_one_build: true,
            folder: tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?,
        })
    }

    /// Lets `main` run until it asks for a job or ends.
    pub async fn next(&mut self) -> Result<Next, Problem> {
        if self.are_files_spent {
            self.files.values.clear();
            self.files.records.clear();
        }
        let Self { invocation, child, connection, is_greeted, entry, files, folder, .. } = self;
        let listen = async {
            if !*is_greeted {
                *entry = connection.greet(invocation.call.entry.as_deref(), None).await?;
                *is_greeted = true;
            }
            next_request(*invocation, connection, files, folder.path()).await
        };
        let close_at_exit = async {
            if let Some(child) = child {
                _ = child.wait().await;
                connection.close();
            }
            std::future::pending().await
        };
        let heard = tokio::select! {
            heard = listen => heard,
            never = close_at_exit => never,
        };
        match (heard, child) {
            (Ok(request), _) => {
                self.are_files_spent = !request.worker.is_empty();
                Ok(Next::Request(request))
            }
            (Err(ConnectionError::Fatal(problem)), _) => Err(problem),
            (Err(ConnectionError::Closed), None) => Ok(Next::Exit(ExitStatus::default())),
            (Err(ConnectionError::Closed), Some(child)) => match child.wait().await {
                Ok(status) => Ok(Next::Exit(status)),
                Err(error) => Err(Problem::new(format!("lost the program: {error}"))),
            },
        }
    }

    pub fn job(&self, request: &Request) -> Result<JobDefinition, Problem> {
        let call = self.invocation.call;
        let mut files = self.files.clone();
        let mut program = Program {
            file_name: call.file().file_name().unwrap_or_default().to_string_lossy().into_owned(),
            entry: self.entry.clone(),
            request: request.id,
            counters: request.counters.clone(),
            collects: request.collect,
            worker: request.worker.clone(),
            fingerprints: request.fingerprints.clone(),
            broadcast_files: request.broadcast_files,
            ..Program::default()
        };
        if !request.worker.is_empty() {
            files.executable = None;
        } else if files.executable.is_some() {
            program.arguments = call.arguments().to_vec();
            program.outline = outline(request, self.is_one_build);
        } else {
            return Err(Problem::new(
                "the program has started the launcher, so its request needs a `worker`",
            )
            .hint("name the command that starts one"));
        }
        JobDefinition::of_program(&Document::of_field("job", &request.job)?, program, files)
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
        let file = self.invocation.call.file();
        let problem =
            Problem::new(format!("{} {} and never executed a job", file.display(), describe(status)));
        match (process::is_python(file), status.success()) {
            (true, true) => problem.hint("call `launcher.map`, or an action such as `write` or `collect`"),
            (true, false) => problem,
            _ if !self.is_greeted => {
                problem.hint("a program must be built on the SDK, and call `launcher_sdk::run`")
            }
            (false, true) => problem.hint("call `execute` after `write`, or `collect`, `count` or `print`"),
            (false, false) => problem,
        }
    }
}

pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with code {code}"),
        None => format!("was killed ({status})"),
    }
}

async fn next_request(
    invocation: Invocation<'_>,
    connection: &Connection,
    files: &mut ProgramFiles,
    folder: &Path,
) -> Result<Box<Request>, ConnectionError> {
    loop {
        let file = folder.join((files.values.len() + files.records.len()).to_string());
        match connection.receive(Receiver::message).await? {
            Message::Execute(request) => return Ok(request),
            Message::Configure { config } => {
                let answer = answers::configured(invocation, &config);
                connection.send(move |sender| sender.send(&answer)).await?;
                continue;
            }
            Message::Keep { id } => files.values.push((id, file.clone())),
            Message::Records { id } => files.records.push((id, file.clone())),
            other => return Err(unexpected(&other).into()),
        }
        let store = move |receiver: &mut Receiver| {
            io::copy(receiver, &mut File::create(file)?).and_then(|_| receiver.expect_end())
        };
        connection.receive(store).await?;
    }
}
