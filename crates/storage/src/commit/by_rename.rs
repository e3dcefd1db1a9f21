//! The commit on a file system: the winners move into one folder, and one rename makes that the output.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::Staging;
use super::manifest::SUCCESS;
use crate::store::Renamer;
use crate::unless_missing;

impl Staging {
    pub(super) fn assemble(&self, store: &dyn Renamer, ticket: &str) -> io::Result<()> {
        let Some(moves) = self.read_manifest(ticket)? else { return Ok(()) };
        let ready = self.ready(ticket);
        let mut folders = BTreeSet::from([ready.clone()]);
        for file in moves {
            let target = ready.join(&file.to);
            if let Some(folder) = target.parent().filter(|&folder| !folders.contains(folder)) {
                store.make_folders(folder)?;
                folders.extend(folder.ancestors().take_while(|&outer| outer != ready).map(PathBuf::from));
            }
            if unless_missing(store.rename(&self.folder.join(&file.from), &target))?.is_none()
                && !store.exists(&target)?
            {
                return Err(io::Error::new(io::ErrorKind::NotFound, format!("{} is gone", target.display())));
            }
        }
        store.write(&ready.join(SUCCESS), &[])?;
        folders.iter().try_for_each(|folder| store.sync_folder(folder))?;
        store.remove_file(&self.manifest(ticket))
    }

    pub(super) fn publish(&self, store: &dyn Renamer, ticket: &str, overwrite: bool) -> io::Result<()> {
        if !self.is_prepared(ticket)? {
            return Ok(());
        }
        // Once `replaced` exists it is never empty, so no second committer can move the new output away.
        let replaced = self.folder.join("replaced");
        if overwrite && !store.exists(&replaced)? {
            unless_missing(store.rename(&self.output, &replaced))?;
            store.make_folders(&replaced.join(".launcher"))?;
        }
        store.rename(&self.ready(ticket), &self.output)
    }

    /// On a file system, whether [`complete`](Self::complete) has anything to publish.
    pub fn is_prepared(&self, ticket: &str) -> io::Result<bool> {
        self.store().exists(&self.ready(ticket))
    }

    pub(super) fn ready(&self, ticket: &str) -> PathBuf {
        self.folder.join(format!("ready-{ticket}"))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;
    use std::path::Path;

    use launcher_model::AttemptId;

    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let mut names: Vec<_> =
            fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn attempt(staging: &Staging, number: u64) -> io::Result<()> {
        staging.add_file(AttemptId(number), Path::new(&format!("d/{number}")), &mut &b"file"[..])?;
        let mut part = staging.part(AttemptId(number), None);
        write!(part, "{number}").and_then(|()| part.finish())
    }

    fn prepared(directory: &Path) -> Staging {
        let staging = Staging::new(&directory.join("out"), "run");
        fs::create_dir(&staging.output).unwrap();
        fs::write(staging.output.join("old"), "").unwrap();
        staging.create().unwrap();
        (0..3).for_each(|number| attempt(&staging, number).unwrap());
        staging.prepare("t", &[AttemptId(2), AttemptId(0)], None).unwrap();
        staging
    }

    #[test]
    fn a_successor_completes_a_commit_from_any_point() {
        type Progress = fn(&Staging, &dyn Renamer) -> io::Result<()>;
        let crashes: [Progress; 6] = [
            |_, _| Ok(()),
            |s, _| fs::rename(s.folder.join("attempt-0-2.stdout"), s.ready("t").join("part-00000")),
            |s, disk| s.assemble(disk, "t"),
            |s, disk| s.assemble(disk, "t").and_then(|()| fs::rename(&s.output, s.folder.join("replaced"))),
            |s, disk| s.assemble(disk, "t").and_then(|()| s.publish(disk, "t", true)),
            |s, _| s.complete("t", true),
        ];
        for crash in crashes {
            let directory = tempfile::tempdir().unwrap();
            let staging = prepared(directory.path());
            crash(&staging, staging.store().renamer().unwrap()).unwrap();
            staging.complete("t", true).unwrap();
            assert_eq!(names(directory.path()), ["out"]);
            assert_eq!(names(&staging.output), ["_SUCCESS", "d", "part-00000", "part-00001"]);
            assert_eq!(names(&staging.output.join("d")), ["0", "2"]);
            assert_eq!(fs::read_to_string(staging.output.join("part-00000")).unwrap(), "2");
        }
    }

    #[test]
    fn output_that_appeared_meanwhile_is_kept_and_so_is_ours() {
        let directory = tempfile::tempdir().unwrap();
        let staging = prepared(directory.path());
        assert!(staging.complete("t", false).is_err());
        assert_eq!(names(&staging.output), ["old"]);
        assert_eq!(names(&staging.ready("t")).len(), 4);
    }

    #[test]
    fn an_attempt_that_outlives_its_job_leaves_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let staging = prepared(directory.path());
        staging.complete("t", true).unwrap();
        assert!(attempt(&staging, 7).is_err());
        assert_eq!(names(directory.path()), ["out"]);
    }
}
