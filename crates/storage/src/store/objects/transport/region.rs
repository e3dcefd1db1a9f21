//! Sending S3's requests to the region that their bucket is in.
//!
//! The library signs for one configured region. If S3 answers that the bucket is elsewhere, that request and all
//! later ones are readdressed and signed again. So a bucket in the configured region costs no extra request.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use http::header::AUTHORIZATION;
use http::{StatusCode, Uri};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse,
};
use parking_lot::Mutex;

const REGION_HEADER: &str = "x-amz-bucket-region";
const VERSION_HEADER: &str = "x-amz-version-id";

#[derive(Debug, Default)]
pub struct S3Sender {
    bucket: String,
    credentials: OnceLock<AwsCredentialProvider>,
    client: Mutex<Option<HttpClient>>,
    /// The bucket's region, if that is not the configured one.
    other_region: OnceLock<String>,
    has_seen_versions: AtomicBool,
}

impl S3Sender {
    pub(super) fn new(bucket: &str) -> Self {
        Self { bucket: bucket.to_owned(), ..Self::default() }
    }

    pub(super) fn set_credentials(&self, credentials: AwsCredentialProvider) {
        _ = self.credentials.set(credentials);
    }

    pub(super) fn set_client(&self, client: HttpClient) {
        *self.client.lock() = Some(client);
    }

    /// Whether an answer has shown that the bucket keeps versions.
    pub fn has_seen_versions(&self) -> bool {
        self.has_seen_versions.load(Ordering::Relaxed)
    }

    /// Signs and sends a request that the library has no call for.
    pub async fn send_own(
        &self,
        mut request: HttpRequest,
        configured_region: &str,
    ) -> Result<HttpResponse, HttpError> {
        let client = self.client.lock().clone().expect("the library has connected");
        self.sign(&mut request, configured_region).await?;
        self.send(&client, request).await
    }

    pub(super) async fn send(
        &self,
        client: &HttpClient,
        request: HttpRequest,
    ) -> Result<HttpResponse, HttpError> {
        let is_redirected = self.other_region.get().is_some();
        let mut response = client.execute(self.readdress(request.clone()).await?).await?;
        if !is_redirected && let Some(region) = self.region_to_ask(client, &request, &response).await {
            _ = self.other_region.set(region);
            response = client.execute(self.readdress(request).await?).await?;
        }
        if response.headers().get(VERSION_HEADER).is_some_and(|version| version != "null") {
            self.has_seen_versions.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    /// S3 answers 301 to another region's address, and 400 to another region's signature.
    async fn region_to_ask(
        &self,
        client: &HttpClient,
        request: &HttpRequest,
        response: &HttpResponse,
    ) -> Option<String> {
        if ![StatusCode::MOVED_PERMANENTLY, StatusCode::BAD_REQUEST].contains(&response.status()) {
            return None;
        }
        if let Some(region) = region_in(response) {
            return Some(region);
        }
        // Not every such answer names the region, but that to a request for the bucket itself does.
        let uri = request.uri();
        let is_in_path = uri.path().trim_start_matches('/').split('/').next() == Some(&self.bucket);
        let is_in_host = uri.host()?.starts_with(&format!("{}.", self.bucket));
        let path = match (is_in_host, is_in_path) {
            (true, _) => "",
            (false, true) => &self.bucket,
            (false, false) => return None,
        };
        let bucket = http::Request::head(format!("{}://{}/{path}", uri.scheme()?, uri.authority()?));
        region_in(&client.execute(bucket.body(HttpRequestBody::empty()).ok()?).await.ok()?)
    }

    async fn readdress(&self, mut request: HttpRequest) -> Result<HttpRequest, HttpError> {
        let Some(region) = self.other_region.get() else { return Ok(request) };
        *request.uri_mut() = in_region(request.uri(), region).map_err(unsendable)?;
        // A request for public data has no signature, and neither has one for credentials.
        if request.headers().get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-")) {
            request.headers_mut().remove(AUTHORIZATION);
            self.sign(&mut request, region).await?;
        }
        Ok(request)
    }

    async fn sign(&self, request: &mut HttpRequest, region: &str) -> Result<(), HttpError> {
        let provider = self.credentials.get().expect("requests come only once the bucket is connected");
        let credential = provider.get_credential().await.map_err(unsendable)?;
        let digest =
            request.headers().get("x-amz-content-sha256").map(|digest| hex::decode(digest.as_bytes()));
        // The body's digest stays, and one that is not hexadecimal says that the body is not signed.
        let authorizer =
            AwsAuthorizer::new(&credential, "s3", region).with_sign_payload(!matches!(digest, Some(Err(_))));
        authorizer.try_authorize(request, digest.and_then(Result::ok).as_deref()).map_err(unsendable)
    }
}

fn region_in(response: &HttpResponse) -> Option<String> {
    let region = response.headers().get(REGION_HEADER)?.to_str().ok()?;
    let is_name =
        !region.is_empty() && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if is_name { Some(region.to_owned()) } else { None }
}

/// Only Amazon's own addresses name a region. Any other stays as it is.
fn in_region(uri: &Uri, region: &str) -> Result<Uri, http::uri::InvalidUri> {
    let host = uri.host().unwrap_or_default();
    let mut labels: Vec<_> = host.split('.').collect();
    if let [.., "s3", own_region, "amazonaws", "com"] = &mut labels[..] {
        *own_region = region;
    }
    uri.to_string().replacen(host, &labels.join("."), 1).parse()
}

fn unsendable(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_amazon_s_addresses_of_s3_change() {
        let moved = |uri: &str| in_region(&uri.parse().unwrap(), "eu-west-1").unwrap().to_string();
        assert_eq!(
            moved("https://s3.us-east-1.amazonaws.com/b/us-east-1?a=1"),
            "https://s3.eu-west-1.amazonaws.com/b/us-east-1?a=1"
        );
        assert_eq!(
            moved("https://a.b.s3.us-east-1.amazonaws.com/k"),
            "https://a.b.s3.eu-west-1.amazonaws.com/k"
        );
        for other in ["https://sts.us-east-1.amazonaws.com/", "http://127.0.0.1:9000/b"] {
            assert_eq!(moved(other), other);
        }
    }
}
