//! Gathers a resource's `files` in a folder, from its own text, from ConfigMaps and from URLs.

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
use crate::refusal::{Faults, Refusal};
use crate::resources::{ConfigMapSource, File};

/// A download fails once its server has been silent for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const REDIRECTS: usize = 5;

pub struct Gatherer<'a> {
    pub cluster: &'a Cluster,
    pub allowance: &'a Allowance,
    pub folder: &'a Path,
    /// Bytes that may still be downloaded.
    pub bytes_left: u64,
}

/// Checks the files' paths and grants, without fetching any.
pub fn check(files: &[File], allowance: &Allowance, faults: &mut Faults) {
    for (index, file) in files.iter().enumerate() {
        faults.note(check_file(file, allowance).map_err(|problem| problem.at(place(index))));
    }
}

fn check_file(file: &File, allowance: &Allowance) -> Result<(), Problem> {
    let stays_inside = Path::new(&file.path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !stays_inside {
        let problem = Problem::new(format!("`{}` is not within the job's folder", file.path));
        return Err(problem.hint("give a relative path without `..`"));
    }
    if let Some(map) = &file.config_map {
        allowance.check(Grant::ConfigMaps, &map.name)?;
    }
    if let Some(url) = &file.url {
        allowance.check(Grant::Urls, url)?;
    }
    Ok(())
}

pub fn place(index: usize) -> Place {
    Place::of_field(format!("spec.files[{index}]"))
}

pub fn write_content(folder: &Path, file: &File) -> Result<(), Refusal> {
    write(folder, file, None, file.content.as_deref().unwrap_or_default().as_bytes()).map(drop)
}

fn write(folder: &Path, file: &File, name: Option<&str>, bytes: &[u8]) -> Result<fs::File, Refusal> {
    let mut relative = PathBuf::from(&file.path);
    if let Some(name) = name {
        relative.push(name);
    }
    create(&folder.join(&relative), file.executable, bytes).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull => cannot_store(&error),
        _ => {
            let problem = Problem::new(format!("cannot create `{}`: {error}", relative.display()));
            Refusal::Invalid(problem.hint("give each file a path of its own"))
        }
    })
}

fn create(path: &Path, is_executable: bool, bytes: &[u8]) -> io::Result<fs::File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mode = if is_executable { 0o755 } else { 0o644 };
    let mut created = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    created.write_all(bytes)?;
    Ok(created)
}

impl Gatherer<'_> {
    pub async fn gather(mut self, files: &[File]) -> Result<(), Refusal> {
        for (index, file) in files.iter().enumerate() {
            let gathered = match (&file.config_map, &file.url) {
                (Some(source), _) => self.copy(source, file).await,
                (_, Some(url)) => self.download(url, file).await,
                _ => write_content(self.folder, file),
            };
            gathered.map_err(|refusal| refusal.map(|problem| problem.at(place(index))))?;
        }
        Ok(())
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
            for (key, bytes) in entries {
                write(self.folder, file, Some(&key), &bytes)?;
            }
            return Ok(());
        };
        let entry = entries.find(|(key, _)| key == wanted);
        let (_, bytes) =
            entry.ok_or_else(|| missing(format!("the ConfigMap `{name}` has no key `{wanted}`")))?;
        write(self.folder, file, None, &bytes).map(drop)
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
        // A slim image has no certificates of its own.
        let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
        let roots: Result<Vec<_>, _> = roots.map(|root| reqwest::Certificate::from_der(root)).collect();
        let client = reqwest::Client::builder()
            .tls_certs_merge(roots.map_err(failed)?)
            .redirect(redirects)
            .connect_timeout(READ_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        let response = client.build().map_err(failed)?.get(url).send().await;
        let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;

        let size_limit = self.bytes_left;
        let too_large = || {
            let problem = Problem::new(format!(
                "the file is larger than the {} left of `ship.max-size`",
                text::size(size_limit)
            ));
            Refusal::Invalid(problem.hint("read large input from a volume"))
        };
        if response.content_length().is_some_and(|length| length > size_limit) {
            return Err(too_large());
        }
        let mut stored = write(self.folder, file, None, &[])?;
        let mut digest = digest::Context::new(&digest::SHA256);
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            self.bytes_left = self.bytes_left.checked_sub(chunk.len() as u64).ok_or_else(too_large)?;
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
