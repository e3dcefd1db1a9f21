//! Stores what a job printed, in pieces that its Job owns. They are ConfigMaps, or Secrets if the text holds a secret.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use async_trait::async_trait;
use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use launcher_deployer::cannot_fetch_printed;
use launcher_model::{PrintedCopy, Problem, Record};
use launcher_platform::PrintedStore;
use serde_json::json;

use crate::api::{ApiError, Cluster, Object};
use crate::json::{owner_reference, typed};
use crate::names::COMPONENT_LABEL;

/// The value of the component label, by which a listing of records leaves the pieces out.
pub const COMPONENT: &str = "printed";
/// The limit is low because the pieces stay in etcd for as long as the record does.
const LIMIT: u64 = 8 << 20;
/// An object holds 1 MiB at most.
const PIECE_BYTES: usize = 1000 << 10;
const KEY: &str = "printed.zst";

pub struct PieceStore {
    pub cluster: Cluster,
    pub job: Job,
    /// The record's labels and annotations, which the pieces get too.
    pub metadata: ObjectMeta,
}

fn piece_name(record: &Record, copy: &PrintedCopy, number: usize) -> String {
    format!("{}-{}-printed-{}-{number}", record.status.id, record.run, copy.digest)
}

impl PieceStore {
    async fn create<K: Object>(&self, piece: K) -> Result<(), ApiError> {
        self.cluster.retry(|| self.cluster.create(&piece)).await.map(drop)
    }
}

#[async_trait]
impl PrintedStore for PieceStore {
    fn limit(&self) -> u64 {
        LIMIT
    }

    async fn store(&self, record: &Record, copy: &PrintedCopy, file: &Path) -> Result<(), Problem> {
        let content = std::fs::read(file).map_err(|error| Problem::new(error.to_string()))?;
        let mut labels = self.metadata.labels.clone().unwrap_or_default();
        let mut annotations = self.metadata.annotations.clone().unwrap_or_default();
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        labels.insert(COMPONENT_LABEL.to_owned(), COMPONENT.to_owned());
        for (number, piece) in content.chunks(PIECE_BYTES).enumerate() {
            let name = piece_name(record, copy, number);
            let metadata = json!({"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner_reference(&self.job)]});
            let data = json!({KEY: ByteString(piece.to_vec())});
            if record.printed.holds_secret {
                let secret = json!({"metadata": metadata, "immutable": true, "data": data});
                self.create::<Secret>(typed(secret)).await?;
            } else {
                let map = json!({"metadata": metadata, "immutable": true, "binaryData": data});
                self.create::<ConfigMap>(typed(map)).await?;
            }
        }
        Ok(())
    }
}

pub async fn fetch(cluster: &Cluster, record: &Record, copy: &PrintedCopy) -> Result<File, Problem> {
    let mut file = tempfile::tempfile().map_err(cannot_fetch_printed)?;
    for number in 0..(copy.len as usize).div_ceil(PIECE_BYTES) {
        let name = piece_name(record, copy, number);
        let data = if record.printed.holds_secret {
            cluster.retry(|| cluster.get::<Secret>(&name)).await?.and_then(|secret| secret.data)
        } else {
            cluster.retry(|| cluster.get::<ConfigMap>(&name)).await?.and_then(|map| map.binary_data)
        };
        let piece = data.and_then(|mut data| data.remove(KEY));
        let piece = piece.ok_or_else(|| cannot_fetch_printed(format!("{name} has been deleted")))?;
        file.write_all(&piece.0).map_err(cannot_fetch_printed)?;
    }
    file.rewind().map_err(cannot_fetch_printed)?;
    Ok(file)
}
