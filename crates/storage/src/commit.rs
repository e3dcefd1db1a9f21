use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launcher_model::{AttemptId, Problem};

use crate::{Store, store_of, unless_missing};

/// Refuses an output folder that the job would have to replace without leave.
pub fn check_output(output: &Path, overwrite: bool) -> Result<(), Problem> {
    let is_free = match store_of(output).is_empty(output) {
        Ok(is_empty) => is_empty,
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        Err(error) => {
            let problem = Problem::new(format!("{} cannot be an output folder: {error}", output.display()));
            return Err(problem.hint("write to another path"));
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

/// A hidden folder beside an output, in which attempts write until one rename publishes the winners.
///
/// [`prepare`](Self::prepare) comes before the decision to commit and moves nothing.
/// [`complete`](Self::complete) comes after it, and can be repeated from wherever a crash left it.
#[derive(Clone, Debug)]
pub struct Staging {
    output: PathBuf,
    folder: PathBuf,
}

impl Staging {
    pub fn new(output: &Path, run: &str) -> Self {
        let name = launcher_model::text::head(&output.file_name().unwrap_or_default().to_string_lossy(), 100);
        Self { output: output.to_owned(), folder: output.with_file_name(format!(".{name}.launcher-{run}")) }
    }

    pub fn create(&self) -> io::Result<()> {
        self.explain(self.store().make_folders(&self.folder))
    }

    /// Attempts never make the folder, so one that outlives its job leaves nothing behind.
    pub fn part(&self, attempt: AttemptId) -> PathBuf {
        self.folder.join(format!("attempt-{attempt}"))
    }

    /// Notes, under `ticket`, the attempt that won each task.
    pub fn prepare(&self, ticket: &str, winners: &[AttemptId]) -> io::Result<()> {
        self.explain((|| {
            winners.iter().try_for_each(|&attempt| self.require(&self.part(attempt)))?;
            self.store().make_folders(&self.ready(ticket))?;
            self.store().write(&self.manifest(ticket), &serde_json::to_vec(winners)?)
        })())
    }

    pub fn complete(&self, ticket: &str, overwrite: bool) -> io::Result<()> {
        self.explain(self.assemble(ticket).and_then(|()| self.publish(ticket, overwrite)))?;
        // The output is in place, so what cannot be removed of the old one is no reason to fail.
        _ = self.remove();
        Ok(())
    }

    fn assemble(&self, ticket: &str) -> io::Result<()> {
        let (store, ready) = (self.store(), self.ready(ticket));
        let Some(manifest) = unless_missing(store.read(&self.manifest(ticket)))? else { return Ok(()) };
        for (task, attempt) in serde_json::from_slice::<Vec<AttemptId>>(&manifest)?.into_iter().enumerate() {
            let part = ready.join(format!("part-{task:05}"));
            if unless_missing(store.rename(&self.part(attempt), &part))?.is_none() {
                self.require(&part)?;
            }
        }
        store.write(&ready.join("_SUCCESS"), &[])?;
        store.sync_folder(&ready)?;
        store.remove_file(&self.manifest(ticket))
    }

    fn publish(&self, ticket: &str, overwrite: bool) -> io::Result<()> {
        if !self.is_prepared(ticket)? {
            return Ok(());
        }
        // Once `replaced` exists it is never empty, so no second committer can move the new output away.
        let (store, replaced) = (self.store(), self.folder.join("replaced"));
        if overwrite && !store.exists(&replaced)? {
            unless_missing(store.rename(&self.output, &replaced))?;
            store.make_folders(&replaced.join(".launcher"))?;
        }
        store.rename(&self.ready(ticket), &self.output)
    }

    pub fn remove(&self) -> io::Result<()> {
        self.explain(unless_missing(self.store().remove_folder(&self.folder)).map(drop))
    }

    /// For an output on this machine.
    pub fn published_at(&self) -> Option<SystemTime> {
        self.output.join("_SUCCESS").metadata().and_then(|marker| marker.modified()).ok()
    }

    /// Whether [`complete`](Self::complete) has anything to publish.
    pub fn is_prepared(&self, ticket: &str) -> io::Result<bool> {
        self.store().exists(&self.ready(ticket))
    }

    pub fn output(&self) -> &Path {
        &self.output
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn require(&self, file: &Path) -> io::Result<()> {
        let missing = || io::Error::new(ErrorKind::NotFound, format!("{} is gone", file.display()));
        self.store().exists(file)?.then_some(()).ok_or_else(missing)
    }

    fn store(&self) -> &'static dyn Store {
        store_of(&self.output)
    }

    fn manifest(&self, ticket: &str) -> PathBuf {
        self.folder.join(format!("manifest-{ticket}.json"))
    }

    fn ready(&self, ticket: &str) -> PathBuf {
        self.folder.join(format!("ready-{ticket}"))
    }

    fn explain(&self, result: io::Result<()>) -> io::Result<()> {
        result.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", self.output.display()))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let mut names: Vec<_> =
            fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn prepared(directory: &Path) -> Staging {
        let staging = Staging::new(&directory.join("out"), "run");
        fs::create_dir(&staging.output).unwrap();
        fs::write(staging.output.join("old"), "").unwrap();
        staging.create().unwrap();
        (0..3).for_each(|n| fs::write(staging.part(AttemptId(n)), n.to_string()).unwrap());
        staging.prepare("t", &[AttemptId(2), AttemptId(0)]).unwrap();
        staging
    }

    #[test]
    fn a_successor_completes_a_commit_from_any_point() {
        let crashes: [fn(&Staging); 6] = [
            |_| {},
            |s| fs::rename(s.part(AttemptId(2)), s.ready("t").join("part-00000")).unwrap(),
            |s| s.assemble("t").unwrap(),
            |s| s.assemble("t").and_then(|()| fs::rename(&s.output, s.folder.join("replaced"))).unwrap(),
            |s| s.assemble("t").and_then(|()| s.publish("t", true)).unwrap(),
            |s| s.complete("t", true).unwrap(),
        ];
        for crash in crashes {
            let directory = tempfile::tempdir().unwrap();
            let staging = prepared(directory.path());
            crash(&staging);
            staging.complete("t", true).unwrap();
            assert_eq!(names(directory.path()), ["out"]);
            assert_eq!(names(&staging.output), ["_SUCCESS", "part-00000", "part-00001"]);
            assert_eq!(fs::read_to_string(staging.output.join("part-00000")).unwrap(), "2");
        }
    }

    #[test]
    fn output_that_appeared_meanwhile_is_kept_and_so_is_ours() {
        let directory = tempfile::tempdir().unwrap();
        let staging = prepared(directory.path());
        assert!(staging.complete("t", false).is_err());
        assert_eq!(names(&staging.output), ["old"]);
        assert_eq!(names(&staging.ready("t")).len(), 3);
    }
}
