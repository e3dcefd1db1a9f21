//! Asking a machine's metadata service for credentials, which the library does when it has found no others.
//!
//! Off the cloud there is no such service, and a pod may be cut off from it. So until it has shown an identity, it gets
//! seconds where a store gets minutes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Method, StatusCode};
use launcher_model::Cloud;
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse};

use crate::store::objects::NoCredentials;

const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(4);
/// On GKE the service may refuse a pod in its first moments.
const TRIES: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct MetadataService {
    cloud: Cloud,
    has_identity: AtomicBool,
}

impl MetadataService {
    pub fn new(cloud: Cloud) -> Self {
        Self { cloud, has_identity: AtomicBool::new(false) }
    }

    /// These headers are the services' own defence against forged requests, so nothing else has them.
    pub fn is_asked_by(&self, request: &HttpRequest) -> bool {
        let headers: &[&str] = match self.cloud {
            Cloud::Aws => &["x-aws-ec2-metadata-token-ttl-seconds", "x-aws-ec2-metadata-token"],
            Cloud::Google => &["metadata-flavor"],
            Cloud::Azure => &["metadata"],
        };
        headers.iter().any(|&header| request.headers().contains_key(header))
    }

    pub async fn send(&self, client: &HttpClient, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if self.has_identity.load(Ordering::Relaxed) {
            return client.execute(request).await;
        }
        let mut cause = "does not answer".to_owned();
        let ask = async {
            for _ in 0..TRIES {
                match client.execute(request.clone()).await {
                    Ok(response)
                        if response.status().is_success() || is_refused_token(&request, &response) =>
                    {
                        return Some(response);
                    }
                    Ok(response) => cause = format!("answers {}", response.status()),
                    Err(_) => {}
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            None
        };
        let Ok(Some(response)) = tokio::time::timeout(FIRST_ANSWER_TIMEOUT, ask).await else {
            // The library does not retry an error of this kind.
            return Err(HttpError::new(HttpErrorKind::Unknown, self.no_credentials(&cause)));
        };
        // AWS gives its first token even to a machine that has no role.
        if request.method() == Method::GET {
            self.has_identity.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    fn no_credentials(&self, cause: &str) -> NoCredentials {
        let (store, login, key, public) = match self.cloud {
            Cloud::Aws => ("S3", "aws sso login", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS"),
            Cloud::Google => (
                "Google Cloud Storage",
                "gcloud auth application-default login",
                "GOOGLE_SERVICE_ACCOUNT_KEY",
                "GOOGLE",
            ),
            Cloud::Azure => ("Azure", "az login", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE"),
        };
        NoCredentials(format!(
            "there are no credentials for {store}, and the machine's metadata service {cause}; set {key}, run `{login}`, or on a cluster give both the JobManager and the TaskManagers an identity; for public data, set {public}_SKIP_SIGNATURE=true"
        ))
    }
}

/// If AWS refuses its first token, the library may go on without one.
fn is_refused_token(request: &HttpRequest, response: &HttpResponse) -> bool {
    request.method() == Method::PUT && response.status() == StatusCode::FORBIDDEN
}
