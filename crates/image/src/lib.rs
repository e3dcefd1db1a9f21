//! Adds the launcher to a base image and pushes the result. It talks to registries, and needs no Docker.

mod layer;
mod login;
mod registry;

use launcher_model::{Problem, text};
use launcher_runtime::binary::architecture;
use oci_client::Reference;
use oci_client::manifest::OciImageManifest;
use serde_json::Value;

use crate::layer::{Blob, Layer};
use crate::registry::Repository;

pub struct Push {
    base: Repository,
    target: Repository,
}

impl Push {
    /// `plain_http` holds for the target's registry, and so for a base that is in it too.
    pub fn new(target: &str, base: &str, plain_http: bool) -> Result<Self, Problem> {
        let target = parse(target)?;
        let base = parse(base)?;
        if target.digest().is_some() {
            let problem = Problem::new("a new image's digest is not known before it is pushed");
            return Err(problem.hint("name it with a tag, as in REGISTRY/launcher:TAG"));
        }
        let is_beside = base.registry() == target.registry();
        Ok(Self {
            base: Repository::new(base, plain_http && is_beside)?,
            target: Repository::new(target, plain_http)?,
        })
    }

    /// Returns the new image's digest. `report` hears of each step that may take a while.
    pub async fn run(&self, binary: &[u8], report: &dyn Fn(String)) -> Result<String, Problem> {
        report(format!("Reading {}", self.base.image));
        let (mut manifest, mut config) = self.base.pull_manifest_and_config().await?;
        self.check_platform(&config)?;
        self.target.log_in_to_push().await?;
        self.copy_layers(&manifest, report).await?;

        let layer = Layer::holding(binary)
            .map_err(|error| Problem::new(format!("cannot pack the launcher: {error}")))?;
        report(format!("Pushing the launcher, {}", text::size(layer.blob.content.len() as u64)));
        layer.add_to(&mut manifest, &mut config);
        let config = Blob::new(config.to_string().into_bytes());
        manifest.config = config.descriptor(&manifest.config.media_type);
        self.target.push_blob(layer.blob).await?;
        self.target.push_blob(config).await?;
        self.target.push_manifest(&manifest).await
    }

    fn check_platform(&self, config: &Value) -> Result<(), Problem> {
        let [system, machine] = ["os", "architecture"].map(|key| config[key].as_str().unwrap_or("unknown"));
        if system == "linux" && machine == architecture() {
            return Ok(());
        }
        let message = format!(
            "{} is for {system}/{machine}, and this launcher for linux/{}",
            self.base.image,
            architecture()
        );
        Err(Problem::new(message).hint("choose another `--base`, or push from a machine of that kind"))
    }

    async fn copy_layers(&self, manifest: &OciImageManifest, report: &dyn Fn(String)) -> Result<(), Problem> {
        for layer in &manifest.layers {
            if self.target.has_blob(layer).await || self.target.mount_blob(layer, &self.base).await {
                continue;
            }
            report(format!("Copying a layer of {}", text::size(layer.size as u64)));
            self.target.copy_blob(layer, &self.base).await?;
        }
        Ok(())
    }
}

fn parse(image: &str) -> Result<Reference, Problem> {
    image.parse().map_err(|error| {
        Problem::new(format!("`{image}` is not an image's name: {error}"))
            .hint("write it in lower case, as in REGISTRY/NAME:TAG")
    })
}
