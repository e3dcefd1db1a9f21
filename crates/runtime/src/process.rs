//! This process: starting it again in another role, and the signals that stop it.

use std::io::{self, Write};

use std::process::{Command, ExitCode};

use tokio::signal::unix::{SignalKind, signal};

use crate::binary::own_binary;

/// The command `launcher internal ROLE`.
pub fn role_command(role: &str) -> io::Result<Command> {
    let mut command = Command::new(own_binary()?);
    command.args(["internal", role]);
    Ok(command)
}

/// Ends the process without running libraries' destructors. Kerberos's would abort a thread that is still within it.
pub fn exit_at_once(code: ExitCode) -> ! {
    _ = io::stdout().flush();
    let number = (0..=u8::MAX).find(|&number| ExitCode::from(number) == code).unwrap_or(1);
    // SAFETY: `_exit` only ends the process.
    #[allow(unsafe_code, reason = "the standard library has no exit without destructors")]
    unsafe {
        libc::_exit(number.into())
    }
}

/// Resolves on SIGTERM or SIGINT. Both are caught from this call on.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
