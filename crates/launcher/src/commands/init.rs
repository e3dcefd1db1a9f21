//! `launcher init` writes an example job with its input.

use std::path::Path;
use std::{fs, io};

use launcher_deployer::Error;
use launcher_model::Problem;

use crate::exit::Exit;
use crate::output::note;

macro_rules! example_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../../examples/wordcount/", $name)))),*] };
}

const FILES: [(&str, &str); 3] = example_files!("wordcount.yaml", "books/harbour.txt", "books/orchard.txt");

pub fn init(folder: &Path) -> Result<Exit, Error> {
    let files = FILES.map(|(name, content)| (folder.join(name), content));
    for (file, content) in &files {
        if file.exists() && !fs::read(file).is_ok_and(|found| found == content.as_bytes()) {
            let problem = Problem::new(format!("{} exists already", file.display()));
            return Err(Error::Usage(problem.hint("name another folder: `launcher init DIR`")));
        }
    }
    for (file, content) in &files {
        if let Err(error) = write(file, content) {
            let problem = Problem::new(format!("cannot write {}: {error}", file.display()));
            return Err(Error::Usage(problem.hint("name a folder that you can write to")));
        }
    }
    let (job_file, _) = &files[0];
    let job_file = job_file.strip_prefix(".").unwrap_or(job_file);
    note(format!("Wrote an example job. Run it with:\n  launcher run {}", job_file.display()));
    Ok(Exit::Success)
}

fn write(file: &Path, content: &str) -> io::Result<()> {
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(file, content)
}
