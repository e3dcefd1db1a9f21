//! The layer that holds the launcher, and what it changes in an image's manifest and configuration.

use std::io::{self, Write};

use aws_lc_rs::digest::{SHA256, digest};
use flate2::Compression;
use flate2::write::GzEncoder;
use oci_client::manifest::{
    IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest,
};
use serde_json::{Value, json};

const FOLDER: &str = "/usr/local/bin";
/// Container runtimes give this path to an image that sets none.
const DEFAULT_PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Blob {
    pub content: Vec<u8>,
    pub digest: String,
}

impl Blob {
    pub fn new(content: Vec<u8>) -> Self {
        Self { digest: digest_of(&content), content }
    }

    pub fn descriptor(&self, media_type: &str) -> OciDescriptor {
        OciDescriptor {
            media_type: media_type.to_owned(),
            digest: self.digest.clone(),
            size: self.content.len() as i64,
            ..OciDescriptor::default()
        }
    }
}

pub fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, content)))
}

pub struct Layer {
    pub blob: Blob,
    /// The digest of the layer before it is compressed.
    diff_id: String,
}

impl Layer {
    /// The layer has no date, so the same binary on the same base is the same image.
    pub fn holding(binary: &[u8]) -> io::Result<Self> {
        let mut header = tar::Header::new_gnu();
        header.set_size(binary.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        let mut archive = tar::Builder::new(Vec::new());
        // Entries for the folders would replace the base's own, which may be links.
        archive.append_data(&mut header, format!("{}/launcher", &FOLDER[1..]), binary)?;
        let archive = archive.into_inner()?;

        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&archive)?;
        Ok(Self { blob: Blob::new(encoder.finish()?), diff_id: digest_of(&archive) })
    }

    /// Gives the image the user and the entry point that the Dockerfile does.
    pub fn add_to(&self, manifest: &mut OciImageManifest, config: &mut Value) {
        // Docker's kind of manifest takes only Docker's kind of layer.
        if manifest.media_type.as_deref() == Some(IMAGE_MANIFEST_MEDIA_TYPE) {
            manifest.layers.push(self.blob.descriptor(IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE));
        } else {
            manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.to_owned());
            manifest.layers.push(self.blob.descriptor(IMAGE_LAYER_GZIP_MEDIA_TYPE));
        }
        // These describe the base.
        manifest.annotations = None;
        manifest.subject = None;

        append(&mut config["rootfs"]["diff_ids"], json!(self.diff_id));
        // An image has either a step for each layer, or no history.
        if let Some(history) = config["history"].as_array_mut() {
            history.push(json!({"created_by": "launcher image push"}));
        }
        let settings = &mut config["config"];
        settings["User"] = json!("9999:9999");
        settings["Entrypoint"] = json!(["launcher"]);
        settings["Cmd"] = Value::Null;
        settings["Env"] = json!(with_launcher_on_path(&settings["Env"]));
    }
}

fn append(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn with_launcher_on_path(variables: &Value) -> Vec<String> {
    let mut variables: Vec<String> = serde_json::from_value(variables.clone()).unwrap_or_default();
    match variables.iter_mut().find(|variable| variable.starts_with("PATH=")) {
        Some(path) if path["PATH=".len()..].split(':').any(|folder| folder == FOLDER) => {}
        Some(path) => *path = format!("{path}:{FOLDER}"),
        None => variables.push(DEFAULT_PATH.to_owned()),
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launcher_is_on_the_path_of_any_base() {
        let with_path = |variables| with_launcher_on_path(&variables);
        assert_eq!(with_path(json!(["A=b", "PATH=/opt/bin"])), ["A=b", "PATH=/opt/bin:/usr/local/bin"]);
        assert_eq!(with_path(json!(["PATH=/usr/local/bin:/bin"])), ["PATH=/usr/local/bin:/bin"]);
        assert_eq!(with_path(Value::Null), [DEFAULT_PATH]);
    }
}
