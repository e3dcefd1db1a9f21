//! Reading messages, and the data between them, from a socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::net::UnixStream;

use crate::Message;

const MAX_MESSAGE_BYTES: u64 = 4 << 20;

/// Receives messages. As a reader, it joins consecutive `data` messages into one stream, which any other message ends.
///
/// A closed socket is `UnexpectedEof`, and a breach of the protocol is `InvalidData`.
pub struct Receiver<Socket = UnixStream> {
    socket: BufReader<Socket>,
    /// The part of a message's line that has arrived. It is kept so that any call can be repeated after `WouldBlock`.
    line: Vec<u8>,
    /// How many bytes of the current `data` message are still to be read.
    unread_data: u64,
    /// The message that ended the data, until [`Self::message`] takes it.
    next: Option<Message>,
}

impl<Socket: Read> Receiver<Socket> {
    pub fn new(socket: Socket) -> Self {
        Self {
            socket: BufReader::with_capacity(1 << 16, socket),
            line: Vec::new(),
            unread_data: 0,
            next: None,
        }
    }

    pub fn socket(&mut self) -> &mut Socket {
        self.socket.get_mut()
    }

    /// Returns the next message that is not `data`, and skips any unread data before it.
    pub fn message(&mut self) -> io::Result<Message> {
        loop {
            let skipped = self.fill_buf()?.len();
            self.consume(skipped);
            if let Some(message) = self.next.take() {
                return Ok(message);
            }
        }
    }

    pub fn expect_end(&mut self) -> io::Result<()> {
        match self.message()? {
            Message::End => Ok(()),
            other => Err(unexpected(&other)),
        }
    }

    fn read_message(&mut self) -> io::Result<Message> {
        let room = MAX_MESSAGE_BYTES - self.line.len() as u64;
        (&mut self.socket).take(room).read_until(b'\n', &mut self.line)?;
        let line = std::mem::take(&mut self.line);
        if line.ends_with(b"\n") {
            serde_json::from_slice(&line).map_err(|error| invalid(format!("a message is not valid: {error}")))
        } else if line.len() as u64 == MAX_MESSAGE_BYTES {
            Err(invalid(format!("a message is longer than {} MiB", MAX_MESSAGE_BYTES >> 20)))
        } else {
            Err(closed())
        }
    }
}

impl<Socket: Read> BufRead for Receiver<Socket> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread_data == 0 {
            if self.next.is_some() {
                return Ok(&[]);
            }
            match self.read_message()? {
                Message::Data { bytes } => self.unread_data = bytes,
                other => self.next = Some(other),
            }
        }
        match self.socket.fill_buf()? {
            [] => Err(closed()),
            bytes => Ok(&bytes[..self.unread_data.min(bytes.len() as u64) as usize]),
        }
    }

    fn consume(&mut self, bytes: usize) {
        self.unread_data -= bytes as u64;
        self.socket.consume(bytes);
    }
}

impl<Socket: Read> Read for Receiver<Socket> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

/// The error for a valid message that the protocol does not allow at this point.
pub fn unexpected(message: &Message) -> io::Error {
    invalid(format!("the message {} came out of turn", serde_json::json!(message)["type"]))
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the connection is closed")
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::Sender;

    #[test]
    fn a_read_that_would_block_at_any_byte_loses_nothing() {
        let mut sender = Sender::new(Vec::new());
        sender.write_all(b"one\ntwo\n").unwrap();
        sender.send(&Message::Recall { id: 7 }).unwrap();
        let (mut theirs, ours) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let mut receiver = Receiver::new(ours);
        let mut data = Vec::new();
        let mut ends = Vec::new();
        for &byte in &*sender.socket() {
            theirs.write_all(&[byte]).unwrap();
            ends.push(receiver.read_to_end(&mut data).map(drop).map_err(|error| error.kind()));
        }
        assert!(ends.pop() == Some(Ok(())) && ends.iter().all(|end| *end == Err(ErrorKind::WouldBlock)));
        assert_eq!((&data[..], receiver.message().unwrap()), (&b"one\ntwo\n"[..], Message::Recall { id: 7 }));
    }
}
