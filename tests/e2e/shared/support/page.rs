//! A job's page, exported or served.

use std::io::{self, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{Running, User, sorted};

pub struct Page(pub String);

/// A `launcher ui` for one job. It ends with the test.
pub struct PageServer {
    _process: Running,
    url: String,
}

impl PageServer {
    pub fn page(&self) -> Page {
        Page(self.get(""))
    }

    /// `attempt` is the stage's id, the task and the attempt, as in `0/1/0`.
    pub fn log(&self, attempt: &str) -> Value {
        serde_json::from_str::<Value>(&self.get(&format!("/log/{attempt}"))).unwrap()["text"].take()
    }

    fn get(&self, path: &str) -> String {
        let (address, job) = self.url.split_once('/').unwrap();
        let mut connection = TcpStream::connect(address).unwrap();
        connection.set_read_timeout(Some(super::PATIENCE)).unwrap();
        write!(connection, "GET /{job}{path} HTTP/1.0\r\n\r\n").unwrap();
        let response = io::read_to_string(connection).unwrap();
        assert!(response.starts_with("HTTP/1.0 200"), "{response}");
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    }
}

impl User {
    pub fn serve_page(&self, id: &str) -> PageServer {
        let mut process = self.start(&format!("ui {id}"));
        PageServer { url: process.await_line("http://"), _process: process }
    }
    /// `line` is the id, and any options.
    pub fn page(&self, line: &str) -> Page {
        self.launcher(&format!("ui {line} --export page.html")).exits(0);
        Page(std::fs::read_to_string(self.path("page.html")).unwrap())
    }
}

impl Page {
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "no `{text}` in:\n{}", self.0.split_once("<main>").unwrap().1);
        self
    }

    /// The bars of the timeline, such as `a 0 1 failed` for stage, task, attempt and outcome.
    pub fn attempts(&self) -> Vec<String> {
        let data = self.0.split_once(r#"<script id="timeline-data""#).unwrap().1.split_once('>').unwrap().1;
        let data: Value = serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap();
        let items = |list: &Value| list.as_array().unwrap().clone();
        let rows = items(&data["lanes"]).into_iter().flat_map(|lane| items(&lane["rows"]));
        sorted(rows.flat_map(|row| items(&row)).map(|bar| {
            let outcome = ["succeeded", "running", "failed", "lost", "stopped", "unknown"]
                [bar[5].as_u64().unwrap() as usize];
            let stage = data["stages"][bar[2].as_u64().unwrap() as usize].as_str().unwrap();
            format!("{stage} {} {} {outcome}", bar[3], bar[4])
        }))
    }
}
