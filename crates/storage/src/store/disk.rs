use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{NewFile, Renamer, Store};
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

    fn create(&self, file: &Path) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(File::create(file)?))
    }

    fn make_folders(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)
    }

    fn remove_file(&self, file: &Path) -> io::Result<()> {
        fs::remove_file(file)
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir_all(folder)
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        Some(self)
    }
}

impl Renamer for OnDisk {
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }
}

impl NewFile for File {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.sync_data()
    }
}
