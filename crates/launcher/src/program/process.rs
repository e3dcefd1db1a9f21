//! The command that runs a program's `main` on the client.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use launcher_config::{Config, options};
use launcher_model::{Problem, text};
use launcher_program::{check_platform, find_libraries};
use launcher_runtime::binary::own_binary;
use tokio::process::Command;

use crate::arguments::JobCall;

const CHOICES: &str = "name a `.yaml` or `.yml` file, a `.py` script, or a program built on the SDK";

pub fn command(call: &JobCall, config: &Config, may_use_stdout: bool) -> Result<Command, Problem> {
    // A bare name would be looked up in `$PATH`.
    let file = Path::new(".").join(call.file());
    let mut command;
    if is_python(&file) && file.is_file() && !names_its_interpreter(&file) {
        command = Command::new(python());
        command.arg(file);
    } else {
        check_executable(call.file())?;
        check_platform(&file)?;
        command = Command::new(file);
    }
    command.args(call.arguments()).kill_on_drop(true);
    if config.get(&options::SILENCE_STDOUT) {
        command.stdout(Stdio::null());
    } else if !may_use_stdout {
        command.stdout(io::stderr());
    }
    find_libraries(&mut command, &call.dependency_base, &call.dependencies)?;
    Ok(command)
}

pub fn is_python(file: &Path) -> bool {
    file.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("py"))
}

fn names_its_interpreter(script: &Path) -> bool {
    let mut start = [0; 2];
    let read = File::open(script).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"#!" && check_executable(script).is_ok()
}

/// The wheel puts the launcher beside the interpreter that has its Python package.
fn python() -> PathBuf {
    let beside = own_binary().map(|binary| binary.with_file_name("python3"));
    beside.ok().filter(|python| python.is_file()).unwrap_or_else(|| "python3".into())
}

pub fn cannot_start(file: &Path, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        ErrorKind::NotFound if is_python(file) => {
            "its interpreter is missing here; install Python 3.10 or later"
        }
        ErrorKind::NotFound => "its loader or interpreter is missing here; build it for this system",
        _ => "check its permissions, and that $TMPDIR can be written",
    };
    Problem::new(format!("cannot start {}: {error}", file.display())).hint(hint)
}

pub fn check_executable(file: &Path) -> Result<(), Problem> {
    let name = text::head(&file.to_string_lossy(), 300);
    match file.metadata() {
        Ok(metadata) if metadata.is_file() && metadata.permissions().mode() & 0o100 != 0 => Ok(()),
        Ok(_) => {
            Err(Problem::new(format!("{name} is not a job file, and not an executable file")).hint(CHOICES))
        }
        Err(error) => Err(Problem::new(format!("cannot read {name}: {error}"))
            .hint(format!("{CHOICES}; `launcher init` writes an example"))),
    }
}
