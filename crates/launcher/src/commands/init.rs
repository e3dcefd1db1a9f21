use std::fs;
use std::path::Path;

use launcher_deployer::Error;
use launcher_model::Problem;

use crate::Exit;
use crate::output::note;

macro_rules! example_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../../examples/wordcount/", $name)))),*] };
}

const FILES: [(&str, &str); 3] = example_files!("wordcount.yaml", "books/harbour.txt", "books/orchard.txt");

pub fn init(folder: &Path) -> Result<Exit, Error> {
    let files = FILES.map(|(name, content)| (folder.join(name), content));
    let differs = |(file, content): &&(std::path::PathBuf, &str)| {
        file.exists() && fs::read(file).ok().as_deref() != Some(content.as_bytes())
    };
    if let Some((file, _)) = files.iter().find(differs) {
        let problem = Problem::new(format!("{} exists already", file.display()));
        return Err(Error::Usage(problem.hint("name another folder: `launcher init DIR`")));
    }
    for (file, content) in &files {
        file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, content)).map_err(
            |error| {
                Error::Usage(
                    Problem::new(format!("cannot write {}: {error}", file.display()))
                        .hint("name a folder that you can write to"),
                )
            },
        )?;
    }
    note(format!(
        "Wrote an example job. Run it with:\n  launcher run {}",
        files[0].0.strip_prefix(".").unwrap_or(&files[0].0).display()
    ));
    Ok(Exit::Success)
}
