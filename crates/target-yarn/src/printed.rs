//! Stores and fetches what a job printed, as a file beside its record on HDFS.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use async_trait::async_trait;
use launcher_deployer::cannot_fetch_printed;
use launcher_hadoop::Hdfs;
use launcher_model::{PrintedCopy, Problem, Record};
use launcher_platform::PrintedStore;
use launcher_storage::at;

use crate::folder::{PRIVATE_FILE, RunFolder, hdfs_problem};

#[async_trait]
impl PrintedStore for RunFolder {
    async fn store(&self, _: &Record, copy: &PrintedCopy, file: &Path) -> Result<(), Problem> {
        let url = self.url.join(&copy.file_name());
        self.hdfs.upload(&url.path, PRIVATE_FILE, file).await.map_err(hdfs_problem(&url))
    }
}

pub async fn fetch(folder: &RunFolder, copy: &PrintedCopy) -> Result<File, Problem> {
    let url = folder.url.join(&copy.file_name());
    download(&folder.hdfs, &url.path).await.map_err(at(&url)).map_err(cannot_fetch_printed)
}

async fn download(hdfs: &Hdfs, path: &str) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    let mut reader = hdfs.open(path, 0).await?;
    while let Some(chunk) = reader.next().await? {
        file.write_all(&chunk)?;
    }
    file.rewind()?;
    Ok(file)
}
