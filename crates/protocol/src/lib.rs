//! The messages between the launcher and a program. `docs/protocol.md` specifies them.

mod receiver;
mod sender;

pub use receiver::{Receiver, unexpected};
pub use sender::Sender;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// A client asks for this job to run. A worker says that it is ready for the job's tasks.
    Execute(Request),
    /// A worker's task has succeeded, and has added these amounts to the counters.
    Done {
        #[serde(default)]
        counters: Vec<i64>,
    },
    /// A worker's task has failed.
    Failed {
        cause: String,
        /// Whether a retry would be of no use.
        #[serde(default)]
        permanent: bool,
    },

    // The launcher sends these.
    /// The answer to `Hello`.
    Start {
        entry: Option<String>,
        /// For a worker, the `id` of the request whose tasks it is to run.
        serve: Option<u32>,
    },
    /// The job has gone on without this item. These come before `Finished`, if the request asked for them.
    Skipped(Skipped),
    /// The job has succeeded.
    Finished { job: String, counters: Vec<i64> },
    /// The job was started detached, so its result is not known.
    Submitted { job: String },
    /// The job was refused or has failed.
    Error { message: String },
    /// A worker must run this task. The data that follows is its input.
    Task(Task),
}

/// A job, as a program describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: u32,
    /// The job's name, options and stages, in much the same form as in a job file.
    pub job: Value,
    /// Whether what the job prints goes to the program, and not to the user.
    #[serde(default)]
    pub collect: bool,
    #[serde(default)]
    pub counters: Vec<String>,
    /// Whether the program wants to be told of each skipped item.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub list_skipped: bool,
    /// Further facts that must be the same on the client and on a worker. They are text, so that an error can quote them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// A digest that must match too, but only if the client and the worker run the same build of the program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_digest: Option<String>,
}

/// An item that a stage with `tolerate` has left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    /// The stage's name.
    pub stage: String,
    /// The number of the item's task.
    pub task: u32,
    /// The item's place among those of its task, from 0.
    pub index: u32,
    /// The item's name. A task that has no items is skipped whole.
    pub item: Option<String>,
    /// How it failed the last time.
    pub cause: String,
    /// The end of what it logged then.
    pub stderr: String,
}

/// One attempt at one partition of a stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// The stage's name.
    pub stage: String,
    /// The task's number in the stage, from 0.
    pub index: u32,
    /// How many tasks the stage has.
    pub count: u32,
    /// How many attempts came before.
    pub attempt: u32,
    /// How many bytes the task should buffer at most.
    pub memory: u64,
    /// The path or URL of the file that the task reads, if that is only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_file: Option<String>,
    /// The folder in which the task leaves its files, if its stage's output takes only those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_folder: Option<std::path::PathBuf>,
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
