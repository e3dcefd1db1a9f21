//! A client for each bucket, with the credentials that its cloud's own tools would find.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ini::Ini;
use launcher_model::{Cloud, ObjectUrl};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};

use super::{Api, Bucket, explain};
use crate::at;

/// The variables that say where a store is and who uses it, which a JobManager gets if its TaskManagers do.
///
/// None names a file. One that did would let a job's author have the JobManager send out its own token.
pub const STORE_VARIABLES: [&str; 22] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_SKIP_SIGNATURE",
    "AWS_REQUEST_PAYER",
    "AWS_CONDITIONAL_PUT",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "AZURE_STORAGE_ACCOUNT_NAME",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_SAS_KEY",
    "AZURE_STORAGE_ENDPOINT",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_TENANT_ID",
    "HADOOP_USER_NAME",
];

/// This is long because a copy of gigabytes is one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(2 * 60);

pub fn bucket(url: &ObjectUrl) -> io::Result<Bucket> {
    let root = url.with_key("").to_string();
    let options = client_options().map_err(explain)?;
    // These pauses outlast about half a minute of refusals. The library's defaults give up within seconds.
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(500),
        max_backoff: Duration::from_secs(5),
        base: 3.0,
    };
    let retry = RetryConfig { backoff, ..RetryConfig::default() };
    macro_rules! build {
        ($builder:expr) => {
            Arc::new(
                $builder
                    .with_url(root)
                    .with_client_options(options)
                    .with_retry(retry)
                    .build()
                    .map_err(explain)?,
            )
        };
    }
    let api: Arc<dyn Api> = match url.cloud {
        Cloud::Aws => build!(aws()?),
        Cloud::Google => build!(GoogleCloudStorageBuilder::from_env()),
        Cloud::Azure => build!(MicrosoftAzureBuilder::from_env()),
    };
    Ok(Bucket(api))
}

fn client_options() -> object_store::Result<ClientOptions> {
    // Only an endpoint that the user gave can be plain HTTP.
    let options = ClientOptions::new().with_allow_http(true);
    let options = options.with_timeout(REQUEST_TIMEOUT).with_read_timeout(SILENCE_TIMEOUT);
    // Many task images have no certificates of their own.
    webpki_root_certs::TLS_SERVER_ROOT_CERTS
        .iter()
        .try_fold(options, |options, root| Ok(options.with_root_certificate(Certificate::from_der(root)?)))
}

/// Variables come first, then the profile in `~/.aws`, then the identity of the pod or the machine.
fn aws() -> io::Result<AmazonS3Builder> {
    use AmazonS3ConfigKey::*;
    let mut builder = AmazonS3Builder::from_env();
    let profile = aws_profile()?;
    let lacks = |key| builder.get_config_value(&key).is_none();
    let lacks_identity = lacks(AccessKeyId) && lacks(WebIdentityTokenFile);
    let mut wanted = Vec::new();
    if lacks_identity {
        wanted.push((AccessKeyId, "aws_access_key_id"));
        wanted.push((SecretAccessKey, "aws_secret_access_key"));
        wanted.push((Token, "aws_session_token"));
    }
    if lacks(Region) {
        wanted.push((Region, "region"));
    }
    if lacks(Endpoint) {
        wanted.push((Endpoint, "endpoint_url"));
    }
    for (key, name) in wanted {
        if let Some(value) = profile.get(name) {
            builder = builder.with_config(key, value);
        }
    }
    // The library cannot use these settings. Going on would act as the machine, and not as the profile's user.
    let indirect = ["role_arn", "sso_session", "sso_start_url", "credential_process"];
    match indirect.into_iter().find(|&name| lacks_identity && profile.contains_key(name)) {
        Some(name) => Err(io::Error::other(format!(
            "the AWS profile uses `{name}`; first run `eval \"$(aws configure export-credentials --format env)\"`"
        ))),
        None => Ok(builder),
    }
}

fn aws_profile() -> io::Result<HashMap<String, String>> {
    let chosen = std::env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty());
    let name = chosen.as_deref().unwrap_or("default");
    let mut settings = HashMap::new();
    for (variable, default) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
    {
        let in_home = || Some(std::env::home_dir()?.join(".aws").join(default));
        let file = std::env::var_os(variable).map(PathBuf::from).or_else(in_home);
        let Some(file) = file.filter(|file| file.is_file()) else { continue };
        let ini =
            Ini::load_from_file_noescape(&file).map_err(io::Error::other).map_err(at(file.display()))?;
        for title in [name.to_owned(), format!("profile {name}")] {
            let Some(section) = ini.section(Some(title)) else { continue };
            settings.extend(section.iter().map(|(key, value)| (key.to_lowercase(), value.to_owned())));
        }
    }
    if chosen.is_some() && settings.is_empty() {
        return Err(io::Error::other(format!("AWS_PROFILE is `{name}`, but ~/.aws has no such profile")));
    }
    Ok(settings)
}
