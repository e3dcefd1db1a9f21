//! A client for each bucket, with the credentials that its cloud's own tools would find.

mod aws;
mod azure;
mod google;

use std::io;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use launcher_model::{Cloud, ObjectUrl};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use super::transport::Connector;
use super::versions::Versions;
use super::{Bucket, explain};

/// The variables that say where a store is and who uses it, which a JobManager gets if its TaskManagers do.
///
/// None names a file, turns off the check of certificates, or sends plain HTTP through a proxy. Any of those would let
/// a job's author have the JobManager give away its Kubernetes token.
pub const STORE_VARIABLES: &[&str] = &[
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
    "AWS_CHECKSUM_ALGORITHM",
    "AWS_DISABLE_BULK_DELETE",
    "AWS_S3_EXPRESS",
    "AWS_UNSIGNED_PAYLOAD",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
    "AWS_SSE_BUCKET_KEY_ENABLED",
    "AWS_SSE_CUSTOMER_KEY_BASE64",
    "AWS_TIMEOUT",
    "AWS_CONNECT_TIMEOUT",
    "AWS_READ_TIMEOUT",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_SKIP_SIGNATURE",
    "GOOGLE_TIMEOUT",
    "GOOGLE_CONNECT_TIMEOUT",
    "GOOGLE_READ_TIMEOUT",
    "AZURE_STORAGE_ACCOUNT",
    "AZURE_STORAGE_ACCOUNT_NAME",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_SAS_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_ENDPOINT",
    "AZURE_STORAGE_ENCRYPTION_KEY",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_TENANT_ID",
    "AZURE_SKIP_SIGNATURE",
    "AZURE_TIMEOUT",
    "AZURE_CONNECT_TIMEOUT",
    "AZURE_READ_TIMEOUT",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "HADOOP_USER_NAME",
];

/// This is long because a copy of gigabytes is one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// A login's program or server has this long to give a token.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

pub fn bucket(url: &ObjectUrl) -> io::Result<Bucket> {
    let connector = Connector::new(url);
    // Only an endpoint that the user gave can be plain HTTP.
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout(REQUEST_TIMEOUT)
        .with_read_timeout(SILENCE_TIMEOUT);
    // These pauses outlast about half a minute of refusals. The library's defaults give up within seconds.
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(500),
        max_backoff: Duration::from_secs(5),
        base: 3.0,
    };
    // The builders share no trait. Our options come first, so that the variables override them.
    macro_rules! builder {
        ($builder:ident, $prefix:literal) => {{
            let mut builder = $builder::from_env()
                .with_url(url.with_key("").to_string())
                .with_client_options(options)
                .with_http_connector(connector.clone())
                .with_retry(RetryConfig { backoff, ..RetryConfig::default() });
            for (key, value) in settings_in_variables($prefix) {
                builder = builder.with_config(key, value);
            }
            builder
        }};
    }
    Ok(match url.cloud {
        Cloud::Aws => {
            let s3 = aws::configure(builder!(AmazonS3Builder, "AWS_"))?.build().map_err(explain)?;
            let versions = Some(Arc::new(Versions::new(s3.clone(), connector.signing_for(&s3))));
            Bucket { api: Arc::new(s3), url: url.with_key(""), versions }
        }
        Cloud::Google => {
            let builder = google::configure(builder!(GoogleCloudStorageBuilder, "GOOGLE_"))?;
            Bucket { api: Arc::new(builder.build().map_err(explain)?), url: url.with_key(""), versions: None }
        }
        Cloud::Azure => {
            let builder = azure::configure(builder!(MicrosoftAzureBuilder, "AZURE_"), &url.bucket, variable);
            Bucket { api: Arc::new(builder.build().map_err(explain)?), url: url.with_key(""), versions: None }
        }
    })
}

fn settings_in_variables<Key: FromStr>(prefix: &str) -> impl Iterator<Item = (Key, String)> {
    std::env::vars_os().filter_map(move |(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with(prefix))?;
        Some((name.to_ascii_lowercase().parse().ok()?, value.into_string().ok()?))
    })
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Words the failure of a login for the library, which passes it on to the user.
fn login_failure(login: &str, error: &dyn std::error::Error, remedy: &str) -> object_store::Error {
    let mut message = format!("{login} gives no credentials");
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        message += &format!(": {cause}");
    }
    object_store::Error::Unauthenticated {
        path: String::new(),
        source: super::NoCredentials(format!("{message}; {remedy}")).into(),
    }
}
