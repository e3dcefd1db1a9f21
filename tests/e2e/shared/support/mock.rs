//! An HTTP server on loopback that stands in for a cloud's service.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

pub struct Reply {
    pub status: u16,
    /// Each with its CRLF.
    pub headers: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, headers: String::new(), body: body.into() }
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::ok("") }
    }

    /// The answer to a request for a range that covers the whole object.
    pub fn object(content: &[u8]) -> Self {
        let headers = format!(
            "Content-Range: bytes 0-{}/{}\r\nETag: \"e\"\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n",
            content.len() - 1,
            content.len()
        );
        Self { status: 206, headers, body: content.to_vec() }
    }
}

/// `answer` gets the request's head and body as one text. Returns the server's URL.
pub fn serve(answer: impl Fn(&str) -> Reply + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || respond(&client, &*answer));
        }
    });
    url
}

fn respond(mut client: &TcpStream, answer: &impl Fn(&str) -> Reply) -> io::Result<()> {
    let mut input = BufReader::new(client);
    let mut request = String::new();
    while input.read_line(&mut request)? > 2 {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    input.take(length.unwrap_or(0)).read_to_string(&mut request)?;
    let Reply { status, headers, body } = answer(&request);
    write!(
        client,
        "HTTP/1.1 {status} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    )?;
    if request.starts_with("HEAD") { Ok(()) } else { client.write_all(&body) }
}
