//! The launcher. It is the command line, and it also runs as each of a job's own processes.
//!
//! It is linked twice. `launcher` uses the system's libraries, which a client needs for Kerberos and for its site's
//! users and host names. `launcher-static` needs none, so it is what pods and containers get.

mod arguments;
mod calls;
mod commands;
mod configuration;
mod document;
mod exit;
mod interrupt;
mod listing;
mod logging;
mod lookup;
mod output;
mod printed;
mod program;
mod progress;
mod registry;
mod relay;
mod replay;
mod report;
mod roles;
mod sites;
mod skipped;
mod task_log;

use std::process::ExitCode;

use launcher_deployer::Error;
use launcher_model::Problem;
use launcher_runtime::inheritance;

use crate::arguments::{Arguments, Command, Image};
use crate::exit::Exit;
use crate::logging::Audience;
use crate::output::{note, print};
use crate::roles::Role;

pub fn main() -> ExitCode {
    launcher_runtime::binary::avoid_name_service_modules();
    let command = Arguments::from_environment().command;
    match &command {
        Command::Internal(Role::Helper(helper)) => return helper.run().unwrap_or_else(role_failure),
        Command::Internal(_) => inheritance::reset_signals(),
        _ => inheritance::reset_sigchld(),
    }
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    logging::start(match command {
        Command::Internal(Role::Replay { .. }) => Audience::Replay,
        Command::Internal(_) | Command::Operator(_) => Audience::Role,
        _ => Audience::Command,
    });
    logging::exit_on_panic();
    // The heavy work is in tasks' processes and on blocking threads, so two threads suffice on any machine.
    let runtime = match tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => {
            note(format!("error: cannot start: {error}"));
            return ExitCode::FAILURE;
        }
    };
    let code = runtime.block_on(dispatch(command));
    // A thread that is stuck on a pipe must not hold up the exit.
    runtime.shutdown_background();
    logging::drain();
    launcher_runtime::process::exit_at_once(code)
}

fn role_failure(error: impl std::fmt::Display) -> ExitCode {
    logging::drain();
    note(format!("error: {error:#}"));
    ExitCode::FAILURE
}

async fn dispatch(command: Command) -> ExitCode {
    let result = match command {
        Command::Run(arguments) => commands::run(*arguments).await,
        Command::Status(arguments) => commands::status(arguments).await,
        Command::List(arguments) => commands::list(arguments).await,
        Command::Logs(arguments) => commands::logs(arguments).await,
        Command::Replay(arguments) => commands::replay(*arguments).await,
        Command::Ui(arguments) => commands::ui(arguments).await,
        Command::Cancel(arguments) => commands::cancel(arguments).await,
        Command::Delete(arguments) => commands::delete(arguments).await,
        Command::Trigger(arguments) => commands::trigger(&arguments).await,
        Command::Version(format) => commands::version(format),
        Command::Savepoint(arguments) => commands::savepoint(arguments).await,
        Command::Stop(arguments) => commands::stop(arguments).await,
        Command::Checkpoint { .. } => Err(Error::Usage(
            Problem::new("Flink's `checkpoint` is not offered").hint("use `launcher savepoint ID DIR`"),
        )),
        Command::Info(arguments) => commands::info(&arguments).await,
        Command::Config(arguments) => commands::config(&arguments),
        Command::Doctor(arguments) => commands::doctor(&arguments).await,
        Command::Init { folder } => commands::init(&folder),
        Command::Image(Image::Push(arguments)) => commands::push_image(&arguments).await,
        Command::Operator(arguments) => commands::operator(arguments).await,
        Command::Schema => output::print_json(&launcher_jobfile::schema()).map(|()| Exit::Success),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::definition(), "launcher", &mut script);
            print(script).map(|()| Exit::Success)
        }
        Command::Internal(role) => return role.run().await.unwrap_or_else(role_failure),
    };
    let exit = result.unwrap_or_else(|error| {
        note(format!("error: {error}"));
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
}
