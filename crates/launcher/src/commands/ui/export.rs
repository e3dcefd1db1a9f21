//! `launcher ui --export` writes a job's page to a file or to stdout.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use launcher_deployer::Error;
use launcher_model::Problem;

use super::tracker::Tracker;
use crate::exit::Exit;
use crate::output::{note, print};

const CAUTION: &str =
    "names the tasks' inputs and shows what failed tasks printed, so read it before you send it on";

pub async fn export(mut tracker: Tracker, file: &Path) -> Result<Exit, Error> {
    let is_stdout = file == Path::new("-");
    let cannot_write = |error: io::Error| {
        let problem = Problem::new(format!("cannot write {}: {error}", file.display()));
        Error::Usage(problem.hint("give `--export` another name, such as `job.html`"))
    };
    if !is_stdout {
        check_replaceable(file).map_err(cannot_write)?;
    }
    let view = tracker.snapshot().await;
    for remark in &view.remarks {
        note(format!("note: {remark}"));
    }
    let page = launcher_ui::export(&view, &logs_command(&tracker));
    if is_stdout {
        print(page)?;
        note(format!("The page {CAUTION}."));
    } else {
        fs::write(file, page).map_err(cannot_write)?;
        note(format!("Wrote {}. It {CAUTION}.", file.display()));
    }
    Ok(Exit::Success)
}

/// Only an earlier page may be replaced, or a file with nothing in it.
fn check_replaceable(file: &Path) -> io::Result<()> {
    if !file.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    File::open(file)?.take(launcher_ui::PAGE_START.len() as u64).read_to_end(&mut start)?;
    if start.is_empty() || start == launcher_ui::PAGE_START.as_bytes() {
        return Ok(());
    }
    Err(io::Error::other("it exists, and is not a job's page"))
}

/// An exported page holds no logs, so it shows the command that finds them.
fn logs_command(tracker: &Tracker) -> String {
    let mut command = format!("launcher logs {}", tracker.id());
    if let Some(folder) = tracker.history_that_it_is_from() {
        let option = format!("-Dhistory.dir={folder}");
        command += &format!(" {}", shlex::try_quote(&option).unwrap_or_default());
    }
    command
}
