//! Google's federated and impersonated credentials, which only Google's own library can use.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use google_cloud_auth::credentials::{AccessTokenCredentials, Builder};
use object_store::CredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::{LOGIN_TIMEOUT, login_failure, variable};
use crate::at;

const KNOWN_TO_OBJECT_STORE: [&str; 2] = ["service_account", "authorized_user"];
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

pub fn configure(builder: GoogleCloudStorageBuilder) -> io::Result<GoogleCloudStorageBuilder> {
    let has_key = [Key::ServiceAccount, Key::ServiceAccountKey]
        .iter()
        .any(|key| builder.get_config_value(key).is_some());
    let from_gcloud =
        || Some(std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
    let file = variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(from_gcloud);
    let Some(file) = file.filter(|file| !has_key && file.is_file()) else { return Ok(builder) };
    let content: serde_json::Value = std::fs::read(&file)
        .and_then(|json| Ok(serde_json::from_slice(&json)?))
        .map_err(at(file.display()))?;
    if KNOWN_TO_OBJECT_STORE.iter().any(|&kind| content["type"] == kind) {
        return Ok(builder);
    }
    let credentials = Builder::default().with_scopes([SCOPE]).build_access_token_credentials();
    let credentials = credentials.map_err(io::Error::other).map_err(at(file.display()))?;
    Ok(builder.with_credentials(Arc::new(FederatedLogin { file, credentials })))
}

/// The library keeps the token, and renews it in the background.
#[derive(Debug)]
struct FederatedLogin {
    file: PathBuf,
    credentials: AccessTokenCredentials,
}

#[async_trait]
impl CredentialProvider for FederatedLogin {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let failure = |error: &dyn std::error::Error| {
            login_failure(
                &self.file.display().to_string(),
                error,
                "log in again, as with `gcloud auth application-default login`",
            )
        };
        let fetched = tokio::time::timeout(LOGIN_TIMEOUT, self.credentials.access_token()).await;
        let token = fetched.map_err(|elapsed| failure(&elapsed))?.map_err(|error| failure(&error))?;
        Ok(Arc::new(GcpCredential { bearer: token.token }))
    }
}
