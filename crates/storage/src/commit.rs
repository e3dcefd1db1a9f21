//! Output folders: attempts write to a hidden folder beside each, and the winners are published together.

mod by_copy;
mod by_rename;
mod checks;
mod lock;
mod manifest;
mod swap_folder;
mod writing;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::time::SystemTime;

use launcher_model::{Location, Problem, WriteOptions, text};
use xxhash_rust::xxh3::xxh3_64;

pub use self::checks::{check_file_name, check_output, check_overlap};
pub use self::lock::Turn;
pub use self::manifest::Winner;
use self::manifest::{Manifest, Move, Replacement, SKIPPED, SUCCESS};
pub use self::writing::Part;
use crate::{Store, Stores, at, unless_missing};

/// A file of this name is in a staging folder for as long as the job uses the folder.
const IN_USE: &str = "in-use";
/// A hidden name takes this much of the output's name, which leaves room for the rest within 255 bytes.
const NAME_BYTES: usize = 100;

/// A hidden folder beside an output, in which attempts write until the winners are published.
///
/// [`prepare`](Self::prepare) comes before the decision to commit and moves nothing.
/// [`commit_all`] comes after it, and can be repeated from wherever a crash left it.
/// [`remove`](Self::remove) comes only once the outcome is on record, since a successor needs the folder's evidence.
#[derive(Clone)]
pub struct Staging {
    stores: Stores,
    output: Location,
    folder: Location,
}

#[derive(Debug)]
pub struct CommitError {
    pub error: io::Error,
    /// Whether another try may succeed, as after a store's outage.
    pub is_transient: bool,
}

impl CommitError {
    /// Gives the commit up: puts back the earlier outputs, as far as their stores allow, and says where things stand.
    pub fn withdraw(self, stagings: &[Staging], ticket: &str) -> Problem {
        let mut message = self.error.to_string();
        for staging in stagings {
            if let Err(error) = staging.withdraw(ticket) {
                message += &format!("; and undoing the commit failed: {error}");
            }
        }
        if self.error.kind() == ErrorKind::NotFound {
            return Problem::new(message).hint("run the job again, and leave its hidden folders alone");
        }
        let folders: Vec<_> = stagings.iter().map(Staging::kept_in).collect();
        Problem::new(message).hint(format!(
            "the job's output is kept in {}; once that is mended, run the job again with -Doutput.overwrite=true",
            folders.join(" and ")
        ))
    }
}

/// Publishes a job's outputs. None is touched before all are known to be whole.
///
/// After an error that lasts, [`CommitError::withdraw`] puts back what was replaced.
pub fn commit_all(stagings: &[Staging], ticket: &str, overwrite: bool) -> Result<(), CommitError> {
    // Buckets come last, since a commit there cannot be withdrawn.
    let mut ordered: Vec<_> = stagings.iter().collect();
    ordered.sort_by_key(|staging| staging.store().renamer().is_none());
    for staging in &ordered {
        staging.explain_commit(match staging.store().renamer() {
            Some(store) => staging.assemble(store, ticket),
            None => staging.check_staged(ticket),
        })?;
    }
    for staging in &ordered {
        staging.explain_commit(match staging.store().renamer() {
            Some(store) => staging.rename_into_place(store, ticket, overwrite),
            None => staging.copy_into_place(ticket),
        })?;
    }
    for staging in &ordered {
        if let Some(store) = staging.store().renamer() {
            staging.explain_commit(staging.mark_table(store, ticket))?;
        }
    }
    Ok(())
}

/// Returns a hidden name beside `output` that no other output shares.
fn beside(output: &Location, suffix: &str) -> Location {
    let name = output.name();
    let mut short = text::head(name, NAME_BYTES);
    if short != name {
        short += &format!("{:016x}", xxh3_64(name.as_bytes()));
    }
    output.parent().join(&format!(".{short}.launcher-{suffix}"))
}

impl Staging {
    pub fn new(stores: &Stores, output: &Location, run: &str) -> Self {
        Self { stores: stores.clone(), output: output.clone(), folder: beside(output, run) }
    }

    /// Makes the staging folder. Whoever cannot read the folder that is to be replaced cannot read this one.
    pub fn create(&self) -> io::Result<()> {
        self.explain(self.make_folder())?;
        self.explain(self.store().write(&self.folder.join(IN_USE), &[]))
    }

    fn make_folder(&self) -> io::Result<()> {
        let store = self.store();
        match store.renamer() {
            Some(file_system) if store.exists(&self.output)? => {
                store.make_private_folder(&self.folder)?;
                file_system.copy_access(&self.output, &self.folder)
            }
            _ => store.make_folders(&self.folder),
        }
    }

