//! A proxy before the S3 server, which counts requests and can stop or refuse them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::eventually;

pub struct Gate {
    pub address: SocketAddr,
    watch: Arc<Mutex<Watch>>,
}

#[derive(Default)]
struct Watch {
    mark: Option<&'static str>,
    seen: usize,
    /// The one request with the mark that never arrives, counted from 1.
    stopped: Option<usize>,
    /// What each request with the mark gets in place of the server's answer, and how many of them do.
    answer: Option<(&'static str, usize)>,
}

impl Gate {
    pub fn new(own_address: &str, server: SocketAddr) -> Self {
        let listener = TcpListener::bind((own_address, 0)).unwrap();
        let gate = Self { address: listener.local_addr().unwrap(), watch: Arc::default() };
        let watch = gate.watch.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let watch = watch.clone();
                std::thread::spawn(move || relay(&client, server, &watch));
            }
        });
        gate
    }

    pub fn watch_for(&self, mark: &'static str, stopped: Option<usize>) {
        *self.watch.lock().unwrap() = Watch { mark: Some(mark), stopped, ..Watch::default() };
    }

    /// With an error that the client does not retry by itself.
    pub fn refuse(&self, mark: &'static str) {
        self.answer(
            mark,
            "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
            usize::MAX,
        );
    }

    pub fn answer(&self, mark: &'static str, answer: &'static str, times: usize) {
        *self.watch.lock().unwrap() =
            Watch { mark: Some(mark), answer: Some((answer, times)), ..Watch::default() };
    }

    pub fn seen(&self) -> usize {
        self.watch.lock().unwrap().seen
    }

    pub fn await_stop(&self) {
        let stopped = self.watch.lock().unwrap().stopped.unwrap();
        eventually("a request to stop", || (self.seen() >= stopped).then_some(()));
    }
}

fn relay(mut client: &TcpStream, server: SocketAddr, watch: &Mutex<Watch>) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
    [client, &server].iter().try_for_each(|socket| socket.set_nodelay(true))?;
    std::thread::spawn(move || (io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)));
    let mut buffer = vec![0; 1 << 16];
    while let Ok(len @ 1..) = client.read(&mut buffer) {
        // Clients send a request's head in one piece.
        let answer = watch.lock().unwrap().own_answer(&String::from_utf8_lossy(&buffer[..len.min(2_000)]));
        if let Some(answer) = answer {
            client.write_all(answer.as_bytes())?;
            if !answer.is_empty() {
                client.shutdown(Shutdown::Write)?;
            }
            io::copy(&mut client, &mut io::sink())?;
            break;
        }
        server.write_all(&buffer[..len])?;
    }
    server.shutdown(Shutdown::Both)
}

impl Watch {
    /// `None` lets the request pass.
    fn own_answer(&mut self, head: &str) -> Option<&'static str> {
        self.mark.filter(|mark| head.contains(mark))?;
        self.seen += 1;
        match self.answer {
            Some((answer, times)) => (self.seen <= times).then_some(answer),
            None => (Some(self.seen) == self.stopped).then_some(""),
        }
    }
}
