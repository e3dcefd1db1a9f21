//! `replay --shell`: the user's shell takes the place of a task's command.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;

use launcher_runtime::blocking::block_in_place;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::{Attempt, Feed};

/// The shell gets the folder and the variables that `command` has.
pub async fn open_shell(
    attempt: &Attempt,
    command: Command,
    input: Feed,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let command = command.into_std();
    let stdin = attempt.folder().join("stdin");
    block_in_place(|| input.write_to(File::create(&stdin)?, cancel))?;
    let run = attempt.folder().join("run");
    fs::OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o700)
        .open(&run)?
        .write_all(&script_for(&command))?;

    let mut shell = Command::new(std::env::var_os("SHELL").unwrap_or("sh".into()));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
        .current_dir(attempt.work_folder())
        .env("LAUNCHER_STDIN", &stdin)
        .env("LAUNCHER_RUN", &run)
        .kill_on_drop(true);
    _ = writeln!(
        io::stderr(),
        "This is the task's folder, with read-only copies of its files, until you exit. Its input is in $LAUNCHER_STDIN, and $LAUNCHER_RUN runs its command on that."
    );
    cancel.run_until_cancelled(shell.status()).await.transpose().map(drop)
}

fn script_for(command: &std::process::Command) -> Vec<u8> {
    let mut script = b"#!/bin/sh\nexec".to_vec();
    for word in [command.get_program()].into_iter().chain(command.get_args()) {
        let between_quotes: Vec<_> = word.as_bytes().split(|&byte| byte == b'\'').collect();
        script.extend([b" '", &between_quotes.join(&br"'\''"[..])[..], b"'"].concat());
    }
    script.extend(b" <\"$LAUNCHER_STDIN\"\n");
    script
}
