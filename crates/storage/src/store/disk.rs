//! A disk of this machine, or a volume that it mounts.

mod access;
mod listing;
mod reading;
mod removal;
mod replacing;
mod writing;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use launcher_model::{InputFile, Location};
use walkdir::WalkDir;

pub use self::listing::{Listed, list, list_on_disk, normalize};
pub use self::reading::describe;
pub use self::removal::remove_tree;
use super::{InputReader, NewFile, Renamer, Store, within_folder_mode};
use crate::unless_missing;

pub struct OnDisk;

impl Store for OnDisk {
    fn exists(&self, path: &Location) -> io::Result<bool> {
        path.path().try_exists()
    }

    fn is_empty(&self, folder: &Location) -> io::Result<bool> {
        Ok(fs::read_dir(folder.path())?.next().is_none())
    }

    fn canonical(&self, path: &Location) -> io::Result<Location> {
        path.path().canonicalize().map(Location::Disk)
    }

    fn files_in(&self, folder: &Location) -> io::Result<Vec<(String, u64)>> {
        let folder = folder.path();
        let mut files = Vec::new();
        for found in WalkDir::new(folder) {
            // Attempts that lost may remove their files at any time.
            let Some(found) = unless_missing(found.map_err(io::Error::from))? else { continue };
            let Some(metadata) = unless_missing(found.metadata().map_err(io::Error::from))? else { continue };
            if metadata.is_file() {
                let name = found.path().strip_prefix(folder).map_err(io::Error::other)?;
                files.push((name.to_string_lossy().into_owned(), metadata.len()));
            }
        }
        Ok(files)
    }

    fn open(&self, file: &Location, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let mut file = File::open(file.path())?;
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(offset))?;
        Ok((Box::new(file), length))
    }

    fn open_input(
        &self,
        path: &Location,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>> {
        Ok(Box::new(reading::Reader::open(path.path(), listed, wanted.start)?))
    }

    fn create_with_mode(&self, file: &Location, mode: u32) -> io::Result<Box<dyn NewFile>> {
        let file = file.path();
        let around = access::folder_around(file)?;
        let permitted = within_folder_mode(mode, around.mode());
        let created = File::options().write(true).create(true).truncate(true).mode(permitted).open(file)?;
        access::keep_readers(file, mode, &around);
        Ok(Box::new(writing::DurableFile::new(created)))
    }

    fn make_folders(&self, folder: &Location) -> io::Result<()> {
        let folder = folder.path();
        let around = access::folder_around(folder)?;
        let missing: Vec<_> = folder.ancestors().take_while(|outer| !outer.exists()).collect();
        DirBuilder::new().recursive(true).mode(within_folder_mode(0o777, around.mode())).create(folder)?;
        for made in missing {
            access::keep_readers(made, 0o777, &around);
        }
        Ok(())
    }

    fn make_private_folder(&self, folder: &Location) -> io::Result<()> {
        self.make_folders(&folder.parent())?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder.path())
    }

    fn remove_file(&self, file: &Location) -> io::Result<()> {
        fs::remove_file(file.path())
    }

    fn remove_folder(&self, folder: &Location) -> io::Result<()> {
        remove_tree(folder.path())
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        Some(self)
    }
}

impl Renamer for OnDisk {
    fn check_replaceable(&self, folder: &Location, overwrite: bool) -> io::Result<()> {
        replacing::check_replaceable(folder.path(), overwrite)
    }

    fn copy_access(&self, from: &Location, to: &Location) -> io::Result<()> {
        access::copy_access(from.path(), to.path())
    }

    fn rename(&self, from: &Location, to: &Location) -> io::Result<()> {
        fs::rename(from.path(), to.path())
    }

    fn sync_folder(&self, folder: &Location) -> io::Result<()> {
        sync_folder(folder.path())
    }
}

/// Makes the names in a folder outlast a power cut, on the file systems that offer that.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}
