//! The client's static binary, as the ConfigMaps that bring it to pods.
//!
//! Each part is a fixed range of the binary, compressed on its own. So the parts' names are known before anything is
//! compressed, and parts from clients that upload at once fit together.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use launcher_model::Problem;
use launcher_platform::version::VERSION;
use launcher_runtime::binary::read_static_binary;

use crate::names::{BINARY_LABEL, COMPONENT_LABEL};

/// A ConfigMap holds 1 MiB, and this fits even if it does not compress.
const PART_BYTES: usize = 1_040_000;
/// Higher levels save a tenth of the size, and take three times as long.
const COMPRESSION_LEVEL: u32 = 2;

#[derive(Clone)]
pub struct Binary {
    content: Arc<Vec<u8>>,
    pub sha256: String,
    /// The uploader's labels and annotations, which a policy may demand of every object.
    users_metadata: ObjectMeta,
}

impl Binary {
    pub fn read(users_metadata: ObjectMeta) -> Result<Self, Problem> {
        Ok(Self { users_metadata, ..Self::new(read_static_binary()?) })
    }

    fn new(content: Vec<u8>) -> Self {
        Self {
            sha256: hex::encode(digest(&SHA256, &content)),
            content: Arc::new(content),
            users_metadata: ObjectMeta::default(),
        }
    }

    /// The value of [`BINARY_LABEL`].
    pub fn label(&self) -> &str {
        &self.sha256[..16]
    }

    pub fn part_count(&self) -> usize {
        self.content.len().div_ceil(PART_BYTES)
    }

    pub fn holder_name(&self) -> String {
        format!("launcher-{}", self.label())
    }

    pub fn part_name(&self, number: usize) -> String {
        format!("{}-{number:03}", self.holder_name())
    }

    /// This empty ConfigMap owns the parts, and each Job that needs them owns it. A further job then changes one small
    /// object, and Kubernetes removes them all with the last Job.
    pub fn holder(&self, job: OwnerReference) -> ConfigMap {
        ConfigMap { metadata: self.metadata(self.holder_name(), job), ..ConfigMap::default() }
    }

    /// Takes some milliseconds of processor time. The files' names sort in the order of the parts.
    pub fn part(&self, number: usize, holder: OwnerReference) -> ConfigMap {
        let range = self.content.chunks(PART_BYTES).nth(number).unwrap_or_default();
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(COMPRESSION_LEVEL));
        let packed =
            encoder.write_all(range).and_then(|()| encoder.finish()).expect("memory takes any write");
        ConfigMap {
            metadata: self.metadata(self.part_name(number), holder),
            binary_data: Some(BTreeMap::from([(format!("{number:04}.gz"), ByteString(packed))])),
            // A kubelet does not watch an immutable object.
            immutable: Some(true),
            ..ConfigMap::default()
        }
    }

    fn metadata(&self, name: String, owner: OwnerReference) -> ObjectMeta {
        let labels = [
            ("app.kubernetes.io/name", "launcher"),
            ("app.kubernetes.io/version", VERSION),
            (COMPONENT_LABEL, "binary"),
            (BINARY_LABEL, self.label()),
        ];
        let mut metadata = ObjectMeta {
            name: Some(name),
            owner_references: Some(vec![owner]),
            ..self.users_metadata.clone()
        };
        metadata
            .labels
            .get_or_insert_default()
            .extend(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
        metadata
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_binary_that_does_not_compress_fits_its_config_maps_and_comes_out_whole() {
        let mut content = vec![0; 2 * PART_BYTES + 1];
        fastrand::Rng::with_seed(1).fill(&mut content);
        let binary = Binary::new(content.clone());
        let mut files = BTreeMap::new();
        for number in 0..binary.part_count() {
            files.extend(binary.part(number, OwnerReference::default()).binary_data.unwrap());
        }
        assert_eq!(files.len(), 3);
        assert!(files.values().all(|file| file.0.len() < 1 << 20));

        let packed: Vec<u8> = files.into_values().flat_map(|file| file.0).collect();
        let mut unpacked = Vec::new();
        flate2::read::MultiGzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
        assert!(unpacked == content);
    }
}
