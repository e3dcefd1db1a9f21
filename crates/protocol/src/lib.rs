//! The messages between the launcher and a program. `docs/protocol.md` specifies them.

mod receiver;
mod request;
mod sender;
mod task;

use std::path::PathBuf;

pub use receiver::{Receiver, unexpected};
pub use request::{Configured, Request};
pub use sender::Sender;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use task::{Failed, FileRange, Skipped, Task};

pub const VERSION: u32 = 1;
/// The environment variable that tells a program which file descriptor is its socket.
pub const CHANNEL_VARIABLE: &str = "LAUNCHER_CHANNEL";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Message {
    // Both sides send these.
    /// This many raw bytes follow the message's line.
    Data { bytes: u64 },
    /// The data is complete.
    End,

    // The program sends these.
    /// The program's first message. Every version of the protocol keeps the fields `protocol` and `sdk`.
    Hello {
        protocol: u32,
        sdk: String,
        #[serde(default)]
        entries: Vec<String>,
    },
    /// The data that follows is lines that a stage can read.
    Records { id: u32 },
    /// The data that follows is a value that the workers of later jobs can recall.
    Keep { id: u32 },
    /// A worker asks for a value that the client has kept.
    Recall { id: u32 },
    /// A client asks what a job with these options would run on.
    Configure {
        #[serde(default)]
        config: Value,
    },
    /// A client asks for this job to run. A worker says that it is ready for the job's tasks.
    Execute(Box<Request>),
    /// A worker can now run the tasks of the stage that it was asked to prepare.
    Ready,
    /// A worker asks for the list of its stage's files.
    List,
    /// A worker asks for these bytes of one of its stage's files.
    Fetch(FileRange),
    /// A worker's task has succeeded, and has added these amounts to the counters.
    Done {
        #[serde(default)]
        counters: Vec<i64>,
    },
    /// A worker's task has failed, or its preparation for a stage.
    Failed(Failed),

    // The launcher sends these.
    /// The answer to `Hello`.
    Start {
        entry: Option<String>,
        /// For a worker, the `id` of the request whose tasks it is to run.
        serve: Option<u32>,
        /// For a worker, the folder in which each value that the client has kept is a file, named by its `id`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        values: Option<PathBuf>,
    },
    /// The answer to `Configure`.
    Configured(Configured),
    /// The status of a job that the program follows has changed.
    Progress { status: Value },
    /// Something has happened to that job, which its user should know.
    Note { text: String },
    /// One of that job's tasks has printed this line.
    Log { stage: String, task: u32, attempt: u32, text: String },
    /// The job has gone on without this item. These come before `Finished`, if the request asked for them.
    Skipped(Skipped),
    /// The job has succeeded.
    Finished { job: String, counters: Vec<i64> },
    /// The job was started detached, so its result is not known.
    Submitted { job: String },
    /// The job was refused or has failed.
    Error {
        message: String,
        /// The one of the status's `failures` that has ended the job.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<Value>,
        /// What the launcher has kept of that failure's [`details`](Failed::details).
        #[serde(default, skip_serializing_if = "String::is_empty")]
        detail: String,
    },
    /// A worker must get ready for the tasks of this stage.
    Prepare { stage: String },
    /// A worker must run this task. The data that follows is its input.
    Task(Task),
}

impl Message {
    /// The answer to a request that no task is to blame for.
    pub fn error(message: String) -> Self {
        Self::Error { message, failure: None, detail: String::new() }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    fn receiving(bytes: &[u8]) -> Receiver {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        ours.write_all(bytes).unwrap();
        Receiver::new(theirs)
    }

    #[test]
    fn data_ends_at_the_next_other_message_and_what_is_not_read_is_skipped() {
        let data = "{\"type\":\"data\",\"bytes\":2}\na\n{\"bytes\": 0, \"type\": \"data\"}\n";
        let mut receiver = receiving(
            format!("{data}{data}{{\"type\":\"end\",\"new\":1}}\n{data}{{\"type\":\"done\"}}\n").as_bytes(),
        );
        assert_eq!(std::io::read_to_string(&mut receiver).unwrap(), "a\na\n");
        assert_eq!(receiver.message().unwrap(), Message::End);
        assert_eq!(receiver.message().unwrap(), Message::Done { counters: Vec::new() });
    }

    #[test]
    fn a_closed_socket_is_never_taken_for_the_end_of_data() {
        for cut_off in ["", "{\"type\":\"data\",\"bytes\":2}\na", "{\"type\":\"en"] {
            let error = receiving(cut_off.as_bytes()).read_to_end(&mut Vec::new()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof, "{cut_off}");
        }
    }
}
