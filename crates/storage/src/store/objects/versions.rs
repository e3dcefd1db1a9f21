//! Removing the versions of the launcher's own files from an S3 bucket that keeps versions.
//!
//! Deleting a staged file there only hides it, and each output would be billed twice. The library knows no versions.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use object_store::aws::AmazonS3;
use object_store::client::HttpRequestBody;
use object_store::path::Path as Key;
use object_store::signer::Signer;

use super::transport::S3Sender;
use super::{REQUESTS_AT_ONCE, explain, parse_key};

pub struct Versions {
    s3: AmazonS3,
    sender: Arc<S3Sender>,
}

/// One answer of ListObjectVersions.
struct Page {
    /// Each key with one of its versions or delete markers.
    versions: Vec<(String, String)>,
    is_truncated: bool,
}

impl Versions {
    pub fn new(s3: AmazonS3, sender: Arc<S3Sender>) -> Self {
        Self { s3, sender }
    }

    pub async fn remove_all_in(&self, folder: &Key) -> io::Result<()> {
        if !self.sender.has_seen_versions() {
            return Ok(());
        }
        let prefix = format!("{folder}/");
        let mut previous = Vec::new();
        loop {
            let xml =
                self.request(Method::GET, &Key::default(), &[("prefix", &prefix), ("versions", "")]).await?;
            let Page { mut versions, is_truncated } = Page::parse(&xml)?;
            versions.retain(|(key, _)| key.starts_with(&prefix));
            if versions == previous {
                return Ok(());
            }
            let remove = async |(key, version): &(String, String)| {
                self.request(Method::DELETE, &parse_key(key)?, &[("versionId", version)]).await.map(drop)
            };
            stream::iter(&versions)
                .map(remove)
                .buffer_unordered(REQUESTS_AT_ONCE)
                .try_collect::<()>()
                .await?;
            if !is_truncated {
                return Ok(());
            }
            previous = versions;
        }
    }

    async fn request(&self, method: Method, key: &Key, query: &[(&str, &str)]) -> io::Result<Bytes> {
        // A signed URL is the library's only way to tell an object's address, and the region that it signs for.
        let mut url =
            self.s3.signed_url(method.clone(), key, Duration::from_secs(1)).await.map_err(explain)?;
        let scope = url.query_pairs().find(|(name, _)| name == "X-Amz-Credential").unwrap_or_default().1;
        let region = scope.rsplit('/').nth(2).unwrap_or_default().to_owned();
        url.query_pairs_mut().clear().extend_pairs(query);
        let request =
            http::Request::builder().method(method).uri(url.as_str()).body(HttpRequestBody::empty());
        let response = self
            .sender
            .send_own(request.map_err(io::Error::other)?, &region)
            .await
            .map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("S3 answers {}", response.status())));
        }
        response.into_body().bytes().await.map_err(io::Error::other)
    }
}

impl Page {
    fn parse(xml: &[u8]) -> io::Result<Self> {
        let text = String::from_utf8_lossy(xml);
        let document = roxmltree::Document::parse(&text).map_err(io::Error::other)?;
        let field = |node: roxmltree::Node<'_, '_>, name: &str| {
            Some(node.children().find(|child| child.tag_name().name() == name)?.text()?.to_owned())
        };
        let root = document.root_element();
        let versions =
            root.children().filter_map(|entry| Some((field(entry, "Key")?, field(entry, "VersionId")?)));
        Ok(Self {
            versions: versions.collect(),
            is_truncated: field(root, "IsTruncated").as_deref() == Some("true"),
        })
    }
}
