//! Calls to one repository of a registry, with errors that name the next step.

use std::error::Error as _;
use std::time::Duration;

use futures::TryStreamExt;
use launcher_model::{Problem, text};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError as Error;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use serde_json::{Value, json};

use crate::layer::{Blob, digest_of};
use crate::login;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A registry answers only once it has the whole blob.
const BLOB_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct Repository {
    pub image: Reference,
    client: Client,
    login: RegistryAuth,
}

impl Repository {
    pub fn new(image: Reference, plain_http: bool) -> Result<Self, Problem> {
        let is_plain = plain_http || is_loopback(image.registry());
        let config = ClientConfig {
            protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            // Several clouds' registries take no blob in pieces.
            use_monolithic_push: true,
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(BLOB_TIMEOUT),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| Problem::new(describe(&error)))?;
        Ok(Self { login: login::find(&image)?, image, client })
    }

    /// Of an image for several platforms, this takes the launcher's own.
    pub async fn pull_manifest_and_config(&self) -> Result<(OciImageManifest, Value), Problem> {
        let (manifest, _, config) =
            self.call("read", self.client.pull_manifest_and_config(&self.image, &self.login)).await?;
        let config = serde_json::from_str(&config).map_err(|error| self.problem("read", &error.into()))?;
        Ok((manifest, config))
    }

    pub async fn log_in_to_push(&self) -> Result<(), Problem> {
        self.call("push", self.client.auth(&self.image, &self.login, RegistryOperation::Push)).await.map(drop)
    }

    /// A registry may refuse to answer for a repository that does not exist yet. A real refusal shows at the push.
    pub async fn has_blob(&self, blob: &OciDescriptor) -> bool {
        self.call("push", self.client.blob_exists(&self.image, &blob.digest)).await.unwrap_or(false)
    }

    /// Asks the registry to share a blob of another of its repositories, and returns whether it did.
    pub async fn mount_blob(&self, blob: &OciDescriptor, source: &Self) -> bool {
        source.image.registry() == self.image.registry()
            && self
                .call("push", self.client.mount_blob(&self.image, &source.image, &blob.digest))
                .await
                .is_ok()
    }

    /// The blob passes through, and is never held whole.
    pub async fn copy_blob(&self, blob: &OciDescriptor, source: &Self) -> Result<(), Problem> {
        let pulled = source.call("read", source.client.pull_blob_stream(&source.image, blob)).await?;
        let content = pulled.stream.map_err(Error::from);
        let size = Some(blob.size as u64);
        let pushed = self.client.push_blob_stream(&self.image, content, &blob.digest, size).await;
        pushed.map(drop).map_err(|error| self.problem("push", &error))
    }

    pub async fn push_blob(&self, blob: Blob) -> Result<(), Problem> {
        let pushed = self.client.push_blob(&self.image, blob.content, &blob.digest).await;
        pushed.map(drop).map_err(|error| self.problem("push", &error))
    }

    /// Returns the image's digest.
    pub async fn push_manifest(&self, manifest: &OciImageManifest) -> Result<String, Problem> {
        let content = json!(manifest).to_string();
        let digest = digest_of(content.as_bytes());
        let media_type = manifest.media_type.as_deref().unwrap_or(OCI_IMAGE_MEDIA_TYPE);
        let media_type = media_type.parse().expect("a layer leaves one of two media types");
        self.call("push", self.client.push_manifest_raw(&self.image, content, media_type)).await?;
        Ok(digest)
    }

    /// Awaits a call that sends no blob. `verb` describes it in the error.
    async fn call<T>(&self, verb: &str, call: impl Future<Output = Result<T, Error>>) -> Result<T, Problem> {
        let Ok(answer) = tokio::time::timeout(CALL_TIMEOUT, call).await else {
            let message =
                format!("cannot {verb} {}: no answer in {}", self.image, text::duration(CALL_TIMEOUT));
            return Err(Problem::new(message).hint("check the registry's address and the network"));
        };
        answer.map_err(|error| self.problem(verb, &error))
    }

    fn problem(&self, verb: &str, error: &Error) -> Problem {
        let registry = self.image.registry();
        let status = match error {
            Error::AuthenticationFailure(_) | Error::UnauthorizedError { .. } => Some(401),
            Error::ServerError { code, .. } => Some(*code),
            Error::RequestError(error) => error.status().map(|status| status.as_u16()),
            _ => None,
        };
        let hint = match (status, error) {
            (Some(401 | 403), _) if matches!(self.login, RegistryAuth::Anonymous) => {
                format!("check the name, and log in with `docker login {registry}` or `podman login {registry}`")
            }
            (Some(401 | 403), _) => format!("check the name, and that your login for {registry} may {verb} it"),
            (None, Error::RequestError(_)) => {
                "check the registry's address; SSL_CERT_FILE names other authorities, and `--plain-http` turns TLS off"
                    .to_owned()
            }
            _ => "check the image's name and its tag".to_owned(),
        };
        Problem::new(format!("cannot {verb} {}: {}", self.image, describe(error))).hint(hint)
    }
}

/// The error of a request hides its cause, such as a refused certificate, at the end of a chain.
fn describe(error: &Error) -> String {
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.split(':').next().unwrap_or_default();
    host == "localhost" || host.parse::<std::net::Ipv4Addr>().is_ok_and(|address| address.is_loopback())
}
