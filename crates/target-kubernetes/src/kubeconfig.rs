//! Chooses the cluster, the user and the namespace, from the options and the kubeconfig.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::{ExecAuthCluster, Kubeconfig, KubeconfigError};
use launcher_config::{Config, options};
use launcher_model::Problem;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::api::Cluster;
use crate::proxy;

impl Cluster {
    /// Also returns the options with which a later command finds the same cluster and namespace.
    pub async fn from_config(config: &Config) -> Result<(Self, Vec<(&'static str, String)>), Problem> {
        let mut files = chosen_files(config);
        let is_chosen = !files.is_empty();
        if !is_chosen && let Some(home) = std::env::home_dir() {
            files.push(home.join(".kube/config"));
        }
        let shown = files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
        files.retain(|file| file.exists());
        let unusable = |cause: Problem| {
            let hint = "point KUBECONFIG or `--kubeconfig` at one with which kubectl works";
            Problem::new(format!("cannot use the kubeconfig {shown}: {}", cause.message))
                .hint(cause.hint.unwrap_or_else(|| hint.to_owned()))
        };

        let mut site = Vec::new();
        let mut settings = if files.is_empty() {
            // A pod's own service account must not stand in for a file that the user has named.
            match kube::Config::incluster() {
                Ok(settings) if !is_chosen => settings,
                _ => return Err(unusable(Problem::new("there is no such file"))),
            }
        } else {
            let merged = read_merged(&files).map_err(|error| unusable(plain(error)))?;
            let context = config.find(&options::KUBE_CONTEXT).or(merged.current_context.clone());
            let context = context.ok_or_else(|| {
                unusable(Problem::new("it has no current context").hint("choose one with `--context`"))
            })?;
            if let [file] = &files[..]
                && let Ok(file) = std::path::absolute(file)
            {
                site.push((options::KUBE_CONFIG.key, file.display().to_string()));
            }
            let mut settings = settings_of(&merged, &context).map_err(unusable)?;
            site.push((options::KUBE_CONTEXT.key, context));
            if settings.proxy_url.is_none() {
                settings.proxy_url = proxy::from_environment(&settings.cluster_url)?;
            }
            settings
        };
        if let Some(namespace) = config.find(&options::KUBE_NAMESPACE) {
            let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            if namespace.is_empty() || !namespace.chars().all(is_allowed) {
                let problem = Problem::new(format!("`{namespace}` cannot be a namespace"))
                    .hint("use lower-case letters, digits and dashes");
                return Err(config.blame(&options::KUBE_NAMESPACE, problem));
            }
            settings.default_namespace = namespace;
        }
        site.push((options::KUBE_NAMESPACE.key, settings.default_namespace.clone()));
        let cluster = Self::new(settings, config.get(&options::CLIENT_TIMEOUT)).await.map_err(unusable)?;
        Ok((cluster, site))
    }
}

/// Returns the file that the option names, or else those that `KUBECONFIG` lists.
fn chosen_files(config: &Config) -> Vec<PathBuf> {
    let mut files = match config.path(&options::KUBE_CONFIG) {
        Some(file) => vec![file],
        None => std::env::split_paths(&std::env::var_os("KUBECONFIG").unwrap_or_default()).collect(),
    };
    files.retain(|file| !file.as_os_str().is_empty());
    files
}

fn read_merged(files: &[PathBuf]) -> Result<Kubeconfig, KubeconfigError> {
    let mut merged = Kubeconfig::default();
    for file in files {
        merged = merged.merge(Kubeconfig::read_from(file)?)?;
    }
    Ok(merged)
}

/// The library's own loader also reads `NO_PROXY`, and fails on values that kubectl takes, such as a trailing comma.
fn settings_of(kubeconfig: &Kubeconfig, name: &str) -> Result<kube::Config, Problem> {
    let context = kubeconfig.contexts.iter().find(|context| context.name == name);
    let context = context.and_then(|named| named.context.as_ref()).ok_or_else(|| {
        let known = kubeconfig.contexts.iter().map(|context| context.name.as_str());
        Problem::new(format!("it has no context `{name}`")).suggest(name, known)
    })?;
    let cluster = kubeconfig.clusters.iter().find(|cluster| cluster.name == context.cluster);
    let cluster = cluster
        .and_then(|named| named.cluster.as_ref())
        .ok_or_else(|| Problem::new(format!("it has no cluster `{}`", context.cluster)))?;
    let server = cluster.server.as_ref().and_then(|server| server.parse().ok());
    let server =
        server.ok_or_else(|| Problem::new(format!("the cluster `{}` has no server", context.cluster)))?;

    let mut settings = kube::Config::new(server);
    if let Some(namespace) = context.namespace.clone().filter(|namespace| !namespace.is_empty()) {
        settings.default_namespace = namespace;
    }
    settings.root_cert = authorities(cluster)?;
    settings.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    settings.tls_server_name.clone_from(&cluster.tls_server_name);
    if let Some(url) = cluster.proxy_url.as_ref().filter(|url| !url.is_empty()) {
        settings.proxy_url = Some(proxy::parse("`proxy-url`", url)?);
    }
    let user = kubeconfig.auth_infos.iter().find(|user| Some(&user.name) == context.user.as_ref());
    settings.auth_info = user.and_then(|named| named.auth_info.clone()).unwrap_or_default();
    if let Some(plugin) = &mut settings.auth_info.exec
        && plugin.provide_cluster_info
    {
        plugin.cluster = Some(ExecAuthCluster::try_from(cluster).map_err(plain)?);
    }
    Ok(settings)
}

fn authorities(cluster: &kube::config::Cluster) -> Result<Option<Vec<Vec<u8>>>, Problem> {
    let unreadable =
        |error: &dyn std::fmt::Display| Problem::new(format!("its certificate authority: {error}"));
    let data = cluster.certificate_authority_data.as_ref().filter(|data| !data.is_empty());
    let pem = match (data, cluster.certificate_authority.as_ref().filter(|file| !file.is_empty())) {
        (Some(data), _) => {
            BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).map_err(|error| unreadable(&error))?
        }
        (None, Some(file)) => std::fs::read(file).map_err(|error| unreadable(&error))?,
        (None, None) => return Ok(None),
    };
    let certificates =
        CertificateDer::pem_slice_iter(&pem).map(|certificate| certificate.map(|der| der.to_vec()));
    certificates.collect::<Result<_, _>>().map(Some).map_err(|error| unreadable(&error))
}

fn plain(error: KubeconfigError) -> Problem {
    Problem::new(error.to_string())
}
