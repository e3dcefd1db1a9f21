//! The launcher's own log, on stderr.

use std::sync::OnceLock;

use launcher_config::value::{LogFormat, OptionType};
use launcher_runtime::LogPipe;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::output::note;

/// The status with which Rust ends a process whose main thread panics.
const PANICKED: i32 = 101;

/// A role logs through this pipe, so that a stalled reader of its stderr cannot block it.
static PIPE: OnceLock<LogPipe> = OnceLock::new();

/// Gives the last lines a moment to be written, before the process ends.
pub fn drain() {
    if let Some(pipe) = PIPE.get() {
        pipe.drain();
    }
}

/// Makes a panic on any thread end the process.
///
/// If only the one task or thread died, others would wait for it for ever. A process that ends is noticed.
pub fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("the launcher has a bug: it {panic}");
        drain();
        std::process::exit(PANICKED);
    }));
}

fn writer(is_role: bool) -> BoxMakeWriter {
    if !is_role {
        return BoxMakeWriter::new(std::io::stderr);
    }
    let pipe = PIPE.get_or_init(|| LogPipe::new(std::io::stderr()));
    BoxMakeWriter::new(|| pipe.clone())
}

/// Who reads a process's log.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// Nobody watches a role while it runs, so its log has more detail than a command's, and has timestamps.
    Role,
    Command,
    /// A replay words the failures of its tasks itself.
    Replay,
}

pub fn start(audience: Audience) {
    let is_role = audience == Audience::Role;
    let default = match audience {
        Audience::Role => "warn,launcher=info,kube=off",
        Audience::Command => "launcher=warn",
        Audience::Replay => "launcher=error",
    };
    let filter = EnvFilter::try_from_env("LAUNCHER_LOG").unwrap_or_else(|_| default.into());
    let logger = tracing_subscriber::registry().with(filter);
    let text =
        tracing_subscriber::fmt::layer().with_writer(writer(is_role)).with_ansi(false).with_target(false);
    match format() {
        LogFormat::Text if is_role => logger.with(text).init(),
        LogFormat::Text => logger.with(text.without_time()).init(),
        LogFormat::Json => {
            let json = json_subscriber::layer()
                .with_writer(writer(is_role))
                .flatten_event(true)
                .with_current_span(false)
                .with_span_list(false)
                .flatten_span_list_on_top_level(true);
            logger.with(json).init();
        }
    }
}

fn format() -> LogFormat {
    let Some(text) = std::env::var(LogFormat::VARIABLE).ok().filter(|text| !text.is_empty()) else {
        return LogFormat::Text;
    };
    LogFormat::parse(&text).unwrap_or_else(|| {
        note(format!("warning: {} cannot be `{text}`; give {}", LogFormat::VARIABLE, LogFormat::EXPECTED));
        LogFormat::Text
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test starts itself again, to have a process that may end.
    #[test]
    fn a_panic_in_any_task_ends_the_process_with_its_message() {
        const MARK: &str = "LAUNCHER_TEST_PANICS";
        if std::env::var_os(MARK).is_some() {
            start(Audience::Role);
            exit_on_panic();
            let runtime = tokio::runtime::Runtime::new().unwrap();
            _ = runtime.block_on(runtime.spawn(async { panic!("out of bounds") }));
            return;
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let ended =
            again.arg("a_panic_in_any_task").env(MARK, "1").env_remove("LAUNCHER_LOG").output().unwrap();
        let log = String::from_utf8_lossy(&ended.stderr);
        assert_eq!(ended.status.code(), Some(PANICKED), "{log}");
        assert!(log.contains("the launcher has a bug") && log.contains("out of bounds"), "{log}");
    }
}
