//! A dry run's bundle, in Secrets that are small enough for `kubectl apply`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use launcher_planner::Submission;
use serde_json::json;

use crate::json::typed;
use crate::names::{CONTAINER, Names};

/// `kubectl apply` copies an object into an annotation, which holds 256 KiB, and base64 adds a third.
pub const APPLIED_SECRET_BYTES: u64 = 176 << 10;
/// A larger bundle is left to a client, since its Secrets would weigh on etcd for as long as the record.
pub const MOST_BYTES: u64 = 8 << 20;
const FOLDER: &str = "/launcher/bundle";
const SUFFIX: &str = "part";

pub fn secrets(submission: &Submission, run: &str, bundle: &[u8]) -> Vec<Secret> {
    let names = Names(&submission.spec.id);
    let secret = |(number, part): (usize, &[u8])| {
        let metadata = names.metadata(names.bundle_part(run, number), &submission.config);
        let key = format!("{number:03}.{SUFFIX}");
        typed(json!({"metadata": metadata, "immutable": true, "data": {key: ByteString(part.to_vec())}}))
    };
    bundle.chunks(APPLIED_SECRET_BYTES as usize).enumerate().map(secret).collect()
}

/// Returns the part of the JobManager's pod that mounts them.
pub fn overlay(secrets: &[Secret]) -> Pod {
    let sources: Vec<_> =
        secrets.iter().map(|secret| json!({"secret": {"name": secret.name_any()}})).collect();
    typed(json!({"spec": {
        "containers": [{"name": CONTAINER, "volumeMounts": [{"name": "launcher-bundle", "mountPath": FOLDER}]}],
        "volumes": [{"name": "launcher-bundle", "projected": {"sources": sources}}],
    }}))
}

/// The files of the parts that this pod mounts, in order.
pub fn mounted() -> Vec<PathBuf> {
    mounted_files(FOLDER, SUFFIX)
}

/// Returns the files of a projected volume, in order.
pub fn mounted_files(folder: &str, suffix: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    // A kubelet keeps links of its own there.
    files.retain(|file| file.extension().is_some_and(|found| found == suffix));
    files.sort();
    files
}

pub fn join(parts: &[PathBuf], bundle: &Path) -> io::Result<()> {
    let mut bundle = File::create(bundle)?;
    for part in parts {
        io::copy(&mut File::open(part)?, &mut bundle)?;
    }
    Ok(())
}
