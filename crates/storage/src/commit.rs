mod by_copy;
mod by_rename;
mod manifest;

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launcher_model::{AttemptId, Compression, Problem};

use self::manifest::{EMPTY_STDOUT, FILES, Move, STDOUT, SUCCESS, staged_name};
use crate::compression::compressed;
use crate::{NewFile, Store, at, store_of, unless_missing};

/// Is in a staging folder for as long as the job has a use for it.
const IN_USE: &str = "in-use";

/// Refuses an output folder that the job would have to replace without leave.
pub fn check_output(output: &Path, overwrite: bool) -> Result<(), Problem> {
    let is_free = match store_of(output).is_empty(output) {
        Ok(is_empty) => is_empty,
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        Err(error) => {
            let problem = Problem::new(format!("{} cannot be an output folder: {error}", output.display()));
            return Err(problem.hint("check the path and your access to it, or write to another"));
        }
    };
    if is_free || overwrite {
        return Ok(());
    }
    Err(Problem::new(format!("the output {} already exists", output.display()))
        .hint("write to another folder, or replace it with -Doutput.overwrite=true"))
}

/// Refuses an output folder whose replacement would take one of the job's `own` files with it.
pub fn check_overlap<'a>(output: &Path, own: impl IntoIterator<Item = &'a Path>) -> Result<(), Problem> {
    let Ok(folder) = store_of(output).canonical(output) else { return Ok(()) };
    let is_inside = |path: &&Path| {
        path.starts_with(&folder)
            || store_of(path).canonical(path).is_ok_and(|real| real.starts_with(&folder))
    };
    match own.into_iter().find(is_inside) {
        None => Ok(()),
        Some(path) => Err(Problem::new(format!(
            "the output {} holds {}, which the job uses",
            output.display(),
            path.display()
        ))
        .hint("write to a folder of its own")),
    }
}

/// A hidden folder beside an output, in which attempts write until the winners are published.
///
/// [`prepare`](Self::prepare) comes before the decision to commit and moves nothing.
/// [`complete`](Self::complete) comes after it, and can be repeated from wherever a crash left it.
#[derive(Clone, Debug)]
pub struct Staging {
    output: PathBuf,
    folder: PathBuf,
}

/// An attempt's stdout. Finishing it ends the attempt's writing.
pub struct Part {
    staging: Staging,
    attempt: AttemptId,
    compression: Option<Compression>,
    file: Option<Box<dyn NewFile>>,
}

impl Staging {
    pub fn new(output: &Path, run: &str) -> Self {
        let name = launcher_model::text::head(&output.file_name().unwrap_or_default().to_string_lossy(), 100);
        Self { output: output.to_owned(), folder: output.with_file_name(format!(".{name}.launcher-{run}")) }
    }

    pub fn create(&self) -> io::Result<()> {
        let store = self.store();
        self.explain(
            store.make_folders(&self.folder).and_then(|()| store.write(&self.folder.join(IN_USE), &[])),
        )
    }

    pub fn part(&self, attempt: AttemptId, compression: Option<Compression>) -> Part {
        Part { staging: self.clone(), attempt, compression, file: None }
    }

    /// `name` is the file's path within the output.
    pub fn add_file(&self, attempt: AttemptId, name: &Path, content: &mut dyn Read) -> io::Result<()> {
        let added = (|| {
            name.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8; choose another"))?;
            let path = self.folder.join(staged_name(attempt, FILES)).join(name);
            self.store().make_folders(path.parent().unwrap_or(&self.folder))?;
            let mut file = self.store().create(&path)?;
            io::copy(&mut io::BufReader::with_capacity(1 << 16, content), &mut file)
                .and_then(|_| file.finish())
        })();
        self.explain(added.map_err(at(name.display())))
    }

    /// Removes what an attempt that does not count has written.
    pub fn discard(&self, attempt: AttemptId) {
        let staged = |kind| self.folder.join(staged_name(attempt, kind));
        if self.check_in_use().is_ok() {
            _ = self.store().remove_file(&staged(STDOUT));
            _ = self.store().remove_folder(&staged(FILES));
        }
    }

    /// An attempt can outlive its job and write after the removal. Then it is the one to remove the folder again.
    fn check_in_use(&self) -> io::Result<()> {
        if self.store().exists(&self.folder.join(IN_USE))? {
            return Ok(());
        }
        self.remove()?;
        Err(io::Error::other(format!("{} has been removed", self.folder.display())))
    }

    /// Notes, under `ticket`, the files of the attempt that won each task. Their names must not clash.
    pub fn prepare(
        &self,
        ticket: &str,
        winners: &[AttemptId],
        compression: Option<Compression>,
    ) -> io::Result<()> {
        self.explain((|| {
            let moves = manifest::moves(self.store().files_in(&self.folder)?, winners, compression)?;
            self.store().make_folders(&self.ready(ticket))?;
            self.store().write(&self.manifest(ticket), &serde_json::to_vec(&moves)?)
        })())
    }

    pub fn complete(&self, ticket: &str, overwrite: bool) -> io::Result<()> {
        self.explain(match self.store().renamer() {
            Some(store) => self.assemble(store, ticket).and_then(|()| self.publish(store, ticket, overwrite)),
            None => self.copy_into_place(ticket, overwrite),
        })?;
        // The output is in place, so what cannot be removed of the old one is no reason to fail.
        _ = self.remove();
        Ok(())
    }

    pub fn remove(&self) -> io::Result<()> {
        self.explain((|| {
            unless_missing(self.store().remove_file(&self.folder.join(IN_USE)))?;
            unless_missing(self.store().remove_folder(&self.folder)).map(drop)
        })())
    }

    /// For an output on this machine.
    pub fn published_at(&self) -> Option<SystemTime> {
        self.output.join(SUCCESS).metadata().and_then(|marker| marker.modified()).ok()
    }

    pub fn output(&self) -> &Path {
        &self.output
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn store(&self) -> &'static dyn Store {
        store_of(&self.output)
    }

    fn manifest(&self, ticket: &str) -> PathBuf {
        self.folder.join(format!("manifest-{ticket}.json"))
    }

    /// `None` once its moves are done.
    fn read_manifest(&self, ticket: &str) -> io::Result<Option<Vec<Move>>> {
        let json = unless_missing(self.store().read(&self.manifest(ticket)))?;
        Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    fn explain<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.map_err(|error| at(format!("cannot write {}", self.output.display()))(error))
    }
}

impl Part {
    fn take_file(&mut self, kind: &str) -> io::Result<Box<dyn NewFile>> {
        let create = || {
            let path = self.staging.folder.join(staged_name(self.attempt, kind));
            compressed(self.staging.store().create(&path)?, self.compression)
        };
        self.file.take().map_or_else(create, Ok)
    }

    pub fn finish(mut self) -> io::Result<()> {
        let finished = self.take_file(EMPTY_STDOUT).and_then(NewFile::finish);
        self.staging.explain(finished.and_then(|()| self.staging.check_in_use()))
    }
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.take_file(STDOUT).and_then(|file| self.file.insert(file).write(bytes));
        self.staging.explain(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
