//! The messages between the launcher and a program. `docs/protocol.md` specifies them.

mod receiver;
mod sender;

pub use receiver::{Receiver, unexpected};
pub use sender::Sender;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const VERSION: u32 = 1;
/// Holds the number of the descriptor on which a program finds its socket.
pub const CHANNEL_VARIABLE: &str = "LAUNCHER_CHANNEL";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Message {
    // Both ways.
    Data {
        bytes: u64,
    },
    End,

    // From the program.
    /// Its `protocol` and `sdk` are the same in every version.
    Hello {
        protocol: u32,
        sdk: String,
        #[serde(default)]
        entries: Vec<String>,
    },
    Records {
        id: u32,
    },
    Keep {
        id: u32,
    },
    Recall {
        id: u32,
    },
    Execute(Request),
    Done {
        #[serde(default)]
        counters: Vec<i64>,
    },
    Failed {
        cause: String,
    },

    // From the launcher.
    Start {
        entry: Option<String>,
        /// On a TaskManager, the `id` of the request whose tasks it is to run.
        serve: Option<u32>,
    },
    Finished {
        job: String,
        counters: Vec<i64>,
    },
    Submitted {
        job: String,
    },
    Error {
        message: String,
    },
    Task(Task),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: u32,
    /// Much like a job file.
    pub job: Value,
    /// Whether what the job prints goes to the program, and not to the user.
    #[serde(default)]
    pub collect: bool,
    #[serde(default)]
    pub counters: Vec<String>,
    /// Whatever else must be the same on the client and on a worker, in words for the message if it is not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// Like `details`, but it is compared only if both run the same build of the program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_digest: Option<String>,
}

/// One attempt at one partition of a stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// The stage's name.
    pub stage: String,
    /// Its number in the stage, from 0.
    pub index: u32,
    /// How many tasks the stage has.
    pub count: u32,
    /// How many attempts came before.
    pub attempt: u32,
    /// How many bytes it should buffer at most.
    pub memory: u64,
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
