//! The socket between the launcher and a process of the user's program, and the handshake on it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use command_fds::{CommandFdExt, FdMapping};
use launcher_model::{Problem, text};
use launcher_protocol::{CHANNEL_VARIABLE, Message, Sender, VERSION, unexpected};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::process::Command;

const DESCRIPTOR: i32 = 3;

pub type Receiver = launcher_protocol::Receiver<Incoming>;

/// The socket to a program. Work that may block runs on threads. Dropping the connection unblocks them.
pub struct Connection {
    socket: AsyncFd<UnixStream>,
    sender: Arc<Mutex<Sender>>,
    receiver: Arc<Mutex<Receiver>>,
}

/// The receiving half. Its flags say whether a read blocks, since `O_NONBLOCK` would affect a sending thread too.
pub struct Incoming {
    socket: UnixStream,
    flags: RecvFlags,
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| rustix::net::recv(&self.socket, &mut *buffer, self.flags))?.0)
    }
}

/// What a worker is told about the job whose tasks it is to run.
pub struct Serving {
    pub request: u32,
    pub values: PathBuf,
}

/// Why the exchange with a program broke off.
#[derive(Debug)]
pub enum ConnectionError {
    /// The program has closed its end. The exit status of its process may say why.
    Closed,
    /// Trying again would not help.
    Fatal(Problem),
}

impl From<io::Error> for ConnectionError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Self::Closed,
            ErrorKind::InvalidData => Self::Fatal(
                Problem::new(format!("the program broke the launcher's protocol: {error}"))
                    .hint(format!("check its SDK, and that nothing else writes to descriptor {DESCRIPTOR}")),
            ),
            _ => Self::Fatal(Problem::new(format!("cannot exchange data with the program: {error}"))),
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
        Self::new(socket)
    }

    pub fn new(socket: UnixStream) -> io::Result<Self> {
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

    /// Receives on the caller's thread, so `work` must be quick. If it runs out of bytes, it is called again later.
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

    /// Returns once the program has closed its end, with no message left unread.
    pub async fn await_hang_up(&self) {
        while let Ok(mut readable) = self.socket.readable().await {
            match rustix::net::recv(&self.socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
                Ok((_, 1..)) => std::future::pending().await,
                Err(Errno::AGAIN | Errno::INTR) => readable.clear_ready(),
                Ok(_) | Err(_) => return,
            }
        }
    }

    /// Shuts the socket down, though what has arrived can still be read.
    ///
    /// Call this when the program ends, since its children may keep the socket open.
    pub fn close(&self) {
        _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }

    /// Answers the program's `hello`. Returns the entry point: the one that is `wanted`, or else its first.
    pub async fn greet(
        &self,
        wanted: Option<&str>,
        serving: Option<Serving>,
    ) -> Result<Option<String>, ConnectionError> {
        let message = self.receive(Receiver::message).await?;
        let Message::Hello { protocol, sdk, entries } = message else {
            return Err(unexpected(&message).into());
        };
        check_version(protocol, &sdk).map_err(ConnectionError::Fatal)?;
        let entry = choose_entry(wanted, &entries).map_err(ConnectionError::Fatal)?;
        let (serve, values) = serving.map(|serving| (serving.request, serving.values)).unzip();
        let start = Message::Start { entry: entry.clone(), serve, values };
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
    let Some(wanted) = wanted else { return Ok(entries.first().cloned()) };
    if entries.iter().any(|entry| entry == wanted) {
        return Ok(Some(wanted.to_owned()));
    }
    Err(Problem::new(format!("the program has no entry point `{wanted}`"))
        .hint("it names none, so leave `-c` out")
        .suggest(wanted, entries.iter().map(String::as_str)))
}
