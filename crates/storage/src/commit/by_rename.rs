//! The commit on a file system: the winners move into one folder, and one rename makes that the output.

use std::collections::HashSet;
use std::io;

use launcher_model::Location;

use super::Staging;
use super::manifest::{Move, SUCCESS, first_missing, targets};
use crate::store::Renamer;
use crate::unless_missing;

/// A folder of this name keeps `replaced` from being empty, so no second committer can rename onto it.
const GUARD: &str = ".launcher";

impl Staging {
    /// Gathers the winners in one folder, and checks that it is whole. The output is not touched.
    pub(super) fn assemble(&self, store: &dyn Renamer, ticket: &str) -> io::Result<()> {
        let moves = self.read_manifest(ticket)?;
        let ready = self.ready(ticket);
        if !store.exists(&ready)? {
            return if self.is_published(store, &moves)? { Ok(()) } else { Err(self.gone()) };
        }
        let mut folders = HashSet::from([ready.clone()]);
        for file in &moves {
            let target = ready.join(&file.to);
            let mut folder = target.parent();
            if !folders.contains(&folder) {
                store.make_folders(&folder)?;
                // The loop ends at `ready` at the latest, which is known from the start.
                while folders.insert(folder.clone()) {
                    folder = folder.parent();
                }
            }
            // A predecessor may have moved it.
            unless_missing(store.rename(&self.folder.join(&file.from), &target))?;
        }
        if first_missing(store.files_in(&ready)?, targets(&moves)).is_some() {
            return Err(self.gone());
        }
        store.write(&ready.join(SUCCESS), &[])?;
        unless_missing(store.copy_access(&self.output, &ready))?;
        folders.iter().try_for_each(|folder| store.sync_folder(folder))
    }

