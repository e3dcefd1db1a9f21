use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use command_fds::{CommandFdExt, FdMapping};
use launcher_model::{Problem, text};
use launcher_protocol::{CHANNEL_VARIABLE, Message, Sender, VERSION, unexpected};
use parking_lot::Mutex;
use rustix::net::{RecvFlags, SendFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::process::Command;

const DESCRIPTOR: i32 = 3;

pub type Receiver = launcher_protocol::Receiver<Incoming>;

/// The socket to a program. Work that may block is done on threads, which dropping it releases.
pub struct Connection {
    socket: AsyncFd<UnixStream>,
    sender: Arc<Mutex<Sender>>,
    receiver: Arc<Mutex<Receiver>>,
}

/// Each read says whether it waits, since `O_NONBLOCK` would hold for a sending thread too.
pub struct Incoming {
    socket: UnixStream,
    flags: RecvFlags,
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| rustix::net::recv(&self.socket, &mut *buffer, self.flags))?.0)
    }
}

/// Why a talk with a program broke off.
#[derive(Debug)]
pub enum Setback {
    /// How its process ended tells more.
    Gone,
    /// Trying again would not help.
    Refused(Problem),
}

impl From<io::Error> for Setback {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Self::Gone,
            ErrorKind::InvalidData => Self::Refused(
                Problem::new(format!("the program broke the launcher's protocol: {error}"))
                    .hint(format!("check its SDK, and that nothing else writes to descriptor {DESCRIPTOR}")),
            ),
            _ => Self::Refused(Problem::new(format!("cannot exchange data with the program: {error}"))),
        }
    }
}

impl Connection {
    /// `command` holds the other end, so drop it once it is spawned.
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mapping = FdMapping { parent_fd: theirs.into(), child_fd: DESCRIPTOR };
        command.fd_mappings(vec![mapping]).map_err(io::Error::other)?;
        command.env(CHANNEL_VARIABLE, DESCRIPTOR.to_string());
        let sender = Arc::new(Mutex::new(Sender::new(socket.try_clone()?)));
        let incoming = Incoming { socket: socket.try_clone()?, flags: RecvFlags::empty() };
        let receiver = Arc::new(Mutex::new(Receiver::new(incoming)));
        #[allow(unsafe_code, reason = "Tokio's own sockets cannot be shared with a thread that blocks")]
        // SAFETY: the stream owns its descriptor, and nothing replaces the stream.
        let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?;
        Ok(Self { socket, sender, receiver })
    }

    pub async fn send<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Sender) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        on_thread(self.sender.clone(), work).await
    }

    pub async fn receive<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Receiver) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        on_thread(self.receiver.clone(), work).await
    }

    /// Sends messages that are encoded already. It takes a thread only if the socket is full.
    pub async fn send_encoded(&self, bytes: Vec<u8>) -> io::Result<()> {
        let sent =
            rustix::net::send(&self.socket, &bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL).unwrap_or(0);
        if sent == bytes.len() {
            return Ok(());
        }
        self.send(move |sender| sender.socket().write_all(&bytes[sent..])).await
    }

    /// Takes no thread, so `work` must be quick. It is called again each time that it has run out of bytes.
    pub async fn receive_here<T>(
        &self,
        mut work: impl FnMut(&mut Receiver) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut try_once = || {
            let mut receiver = self.receiver.lock();
            receiver.socket().flags = RecvFlags::DONTWAIT;
            let result = work(&mut receiver);
            receiver.socket().flags = RecvFlags::empty();
            result
        };
        loop {
            match try_once() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.socket.readable().await?.clear_ready()
                }
                result => return result,
            }
        }
    }

    /// What has arrived can still be read. Call it when the program ends, since its children may hold the socket.
    pub fn close(&self) {
        _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }

    /// Answers the program's `hello`. Returns the entry point: the one that is `wanted`, or else its first.
    pub async fn greet(&self, wanted: Option<&str>, serve: Option<u32>) -> Result<Option<String>, Setback> {
        let (protocol, sdk, entries) = match self.receive(Receiver::message).await? {
            Message::Hello { protocol, sdk, entries } => (protocol, sdk, entries),
            other => return Err(unexpected(&other).into()),
        };
        let chosen = check_version(protocol, &sdk).and_then(|()| choose_entry(wanted, &entries));
        let entry = chosen.map_err(Setback::Refused)?;
        let start = Message::Start { entry: entry.clone(), serve };
        self.send(move |sender| sender.send(&start)).await?;
        Ok(entry)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

async fn on_thread<Half: Send + 'static, T: Send + 'static>(
    half: Arc<Mutex<Half>>,
    work: impl FnOnce(&mut Half) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(move || work(&mut half.lock())).await?
}

fn check_version(protocol: u32, sdk: &str) -> Result<(), Problem> {
    if protocol == VERSION {
        return Ok(());
    }
    let message = format!(
        "the program's SDK ({}) speaks protocol {protocol}, and this launcher speaks {VERSION}",
        text::head(sdk, 60)
    );
    let version = env!("CARGO_PKG_VERSION");
    Err(Problem::new(message)
        .hint(format!("upgrade the launcher, or build the program with an SDK for {version}")))
}

fn choose_entry(wanted: Option<&str>, entries: &[String]) -> Result<Option<String>, Problem> {
    match wanted {
        Some(wanted) if entries.iter().all(|entry| entry != wanted) => {
            Err(Problem::new(format!("the program has no entry point `{wanted}`"))
                .hint("it names none, so leave `-c` out")
                .suggest(wanted, entries.iter().map(String::as_str)))
        }
        _ => Ok(wanted.or(entries.first().map(String::as_str)).map(str::to_owned)),
    }
}
