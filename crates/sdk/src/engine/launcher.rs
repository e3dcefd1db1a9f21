//! The engine for a program that the launcher has started, as its client or as a worker.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use launcher_protocol::{CHANNEL_VARIABLE, Failed, Message, Receiver, Sender, VERSION, unexpected};

use super::{Engine, Outcome, WriteRecords};
use crate::graph::JobGraph;
use crate::{Counter, Error, task};

/// How much of a failure's cause is sent to the launcher.
const MAX_CAUSE_CHARS: usize = 2_000;

pub struct Launcher {
    sender: RefCell<Sender>,
    receiver: Rc<RefCell<Receiver>>,
    /// For a worker, the job whose tasks it runs.
    serves: Option<u32>,
}

impl Launcher {
    /// Returns the connection and the entry point that the launcher chose, or `None` if no launcher started this process.
    pub fn connect(entries: Vec<String>) -> io::Result<Option<(Self, Option<String>)>> {
        let Some(socket) = inherited_socket()? else { return Ok(None) };
        let mut sender = Sender::new(socket.try_clone()?);
        let mut receiver = Receiver::new(socket);
        let sdk = format!("Rust {}", env!("CARGO_PKG_VERSION"));
        sender.send(&Message::Hello { protocol: VERSION, sdk, entries })?;
        match receiver.message()? {
            Message::Start { entry, serve, .. } => {
                let launcher = Self {
                    sender: RefCell::new(sender),
                    receiver: Rc::new(RefCell::new(receiver)),
                    serves: serve,
                };
                Ok(Some((launcher, entry)))
            }
            other => Err(unexpected(&other)),
        }
    }

    fn is_worker(&self) -> bool {
        self.serves.is_some()
    }

    fn send_data(&self, first: &Message, write: WriteRecords<'_>) -> io::Result<()> {
        let mut sender = self.sender.borrow_mut();
        sender.send(first)?;
        let written = write(&mut *sender);
        // The data is ended even if writing it failed, so that the connection stays usable.
        sender.send(&Message::End)?;
        written
    }

    /// Returns the answer, and the data before it.
    fn ask(&self, question: &Message) -> io::Result<(Vec<u8>, Message)> {
        self.sender.borrow_mut().send(question)?;
        let mut receiver = self.receiver.borrow_mut();
        let mut data = Vec::new();
        receiver.read_to_end(&mut data)?;
        Ok((data, receiver.message()?))
    }

    /// Runs the tasks that the launcher sends. It returns only with an error, such as the connection closing.
    fn serve(&self, job: &JobGraph) -> io::Result<()> {
        let mut sender = self.sender.borrow_mut();
        sender.send(&Message::Execute(Box::new(job.request())))?;
        loop {
            let task = match self.receiver.borrow_mut().message()? {
                Message::Task(task) => task,
                other => return Err(unexpected(&other)),
            };
            let Some(vertex) = job.vertices.iter().find(|vertex| vertex.name == task.stage) else {
                return Err(io::Error::other(format!("unknown stage {}", task.stage)));
            };
            Counter::reset_added(&job.settings.counters);
            let ended = task::run(&vertex.stage, task, self.receiver.clone(), &mut *sender);
            _ = io::stdout().flush();
            let report = match ended {
                Ok(()) => Message::Done { counters: Counter::take_added(&job.settings.counters) },
                // A panic has already printed its whole message to stderr.
                Err(failure) => Message::Failed(Failed {
                    cause: failure.cause.chars().take(MAX_CAUSE_CHARS).collect(),
                    permanent: failure.is_permanent,
                    ..Failed::default()
                }),
            };
            sender.send(&report)?;
            self.receiver.borrow_mut().expect_end()?;
        }
    }
}

impl Engine for Launcher {
    fn store_records(&self, id: u32, write: WriteRecords<'_>) -> io::Result<()> {
        if self.is_worker() { Ok(()) } else { self.send_data(&Message::Records { id }, write) }
    }

    fn execute(&self, job: &JobGraph) -> Result<Outcome, Error> {
        let (collected, mut answer) =
            self.ask(&Message::Execute(Box::new(job.request()))).map_err(Error::from_channel)?;
        let mut skipped = Vec::new();
        while let Message::Skipped(item) = answer {
            skipped.push(item);
            answer = self.receiver.borrow_mut().message().map_err(Error::from_channel)?;
        }
        match answer {
            Message::Finished { job, counters } => {
                Ok(Outcome { job, counters: Some(counters), collected, skipped })
            }
            Message::Submitted { job } => Ok(Outcome { job, counters: None, collected, skipped }),
            Message::Error { message, .. } => Err(Error::reported(message)),
            other => Err(Error::from_channel(unexpected(&other))),
        }
    }

    fn keep(&self, id: u32, value: &[u8]) -> io::Result<()> {
        self.send_data(&Message::Keep { id }, &mut |output| output.write_all(value))
    }

    fn recall(&self, id: u32) -> Option<io::Result<Vec<u8>>> {
        if self.is_worker() { Some(self.ask(&Message::Recall { id }).map(|(value, _)| value)) } else { None }
    }

    fn serve_if_wanted(&self, job: &JobGraph) {
        if self.serves != Some(job.id) {
            return;
        }
        if let Err(error) = self.serve(job)
            && error.kind() == io::ErrorKind::InvalidData
        {
            eprintln!("error: {error}");
        }
        // Only the client may run the rest of `main`, so a worker must not return to it.
        std::process::exit(1)
    }
}

/// Takes the socket that the launcher passed down, if any.
///
/// The returned copy is closed on `exec`, so the program's children cannot disturb the connection.
fn inherited_socket() -> io::Result<Option<UnixStream>> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    let Ok(number) = std::env::var(CHANNEL_VARIABLE) else { return Ok(None) };
    let missing = || {
        io::Error::other(format!(
            "${CHANNEL_VARIABLE} names no socket; a wrapper must leave that descriptor open, and a program's child must not get the variable"
        ))
    };
    let descriptor = match number.parse::<RawFd>() {
        // Descriptors 0 to 2 are the standard streams.
        Ok(descriptor) if descriptor > 2 => descriptor,
        _ => return Err(missing()),
    };
    let was_taken = IS_TAKEN.swap(true, Ordering::Relaxed);
    if was_taken {
        return Err(missing());
    }
    #[allow(unsafe_code, reason = "an inherited descriptor has no safe constructor")]
    // SAFETY: the launcher opened it for this alone, and it is taken once. If it is no socket, it is left untouched.
    let inherited = unsafe { UnixStream::from_raw_fd(descriptor) };
    if inherited.peer_addr().is_err() {
        std::mem::forget(inherited);
        return Err(missing());
    }
    inherited.try_clone().map(Some)
}