    /// Notes, under `ticket`, the files of the attempt that won each task. All must be there, under different names.
    /// No partition that they replace may hold one of the job's `inputs`. `skipped` is the job's list of skipped items.
    pub fn prepare(
        &self,
        ticket: &str,
        winners: &[Winner],
        options: WriteOptions,
        inputs: &[Location],
        skipped: &[u8],
    ) -> io::Result<()> {
        let prepare = || {
            let moves = manifest::moves(self.store().files_in(&self.folder)?, winners, options)?;
            if moves.is_empty() && !options.takes_stdout() && !options.replaces_partitions() {
                checks::check_holds_no_data(self.store(), &self.output)?;
            }
            let mut manifest = Manifest::new(moves, options)?;
            if !skipped.is_empty() {
                self.add_skipped_list(ticket, &mut manifest, skipped)?;
            }
            self.write_manifest(ticket, &manifest, inputs)
        };
        self.explain(prepare())
    }

    /// Each partition gets a copy, since the list must stay for as long as the data that it describes, and no longer.
    fn add_skipped_list(&self, ticket: &str, manifest: &mut Manifest, list: &[u8]) -> io::Result<()> {
        for (index, folder) in manifest.folders.iter_mut().enumerate() {
            if folder.moves.iter().any(|file| file.to.split('/').next() == Some(SKIPPED)) {
                return Err(io::Error::other(format!(
                    "a task left `{SKIPPED}`, a name that the launcher needs; choose another"
                )));
            }
            let from = format!("skipped-{ticket}.{index}");
            self.store().replace(&self.folder.join(&from), list)?;
            folder.moves.push(Move { from, to: SKIPPED.to_owned(), len: list.len() as u64 });
        }
        Ok(())
    }

    fn write_manifest(&self, ticket: &str, manifest: &Manifest, inputs: &[Location]) -> io::Result<()> {
        let store = self.store();
        if manifest.has_partitions {
            checks::check_partitions_unread(&self.stores, &self.output, &manifest.folders, inputs)?;
            checks::check_partitions_alike(store, &self.output, &manifest.folders)?;
        }
        match store.renamer() {
            Some(file_system) => self.prepare_renames(file_system, ticket, manifest)?,
            None => self.check_removable(manifest)?,
        }
        store.replace(&self.manifest(ticket), &serde_json::to_vec(manifest)?)
    }

    fn place_of(&self, folder: &Replacement) -> Location {
        if folder.path.is_empty() { self.output.clone() } else { self.output.join(&folder.path) }
    }

    fn withdraw(&self, ticket: &str) -> io::Result<()> {
        self.explain(match self.store().renamer() {
            Some(store) => self.rename_back(store, ticket),
            None => self.end_turn(),
        })
    }

    pub fn remove(&self) -> io::Result<()> {
        let store = self.store();
        self.explain(self.end_turn())?;
        self.explain(unless_missing(store.remove_file(&self.folder.join(IN_USE))))?;
        self.explain(self.remove_outer_folder())?;
        self.explain(unless_missing(store.remove_folder(&self.folder)))?;
        Ok(())
    }

    /// Returns when the output was published. This is known only for an output on this machine.
    pub fn published_at(&self) -> Option<SystemTime> {
        self.output.on_disk()?.join(SUCCESS).metadata().and_then(|marker| marker.modified()).ok()
    }

    /// Opens a file by which several clients of one job can lock each other out, if the output is on this machine.
    pub fn lock_file(&self) -> Option<File> {
        File::options().write(true).open(self.folder.on_disk()?.join(IN_USE)).ok()
    }

    pub fn output(&self) -> &Location {
        &self.output
    }

    pub fn folder(&self) -> &Location {
        &self.folder
    }

    /// All that [`remove`](Self::remove) may have to remove.
    pub fn hidden_folders(&self) -> Vec<Location> {
        self.outer_folder().into_iter().chain([self.folder.clone()]).collect()
    }

    /// Where the job's output is after a commit that was given up.
    fn kept_in(&self) -> String {
        match self.swap_folder() {
            Ok(swap) if swap != self.folder => format!("{} and {swap}", self.folder),
            _ => self.folder.to_string(),
        }
    }

    fn store(&self) -> &dyn Store {
        self.stores.of(&self.output)
    }

    fn bucket(&self) -> io::Result<crate::store::Bucket> {
        self.stores.bucket(&self.output)
    }

    fn manifest(&self, ticket: &str) -> Location {
        self.folder.join(&format!("manifest-{ticket}.json"))
    }

    fn read_manifest(&self, ticket: &str) -> io::Result<Manifest> {
        let json = unless_missing(self.store().read(&self.manifest(ticket)))?;
        Ok(serde_json::from_slice(&json.ok_or_else(|| self.gone())?)?)
    }

    fn gone(&self) -> io::Error {
        io::Error::new(ErrorKind::NotFound, format!("the job's files are gone from {}", self.folder))
    }

    fn explain<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.map_err(|error| at(format!("cannot write {}", self.output))(error))
    }

    fn explain_commit(&self, result: io::Result<()>) -> Result<(), CommitError> {
        self.explain(result).map_err(|error| CommitError {
            is_transient: self.store().renamer().is_none()
                && matches!(error.kind(), ErrorKind::Other | ErrorKind::NotConnected),
            error,
        })
    }
}
