//! A program that the launcher has started, as its client or as a worker.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use launcher_protocol::{CHANNEL_VARIABLE, Message, Receiver, Sender, VERSION, unexpected};

use super::{Engine, Outcome, WriteRecords};
use crate::graph::Job;
use crate::{Counter, Error, task};

pub struct Launcher {
    sender: RefCell<Sender>,
    receiver: Rc<RefCell<Receiver>>,
    /// For a worker, the job whose tasks it runs.
    serves: Option<u32>,
}

impl Launcher {
    /// Also returns the entry point that the launcher chose. `None` if no launcher started this process.
    pub fn greet(entries: Vec<String>) -> io::Result<Option<(Self, Option<String>)>> {
        let Some(socket) = inherited_socket()? else { return Ok(None) };
        let (mut sender, mut receiver) = (Sender::new(socket.try_clone()?), Receiver::new(socket));
        let sdk = format!("Rust {}", env!("CARGO_PKG_VERSION"));
        sender.send(&Message::Hello { protocol: VERSION, sdk, entries })?;
        match receiver.message()? {
            Message::Start { entry, serve } => Ok(Some((
                Self { sender: sender.into(), receiver: Rc::new(receiver.into()), serves: serve },
                entry,
            ))),
            other => Err(unexpected(&other)),
        }
    }

    fn send_data(&self, first: &Message, write: WriteRecords<'_>) -> io::Result<()> {
        let mut sender = self.sender.borrow_mut();
        sender.send(first)?;
        let written = write(&mut *sender);
        sender.send(&Message::End).and(written)
    }

    /// Returns the answer, and the data before it.
    fn ask(&self, question: &Message) -> io::Result<(Vec<u8>, Message)> {
        self.sender.borrow_mut().send(question)?;
        let (mut receiver, mut data) = (self.receiver.borrow_mut(), Vec::new());
        receiver.read_to_end(&mut data)?;
        Ok((data, receiver.message()?))
    }

    /// Ends only with an error.
    fn serve(&self, job: &Job) -> io::Result<()> {
        let mut sender = self.sender.borrow_mut();
        sender.send(&Message::Execute(job.request()))?;
        loop {
            let task = match self.receiver.borrow_mut().message()? {
                Message::Task(task) => task,
                other => return Err(unexpected(&other)),
            };
            let placed = job.stages.iter().find(|placed| placed.name == task.stage);
            let stage =
                &placed.ok_or_else(|| io::Error::other(format!("unknown stage {}", task.stage)))?.stage;
            Counter::take_added(&job.settings.counters);
            let ended = task::run(stage, task, self.receiver.clone(), &mut *sender);
            _ = io::stdout().flush();
            sender.send(&match ended {
                Ok(()) => Message::Done { counters: Counter::take_added(&job.settings.counters) },
                // The rest is on stderr.
                Err(cause) => Message::Failed { cause: cause.chars().take(2_000).collect() },
            })?;
            self.receiver.borrow_mut().expect_end()?;
        }
    }
}

impl Engine for Launcher {
    fn store_records(&self, id: u32, write: WriteRecords<'_>) -> io::Result<()> {
        if self.serves.is_some() { Ok(()) } else { self.send_data(&Message::Records { id }, write) }
    }

    fn execute(&self, job: &Job) -> Result<Outcome, Error> {
        match self.ask(&Message::Execute(job.request())).map_err(Error::of_channel)? {
            (collected, Message::Finished { job, counters }) => {
                Ok(Outcome { job, counters: Some(counters), collected })
            }
            (collected, Message::Submitted { job }) => Ok(Outcome { job, counters: None, collected }),
            (_, Message::Error { message }) => Err(Error::reported(message)),
            (_, other) => Err(Error::of_channel(unexpected(&other))),
        }
    }

    fn keep(&self, id: u32, value: &[u8]) -> io::Result<()> {
        self.send_data(&Message::Keep { id }, &mut |output| output.write_all(value))
    }

    fn recall(&self, id: u32) -> Option<io::Result<Vec<u8>>> {
        self.serves.map(|_| self.ask(&Message::Recall { id }).map(|(value, _)| value))
    }

    fn serve_if_wanted(&self, job: &Job) {
        if self.serves != Some(job.id) {
            return;
        }
        // The rest of `main` is the client's, so a worker must not return to it.
        match self.serve(job) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => eprintln!("error: {error}"),
            _ => {}
        }
        std::process::exit(1)
    }
}

/// The copy that it returns is closed on `exec`, so the program's children cannot disturb the talk.
fn inherited_socket() -> io::Result<Option<UnixStream>> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    let Ok(number) = std::env::var(CHANNEL_VARIABLE) else { return Ok(None) };
    let missing = || {
        io::Error::other(format!(
            "${CHANNEL_VARIABLE} names no socket; a wrapper must leave that descriptor open, and a program's child must not get the variable"
        ))
    };
    let descriptor =
        number.parse().ok().filter(|&number| number > 2 && !IS_TAKEN.swap(true, Ordering::Relaxed));
    #[allow(unsafe_code, reason = "an inherited descriptor has no safe constructor")]
    // SAFETY: the launcher opened it for this alone, and it is taken once. If it is no socket, it is left untouched.
    let inherited = unsafe { UnixStream::from_raw_fd(descriptor.ok_or_else(missing)?) };
    if inherited.peer_addr().is_err() {
        std::mem::forget(inherited);
        return Err(missing());
    }
    inherited.try_clone().map(Some)
}
