//! A disk of this machine, or a volume that it mounts.

mod access;
mod reading;
mod removal;
mod replacing;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use launcher_model::InputFile;
use walkdir::WalkDir;

pub use self::reading::describe;
pub use self::removal::remove_tree;
use super::{InputReader, NewFile, Renamer, Store, within_folder_mode};
use crate::unless_missing;

pub struct OnDisk;

impl Store for OnDisk {
    fn exists(&self, path: &Path) -> io::Result<bool> {
        path.try_exists()
    }

    fn is_empty(&self, folder: &Path) -> io::Result<bool> {
        Ok(fs::read_dir(folder)?.next().is_none())
    }

    fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }

    fn files_in(&self, folder: &Path) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in WalkDir::new(folder) {
            // Attempts that lost remove their files at any time.
            let found =
                unless_missing(entry.and_then(|entry| Ok((entry.metadata()?, entry))).map_err(Into::into))?;
            if let Some((metadata, entry)) = found.filter(|(metadata, _)| metadata.is_file()) {
                let name = entry.path().strip_prefix(folder).map_err(io::Error::other)?;
                files.push((name.to_string_lossy().into_owned(), metadata.len()));
            }
        }
        Ok(files)
    }

    fn open(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let mut file = File::open(file)?;
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(offset))?;
        Ok((Box::new(file), length))
    }

    fn open_input(
        &self,
        path: &Path,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>> {
        Ok(Box::new(reading::Reader::open(path, listed, wanted.start)?))
    }

    fn create_with_mode(&self, file: &Path, mode: u32) -> io::Result<Box<dyn NewFile>> {
        let around = access::folder_around(file)?;
        let permitted = within_folder_mode(mode, around.mode());
        let created = File::options().write(true).create(true).truncate(true).mode(permitted).open(file)?;
        access::keep_readers(file, mode, &around);
        Ok(Box::new(created))
    }

    fn make_folders(&self, folder: &Path) -> io::Result<()> {
        let around = access::folder_around(folder)?;
        let missing: Vec<_> = folder.ancestors().take_while(|outer| !outer.exists()).collect();
        DirBuilder::new().recursive(true).mode(within_folder_mode(0o777, around.mode())).create(folder)?;
        missing.iter().for_each(|made| access::keep_readers(made, 0o777, &around));
        Ok(())
    }

    fn make_private_folder(&self, folder: &Path) -> io::Result<()> {
        self.make_folders(folder.parent().unwrap_or(folder))?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)
    }

    fn remove_file(&self, file: &Path) -> io::Result<()> {
        fs::remove_file(file)
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        remove_tree(folder)
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        Some(self)
    }
}

impl Renamer for OnDisk {
    fn check_replaceable(&self, folder: &Path, overwrite: bool) -> io::Result<()> {
        replacing::check_replaceable(folder, overwrite)
    }

    fn copy_access(&self, from: &Path, to: &Path) -> io::Result<()> {
        access::copy_access(from, to)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        sync_folder(folder)
    }
}

/// Makes the names in a folder outlast a power cut, on the file systems that offer that.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}

impl NewFile for File {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.sync_data()
    }
}
