//! A client that stays logged in. A credential plugin runs once, and again only when its answer has expired.
//!
//! The library would run the plugin three times for each client, and never renew a certificate.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response, StatusCode};
use jiff::Timestamp;
use kube::Client;
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use kube::config::{ExecConfig, ExecInteractiveMode};
use launcher_model::{Problem, limits, text};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tower::BoxError;
use tower::retry::Retry;

/// Credentials are renewed this long before they expire, and no more often than this.
const RENEWAL_MARGIN: Duration = Duration::from_secs(5);
/// A plugin may wait for its user and a browser.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(300);
/// An overloaded server is asked again this often. That ends within a call's timeout, so its own answer is shown.
const BUSY_RETRIES: u32 = 4;

struct Login {
    settings: kube::Config,
    plugin: Option<ExecConfig>,
    current: Mutex<Current>,
}

struct Current {
    client: Client,
    since: Timestamp,
    expires_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct PluginAnswer {
    status: PluginCredentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PluginCredentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

pub async fn client(mut settings: kube::Config) -> Result<Client, Problem> {
    settings.default_retry = false;
    let user = &mut settings.auth_info;
    let has_token = user.token.is_some() || user.token_file.is_some();
    let plugin = user.exec.take().filter(|_| !has_token);
    let current = Mutex::new(log_in(settings.clone(), plugin.as_ref()).await?);
    let namespace = settings.default_namespace.clone();
    let login = Arc::new(Login { settings, plugin, current });
    let service = tower::service_fn(move |request| login.clone().send(request));
    let policy = RetryPolicy::new(Duration::from_millis(200), Duration::from_secs(2), BUSY_RETRIES, false)
        .expect("the pauses are in order");
    Ok(Client::new(Retry::new(policy, service), namespace))
}

impl Login {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let response = self.clone().valid_client().await?.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.plugin.is_some() {
            self.current.lock().await.expires_at = Some(Timestamp::MIN);
        }
        Ok(response)
    }

    async fn valid_client(self: Arc<Self>) -> Result<Client, BoxError> {
        let current = self.current.lock().await;
        if !current.needs_renewal() {
            return Ok(current.client.clone());
        }
        drop(current);
        // The renewal outlives a call that times out. Otherwise each retry would start a slow plugin over.
        Ok(tokio::spawn(self.renew()).await??)
    }

    async fn renew(self: Arc<Self>) -> Result<Client, Problem> {
        let mut current = self.current.lock().await;
        // Another call may have come first.
        if current.needs_renewal() {
            *current = log_in(self.settings.clone(), self.plugin.as_ref()).await?;
        }
        Ok(current.client.clone())
    }
}

impl Current {
    fn needs_renewal(&self) -> bool {
        let now = Timestamp::now();
        let is_expiring = self.expires_at.is_some_and(|end| now + RENEWAL_MARGIN >= end);
        is_expiring && now >= self.since + RENEWAL_MARGIN
    }
}

async fn log_in(mut settings: kube::Config, plugin: Option<&ExecConfig>) -> Result<Current, Problem> {
    let mut expires_at = None;
    if let Some(plugin) = plugin {
        let credentials = run_plugin(plugin).await?;
        expires_at = credentials.expiration_timestamp;
        let user = &mut settings.auth_info;
        user.token = credentials.token.map(Into::into);
        if let (Some(certificate), Some(key)) =
            (credentials.client_certificate_data, credentials.client_key_data)
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
    let client = Client::try_from(settings).map_err(|error| Problem::new(error.to_string()))?;
    Ok(Current { client, since: Timestamp::now(), expires_at })
}

async fn run_plugin(plugin: &ExecConfig) -> Result<PluginCredentials, Problem> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let failed = |cause: &str| {
        let hint = plugin.install_hint.as_deref().unwrap_or("log in to the cluster again");
        Problem::new(format!("its credential plugin `{program}` {cause}")).hint(hint.trim())
    };
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive, "cluster": plugin.cluster},
    });
    let mut command = tokio::process::Command::new(program);
    command.args(plugin.args.iter().flatten()).env("KUBERNETES_EXEC_INFO", request.to_string());
    for variable in plugin.env.iter().flatten() {
        if let (Some(name), Some(value)) = (variable.get("name"), variable.get("value")) {
            command.env(name, value);
        }
    }
    if !is_interactive {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let child = child.map_err(|error| failed(&format!("cannot start: {error}")))?;
    let output = tokio::time::timeout(PLUGIN_TIMEOUT, child.wait_with_output())
        .await
        .map_err(|_| failed(&format!("gave no answer in {}", text::duration(PLUGIN_TIMEOUT))))?
        .map_err(|error| failed(&format!("cannot be read: {error}")))?;
    if !output.status.success() {
        let stderr = text::tail(String::from_utf8_lossy(&output.stderr).trim(), limits::REASON_BYTES / 2);
        return Err(failed(format!("failed with {} {stderr}", output.status).trim_end()));
    }
    // The parser's error could quote a token.
    let answer: PluginAnswer =
        serde_yaml::from_slice(&output.stdout).map_err(|_| failed("printed no credentials"))?;
    Ok(answer.status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_slow_renewal_goes_on_after_its_call_has_given_up() {
        let folder = tempfile::tempdir().unwrap();
        let script = r#"cd "$0"; echo call >>calls; until [ -e open ]; do sleep 0.01; done; echo 'status: {token: new}'"#;
        let plugin =
            json!({"command": "sh", "args": ["-c", script, folder.path()], "interactiveMode": "Never"});
        // No request is sent.
        let settings = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let first = log_in(settings.clone(), None).await.unwrap();
        let expired =
            Current { since: Timestamp::UNIX_EPOCH, expires_at: Some(Timestamp::UNIX_EPOCH), ..first };
        let plugin = Some(serde_json::from_value(plugin).unwrap());
        let login = Arc::new(Login { settings, plugin, current: Mutex::new(expired) });

        let calls = || std::fs::read_to_string(folder.path().join("calls")).unwrap_or_default();
        let plugin_started = async {
            while calls().is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            () = plugin_started => {}
            _ = login.clone().valid_client() => panic!("the call has not waited for the plugin"),
        }
        std::fs::write(folder.path().join("open"), "").unwrap();
        assert!(login.clone().valid_client().await.is_ok());
        assert_eq!(calls(), "call\n");
        assert_eq!(login.current.lock().await.expires_at, None);
    }
}