    pub(super) fn rename_into_place(
        &self,
        store: &dyn Renamer,
        ticket: &str,
        overwrite: bool,
    ) -> io::Result<()> {
        if !store.exists(&self.ready(ticket))? {
            return self.assemble(store, ticket);
        }
        let replaced = self.replaced();
        if overwrite && !store.exists(&replaced)? {
            unless_missing(store.rename(&self.output, &replaced))?;
        }
        store.make_folders(&replaced.join(GUARD))?;
        store.rename(&self.ready(ticket), &self.output)?;
        // The rename has happened. A folder that may be written but not read cannot be opened for this.
        match store.sync_folder(&self.output.parent()) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            synced => synced,
        }
    }

    pub(super) fn rename_back(&self, store: &dyn Renamer, ticket: &str) -> io::Result<()> {
        let replaced = self.replaced();
        if !store.exists(&replaced)? {
            return Ok(());
        }
        if !store.exists(&self.ready(ticket))? && self.is_published(store, &self.read_manifest(ticket)?)? {
            store.rename(&self.output, &self.ready(ticket))?;
        }
        store.remove_folder(&replaced.join(GUARD))?;
        if store.is_empty(&replaced)? {
            store.remove_folder(&replaced)
        } else {
            store.rename(&replaced, &self.output)
        }
    }

    /// A missing `ready` folder does not prove the commit, since someone may have removed it. The guard, which is
    /// made just before the last rename, must exist, and the output must hold all of this job's files.
    fn is_published(&self, store: &dyn Renamer, moves: &[Move]) -> io::Result<bool> {
        if !store.exists(&self.replaced().join(GUARD))? {
            return Ok(false);
        }
        let present = unless_missing(store.files_in(&self.output))?.unwrap_or_default();
        Ok(first_missing(present, targets(moves).chain([(SUCCESS, 0)])).is_none())
    }

    fn replaced(&self) -> Location {
        self.folder.join("replaced")
    }

    pub(super) fn ready(&self, ticket: &str) -> Location {
        self.folder.join(&format!("ready-{ticket}"))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;
    use std::path::Path;

    use launcher_model::AttemptId;

    use super::*;
    use crate::{Stores, Winner, commit_all};

    fn names(folder: &Location) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(folder.path())
            .unwrap()
            .map(|e| e.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    fn attempt(staging: &Staging, number: u64) -> io::Result<Winner> {
        let attempt = AttemptId(number);
        let file = staging.add_file(attempt, Path::new(&format!("d/{number}")), 0o644, &mut &b"file"[..])?;
        let mut part = staging.part(attempt, None);
        write!(part, "{number}")?;
        Ok(Winner { attempt, staged: file.wrapping_add(part.finish()?) })
    }

    fn prepared_as(directory: &Path, name: &str) -> Staging {
        let staging =
            Staging::new(&Stores::from_environment(), &Location::parse(directory.join(name)), "run");
        fs::create_dir(staging.output.path()).unwrap();
        fs::write(staging.output.join("old").path(), "").unwrap();
        staging.create().unwrap();
        let attempts = [0, 1, 2].map(|number| attempt(&staging, number).unwrap());
        staging.prepare("t", &[attempts[2], attempts[0]], None).unwrap();
        staging
    }

    fn prepared(directory: &Path) -> Staging {
        prepared_as(directory, "out")
    }

    fn commit(staging: &Staging, overwrite: bool) -> io::Result<()> {
        commit_all(std::slice::from_ref(staging), "t", overwrite).map_err(|failure| failure.error)
    }

    #[test]
    fn a_successor_never_takes_missing_files_for_finished_work() {
        let losses: [fn(&Staging) -> io::Result<()>; 4] = [
            |s| fs::remove_dir_all(s.folder.path()),
            |s| fs::remove_dir(s.ready("t").path()),
            |s| fs::remove_file(s.folder.join("attempt-0-0.files/d/0").path()),
            |s| fs::write(s.folder.join("attempt-0-2.stdout").path(), ""),
        ];
        for loss in losses {
            let directory = tempfile::tempdir().unwrap();
            let staging = prepared(directory.path());
            loss(&staging).unwrap();
            assert!(commit(&staging, true).unwrap_err().to_string().contains("files are gone"));
            assert_eq!(names(&staging.output), ["old"]);
        }
    }

    #[test]
    fn when_one_output_cannot_be_published_the_others_are_put_back() {
        let directory = tempfile::tempdir().unwrap();
        let stagings = ["a", "b"].map(|name| prepared_as(directory.path(), name));
        // A file in this place makes the second output's renames fail.
        fs::write(stagings[1].replaced().path(), "").unwrap();
        assert!(commit_all(&stagings, "t", true).is_err());
        assert!(stagings[0].output.join(SUCCESS).path().exists());
        stagings[0].withdraw("t").unwrap();
        assert_eq!(stagings.each_ref().map(|staging| names(&staging.output)), [["old"], ["old"]]);
        assert_eq!(names(&stagings[0].ready("t")).len(), 4);
    }

    #[test]
    fn outputs_whose_long_names_begin_alike_have_their_own_hidden_folders() {
        let folder = |end: &str| {
            Staging::new(&Stores::from_environment(), &Location::parse("x".repeat(200) + end), "run").folder
        };
        assert_ne!(folder("a"), folder("b"));
    }

    #[test]
    fn a_successor_completes_a_commit_from_any_point() {
        type Progress = fn(&Staging, &dyn Renamer) -> io::Result<()>;
        let crashes: [Progress; 5] = [
            |_, _| Ok(()),
            |s, _| {
                fs::rename(s.folder.join("attempt-0-2.stdout").path(), s.ready("t").join("part-00000").path())
            },
            |s, disk| s.assemble(disk, "t"),
            |s, disk| {
                s.assemble(disk, "t")
                    .and_then(|()| fs::rename(s.output.path(), s.folder.join("replaced").path()))
            },
            |s, _| commit(s, true),
        ];
        for crash in crashes {
            let directory = tempfile::tempdir().unwrap();
            let staging = prepared(directory.path());
            crash(&staging, staging.store().renamer().unwrap()).unwrap();
            commit(&staging, true).unwrap();
            staging.remove().unwrap();
            assert_eq!(names(&Location::parse(directory.path())), ["out"]);
            assert_eq!(names(&staging.output), ["_SUCCESS", "d", "part-00000", "part-00001"]);
            assert_eq!(names(&staging.output.join("d")), ["0", "2"]);
            assert_eq!(fs::read_to_string(staging.output.join("part-00000").path()).unwrap(), "2");
        }
    }

    #[test]
    fn output_that_appeared_meanwhile_is_kept_and_so_is_ours() {
        let directory = tempfile::tempdir().unwrap();
        let staging = prepared(directory.path());
        assert!(commit(&staging, false).is_err());
        assert_eq!(names(&staging.output), ["old"]);
        assert_eq!(names(&staging.ready("t")).len(), 4);
    }

    #[test]
    fn an_attempt_that_outlives_its_job_leaves_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let staging = prepared(directory.path());
        commit(&staging, true).unwrap();
        staging.remove().unwrap();
        assert!(attempt(&staging, 7).is_err());
        assert_eq!(names(&Location::parse(directory.path())), ["out"]);
    }
}
