//! The HTTP client below the `object_store` library. It mends what the library cannot be told to do.

mod metadata;
mod region;

use std::sync::Arc;

use async_trait::async_trait;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use http::{HeaderValue, Method};
use launcher_model::{Cloud, ObjectUrl};
use object_store::aws::AmazonS3;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{Certificate, ClientOptions};

use self::metadata::MetadataService;
pub use self::region::S3Sender;
use super::odd_keys;

/// Makes the clients for one bucket: for its objects, and for wherever its credentials come from.
#[derive(Clone, Debug)]
pub struct Connector {
    cloud: Cloud,
    s3: Arc<S3Sender>,
}

#[derive(Debug)]
struct Transport {
    cloud: Cloud,
    client: HttpClient,
    metadata: MetadataService,
    s3: Arc<S3Sender>,
}

impl Connector {
    pub fn new(url: &ObjectUrl) -> Self {
        Self { cloud: url.cloud, s3: Arc::new(S3Sender::new(&url.bucket)) }
    }

    /// Lets the clients sign requests, as they can only once the library has found its credentials.
    pub fn signing_for(&self, s3: &AmazonS3) -> Arc<S3Sender> {
        self.s3.set_credentials(s3.credentials().clone());
        self.s3.clone()
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options = options.clone();
        // Many task images have no certificates of their own.
        for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
            options = options.with_root_certificate(Certificate::from_der(root)?);
        }
        let client = ReqwestConnector::default().connect(&options)?;
        // The library makes the client for objects last.
        self.s3.set_client(client.clone());
        let metadata = MetadataService::new(self.cloud);
        Ok(HttpClient::new(Transport { cloud: self.cloud, client, metadata, s3: self.s3.clone() }))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if self.metadata.is_asked_by(&request) {
            return self.metadata.send(&self.client, request).await;
        }
        let is_listing = is_listing(&request);
        // Without this, Google decompresses an object that was uploaded with `gsutil cp -Z`, and ignores the range.
        if self.cloud == Cloud::Google
            && !is_listing
            && matches!(*request.method(), Method::GET | Method::HEAD)
        {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let response = match self.cloud {
            Cloud::Aws => self.s3.send(&self.client, request).await?,
            Cloud::Google | Cloud::Azure => self.client.execute(request).await?,
        };
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        head.headers.remove(CONTENT_LENGTH);
        let listing = odd_keys::disguise_in_listing(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, listing.into()))
    }
}

fn is_listing(request: &HttpRequest) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    parameters.any(|parameter| parameter == "list-type=2" || parameter == "comp=list")
}
