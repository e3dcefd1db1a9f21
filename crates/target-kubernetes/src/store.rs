//! Keeps a job's record in a ConfigMap, whose resource version makes each write a compare-and-swap.

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use launcher_model::{Problem, Record};
use launcher_platform::{RecordStore, Stored};
use serde_json::json;

use crate::api::Cluster;

pub const RECORD_KEY: &str = "record.json";

pub struct ConfigMapStore {
    pub cluster: Cluster,
    pub name: String,
}

pub fn read(map: &ConfigMap) -> Result<Stored, Problem> {
    let json = map.data.as_ref().and_then(|data| data.get(RECORD_KEY)).map_or("", String::as_str);
    let record = Record::from_json(json.as_bytes()).map_err(|problem| Problem {
        message: format!("ConfigMap {}: {}", map.name_any(), problem.message),
        ..problem
    })?;
    Ok(Stored { record, version: map.resource_version().unwrap_or_default() })
}

#[async_trait]
impl RecordStore for ConfigMapStore {
    async fn load(&self) -> Result<Option<Stored>, Problem> {
        self.cluster.get::<ConfigMap>(&self.name).await?.as_ref().map(read).transpose()
    }

    async fn replace(&self, record: &Record, version: &str) -> Result<Option<String>, Problem> {
        let patch = json!({"metadata": {"resourceVersion": version}, "data": {RECORD_KEY: record.to_json()}});
        match self.cluster.patch::<ConfigMap>(&self.name, &patch).await {
            Err(error) if error.code == Some(409) => Ok(None),
            patched => Ok(patched?.and_then(|map| map.resource_version())),
        }
    }

    fn watch(&self) -> BoxStream<'static, Record> {
        let selection = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let maps = self.cluster.watch::<ConfigMap>(selection);
        maps.applied_objects().filter_map(async |map| Some(read(&map.ok()?).ok()?.record)).boxed()
    }

    fn write_interval(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn is_scarce(&self) -> bool {
        true
    }
}
