//! AWS's profiles. Variables come first, then the profile in `~/.aws`, then the identity of the pod or the machine.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use ini::Ini;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};

use super::{LOGIN_TIMEOUT, login_failure, variable};
use crate::at;

/// A profile with one of these has its keys fetched, which AWS's own library does.
const LOGINS: [&str; 5] = ["role_arn", "sso_session", "sso_start_url", "credential_process", "login_session"];
/// Keys are renewed so long before they expire, since a request's retries use the same ones.
const RENEWAL_MARGIN: Duration = Duration::from_secs(5 * 60);
/// Keys that are fetched with little time left are still used for this long, or each request would fetch them anew.
const SHORTEST_USE: Duration = Duration::from_secs(10);

pub fn configure(mut builder: AmazonS3Builder) -> io::Result<AmazonS3Builder> {
    let profile = read_profile()?;
    let has_identity = [Key::AccessKeyId, Key::WebIdentityTokenFile]
        .iter()
        .any(|key| builder.get_config_value(key).is_some());
    let mut wanted = vec![(Key::Region, "region"), (Key::Endpoint, "endpoint_url")];
    wanted.retain(|(key, _)| builder.get_config_value(key).is_none());
    if !has_identity {
        wanted.push((Key::AccessKeyId, "aws_access_key_id"));
        wanted.push((Key::SecretAccessKey, "aws_secret_access_key"));
        wanted.push((Key::Token, "aws_session_token"));
    }
    for (key, name) in wanted {
        if let Some(value) = profile.get(name) {
            builder = builder.with_config(key, value);
        }
    }
    let region = builder.get_config_value(&Key::Region).unwrap_or_else(|| "us-east-1".to_owned());
    // The region becomes part of a host's name, and that host gets a pod's token.
    if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err(io::Error::other(format!("`{region}` is no AWS region; give one such as `eu-west-1`")));
    }
    if has_identity || !LOGINS.iter().any(|&name| profile.contains_key(name)) {
        return Ok(builder);
    }
    let config = ProviderConfig::without_region()
        .with_region(Some(Region::new(region)))
        .with_behavior_version(Some(BehaviorVersion::latest()));
    let provider =
        ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile_name()).build();
    Ok(builder.with_credentials(Arc::new(ProfileLogin { provider, current: Default::default() })))
}

fn profile_name() -> String {
    variable("AWS_PROFILE").unwrap_or_else(|| "default".to_owned())
}

fn read_profile() -> io::Result<HashMap<String, String>> {
    let name = profile_name();
    let mut settings = HashMap::new();
    for (chooser, default) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
    {
        let in_home = || Some(std::env::home_dir()?.join(".aws").join(default));
        let file = std::env::var_os(chooser).map(PathBuf::from).or_else(in_home);
        let Some(file) = file.filter(|file| file.is_file()) else { continue };
        let ini =
            Ini::load_from_file_noescape(&file).map_err(io::Error::other).map_err(at(file.display()))?;
        for title in [name.clone(), format!("profile {name}")] {
            let Some(section) = ini.section(Some(title)) else { continue };
            settings.extend(section.iter().map(|(key, value)| (key.to_lowercase(), value.to_owned())));
        }
    }
    if variable("AWS_PROFILE").is_some() && settings.is_empty() {
        return Err(io::Error::other(format!("AWS_PROFILE is `{name}`, but ~/.aws has no such profile")));
    }
    Ok(settings)
}

#[derive(Debug)]
struct ProfileLogin {
    provider: ProfileFileCredentialsProvider,
    current: tokio::sync::Mutex<Option<FetchedKeys>>,
}

#[derive(Debug)]
struct FetchedKeys {
    keys: Arc<AwsCredential>,
    renewal: Option<SystemTime>,
}

impl ProfileLogin {
    async fn fetch(&self) -> object_store::Result<Credentials> {
        let failure = |error: &dyn std::error::Error| {
            let name = profile_name();
            let remedy = format!("log in again, as with `aws sso login --profile {name}`");
            login_failure(&format!("the AWS profile `{name}`"), error, &remedy)
        };
        let fetched = tokio::time::timeout(LOGIN_TIMEOUT, self.provider.provide_credentials()).await;
        fetched.map_err(|elapsed| failure(&elapsed))?.map_err(|error| failure(&error))
    }
}

#[async_trait]
impl CredentialProvider for ProfileLogin {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if let Some(FetchedKeys { keys, renewal }) = &*current
            && renewal.is_none_or(|time| SystemTime::now() < time)
        {
            return Ok(keys.clone());
        }
        let fetched = self.fetch().await?;
        let keys = Arc::new(AwsCredential {
            key_id: fetched.access_key_id().to_owned(),
            secret_key: fetched.secret_access_key().to_owned(),
            token: fetched.session_token().map(str::to_owned),
        });
        let renewal =
            fetched.expiry().map(|expiry| (expiry - RENEWAL_MARGIN).max(SystemTime::now() + SHORTEST_USE));
        *current = Some(FetchedKeys { keys: keys.clone(), renewal });
        Ok(keys)
    }
}
