//! The real disk as one process sees it: each change first asks for a fault, and a dead process changes nothing.

use std::io;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use launcher_model::{InputFile, Location};
use launcher_storage::{InputReader, NewFile, OnDisk, Renamer, Store};

use crate::process::Process;

pub struct FaultyDisk(pub Arc<Process>);

impl Store for FaultyDisk {
    fn exists(&self, file: &Location) -> io::Result<bool> {
        OnDisk.exists(file)
    }

    fn is_empty(&self, folder: &Location) -> io::Result<bool> {
        OnDisk.is_empty(folder)
    }

    fn canonical(&self, path: &Location) -> io::Result<Location> {
        OnDisk.canonical(path)
    }

    fn files_in(&self, folder: &Location) -> io::Result<Vec<(String, u64)>> {
        OnDisk.files_in(folder)
    }

    fn open(&self, file: &Location, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        OnDisk.open(file, offset)
    }

    fn open_input(
        &self,
        path: &Location,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>> {
        OnDisk.open_input(path, listed, wanted)
    }

    fn create_with_mode(&self, file: &Location, mode: u32) -> io::Result<Box<dyn NewFile>> {
        self.0.admit_disk_change()?;
        OnDisk.create_with_mode(file, mode)
    }

    fn make_folders(&self, folder: &Location) -> io::Result<()> {
        self.0.admit_disk_change()?;
        OnDisk.make_folders(folder)
    }

    fn make_private_folder(&self, folder: &Location) -> io::Result<()> {
        self.0.admit_disk_change()?;
        OnDisk.make_private_folder(folder)
    }

    fn remove_file(&self, file: &Location) -> io::Result<()> {
        self.0.admit_disk_change()?;
        OnDisk.remove_file(file)
    }

    fn remove_folder(&self, folder: &Location) -> io::Result<()> {
        self.0.admit_disk_change()?;
        OnDisk.remove_folder(folder)
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        Some(self)
    }
}

impl Renamer for FaultyDisk {
    fn check_replaceable(&self, folder: &Location, overwrite: bool) -> io::Result<()> {
        OnDisk.check_replaceable(folder, overwrite)
    }

    fn copy_access(&self, from: &Location, to: &Location) -> io::Result<()> {
        self.0.admit_disk_change()?;
        OnDisk.copy_access(from, to)
    }

    fn rename(&self, from: &Location, to: &Location) -> io::Result<()> {
        self.0.admit_disk_change()?;
        OnDisk.rename(from, to)
    }

    /// No test cuts the power, so this wait would prove nothing.
    fn sync_folder(&self, _folder: &Location) -> io::Result<()> {
        Ok(())
    }
}
