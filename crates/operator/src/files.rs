//! A resource's `files` become a folder.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::digest;
use k8s_openapi::api::core::v1::ConfigMap;
use launcher_model::{Place, Problem, text};
use launcher_target_kubernetes::Cluster;
use reqwest::redirect::Policy;

use crate::grants::{Allowance, Grant};
use crate::resources::{ConfigMapSource, File};
use crate::submission::Refusal;

const SILENCE: Duration = Duration::from_secs(30);
const REDIRECTS: usize = 5;

pub struct Gatherer<'a> {
    pub cluster: &'a Cluster,
    pub allowance: &'a Allowance,
    pub folder: &'a Path,
    /// Bytes that may still be downloaded.
    pub room: u64,
}

/// All that can be said of the files without fetching any.
pub fn check(files: &[File], allowance: &Allowance) -> Result<(), Problem> {
    let check = |file: &File| {
        if !Path::new(&file.path)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            let problem = Problem::new(format!("`{}` is not within the job's folder", file.path));
            return Err(problem.hint("give a relative path without `..`"));
        }
        file.config_map.iter().try_for_each(|map| allowance.check(Grant::ConfigMaps, &map.name))?;
        file.url.iter().try_for_each(|url| allowance.check(Grant::Urls, url))
    };
    files
        .iter()
        .enumerate()
        .try_for_each(|(index, file)| check(file).map_err(|problem| problem.at(place(index))))
}

fn place(index: usize) -> Place {
    Place::of_field(format!("spec.files[{index}]"))
}

impl Gatherer<'_> {
    pub async fn gather(mut self, files: &[File]) -> Result<(), Refusal> {
        for (index, file) in files.iter().enumerate() {
            let gathered = match (&file.config_map, &file.url) {
                (Some(source), _) => self.copy(source, file).await,
                (_, Some(url)) => self.download(url, file).await,
                _ => self.write(file, None, file.content.as_deref().unwrap_or_default().as_bytes()).map(drop),
            };
            gathered.map_err(|refusal| refusal.map(|problem| problem.at(place(index))))?;
        }
        Ok(())
    }

    fn write(&self, file: &File, name: Option<&str>, bytes: &[u8]) -> Result<fs::File, Refusal> {
        let relative: PathBuf = [file.path.as_str()].into_iter().chain(name).collect();
        let path = self.folder.join(&relative);
        let create = || {
            fs::create_dir_all(path.parent().unwrap_or(self.folder))?;
            let mode = if file.executable { 0o755 } else { 0o644 };
            let mut created = OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?;
            created.write_all(bytes).map(|()| created)
        };
        create().map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::StorageFull => cannot_store(&error),
            _ => {
                let problem = Problem::new(format!("cannot create `{}`: {error}", relative.display()));
                Refusal::Invalid(problem.hint("give each file a path of its own"))
            }
        })
    }

    async fn copy(&self, source: &ConfigMapSource, file: &File) -> Result<(), Refusal> {
        let missing =
            |what: String| Refusal::Unavailable(Problem::new(what).hint("create it, and the job starts"));
        let name = &source.name;
        let map =
            self.cluster.get::<ConfigMap>(name).await.map_err(|error| Refusal::Unavailable(error.problem))?;
        let map = map.ok_or_else(|| missing(format!("there is no ConfigMap `{name}`")))?;
        let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let mut entries =
            texts.chain(map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)));
        let Some(wanted) = &source.key else {
            return entries.try_for_each(|(key, bytes)| self.write(file, Some(&key), &bytes).map(drop));
        };
        let entry = entries.find(|(key, _)| key == wanted);
        let (_, bytes) =
            entry.ok_or_else(|| missing(format!("the ConfigMap `{name}` has no key `{wanted}`")))?;
        self.write(file, None, &bytes).map(drop)
    }

    async fn download(&mut self, url: &str, file: &File) -> Result<(), Refusal> {
        let failed = |error: reqwest::Error| {
            let problem = Problem::new(format!(
                "cannot fetch the file: {}",
                launcher_rpc::describe(&error.without_url())
            ));
            Refusal::Unavailable(problem.hint("check that the operator's pod can reach the address"))
        };
        let allowance = self.allowance.clone();
        let redirects =
            Policy::custom(move |attempt| match allowance.check(Grant::Urls, attempt.url().as_str()) {
                Err(problem) => attempt.error(problem.message),
                Ok(()) => Policy::limited(REDIRECTS).redirect(attempt),
            });
        let client =
            reqwest::Client::builder().redirect(redirects).connect_timeout(SILENCE).read_timeout(SILENCE);
        let response = client.build().map_err(failed)?.get(url).send().await;
        let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;

        let too_large = |room| {
            let problem = Problem::new(format!(
                "the file is larger than the {} left of `ship.max-size`",
                text::size(room)
            ));
            Refusal::Invalid(problem.hint("read large input from a volume"))
        };
        let room = self.room;
        if response.content_length().is_some_and(|length| length > room) {
            return Err(too_large(room));
        }
        let (mut stored, mut digest) = (self.write(file, None, &[])?, digest::Context::new(&digest::SHA256));
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            self.room = self.room.checked_sub(chunk.len() as u64).ok_or_else(|| too_large(room))?;
            digest.update(&chunk);
            stored.write_all(&chunk).map_err(|error| cannot_store(&error))?;
        }
        let found = hex::encode(digest.finish());
        if file.sha256.as_ref().is_some_and(|wanted| !wanted.eq_ignore_ascii_case(&found)) {
            let problem = Problem::new(format!("the file's SHA-256 is {found}"));
            return Err(Refusal::Invalid(problem.hint("check the address, or correct `sha256`")));
        }
        Ok(())
    }
}

pub fn cannot_store(error: &io::Error) -> Refusal {
    let problem = Problem::new(format!("the operator cannot store the job's files: {error}"));
    Refusal::Unavailable(problem.hint("check the space in its $TMPDIR"))
}
