//! The launcher's own log, on stderr.

use launcher_config::value::{LogFormat, OptionType};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::output::note;

/// A role is a process that nobody watches, so it says more than a command, and says when.
pub fn start(is_role: bool) {
    let default = if is_role { "warn,launcher=info,kube=off" } else { "launcher=warn" };
    let filter = EnvFilter::try_from_env("LAUNCHER_LOG").unwrap_or_else(|_| default.into());
    let logger = tracing_subscriber::registry().with(filter);
    let text =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_target(false);
    match format() {
        LogFormat::Text if is_role => logger.with(text).init(),
        LogFormat::Text => logger.with(text.without_time()).init(),
        LogFormat::Json => {
            let json = json_subscriber::layer().with_writer(std::io::stderr).flatten_event(true);
            logger
                .with(
                    json.with_current_span(false).with_span_list(false).flatten_span_list_on_top_level(true),
                )
                .init();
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
