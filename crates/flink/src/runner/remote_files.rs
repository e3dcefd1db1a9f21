//! Fetches a job's jar and shipped files that are on HDFS or in a bucket.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use launcher_model::Location;
use launcher_platform::TaskManagerHost;
use launcher_storage::{Stores, at};

use crate::job::FlinkJob;

pub struct Fetched {
    pub jar: Option<PathBuf>,
    /// This holds each of the shipped files and folders under its own name.
    pub files: PathBuf,
}

/// A TaskManager fetches them once, since its tokens may have expired when it starts a process again.
pub fn fetch(job: &FlinkJob, host: &TaskManagerHost) -> io::Result<Fetched> {
    let folder = std::path::absolute(host.work_folder.join("flink-fetched"))?;
    let jar = Some(Location::parse(&job.jar)).filter(Location::is_url);
    if !folder.exists() {
        let draft = tempfile::tempdir_in(&host.work_folder)?;
        if let Some(jar) = &jar {
            copy_file(&host.stores, jar, &draft.path().join("job.jar"))?;
        }
        for source in &job.remote_files {
            copy(&host.stores, source, &draft.path().join("files").join(source.name()))?;
        }
        fs::rename(draft.keep(), &folder)?;
    }
    Ok(Fetched { jar: jar.map(|_| folder.join("job.jar")), files: folder.join("files") })
}

fn copy(stores: &Stores, source: &Location, target: &Path) -> io::Result<()> {
    let files = match stores.of(source).files_in(source) {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Vec::new(),
        listed => listed.map_err(at(source))?,
    };
    if files.is_empty() {
        return copy_file(stores, source, target);
    }
    files.iter().try_for_each(|(name, _)| copy_file(stores, &source.join(name), &target.join(name)))
}

fn copy_file(stores: &Stores, source: &Location, target: &Path) -> io::Result<()> {
    let (mut content, _) = stores.of(source).open(source, 0).map_err(at(source))?;
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    io::copy(&mut content, &mut File::create(target)?).map_err(at(source))?;
    Ok(())
}
