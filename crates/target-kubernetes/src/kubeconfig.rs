//! Chooses the cluster and the namespace, from the options and the kubeconfig.

use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use launcher_config::{Config, options};
use launcher_model::Problem;

use crate::api::Cluster;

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
        let unusable = |cause: String| {
            let problem = Problem::new(format!("cannot use the kubeconfig {shown}: {cause}"));
            problem.hint("point KUBECONFIG or `kubernetes.config.file` at one with which kubectl works")
        };

        let mut site = Vec::new();
        let mut settings = if files.is_empty() {
            // A pod's own service account must not stand in for a file that the user has named.
            match kube::Config::incluster() {
                Ok(settings) if !is_chosen => settings,
                _ => return Err(unusable("there is no such file".to_owned())),
            }
        } else {
            let merged = read_merged(&files).map_err(|error| unusable(error.to_string()))?;
            let context = config.find(&options::KUBE_CONTEXT).or(merged.current_context.clone());
            if let [file] = &files[..]
                && let Ok(file) = std::path::absolute(file)
            {
                site.push((options::KUBE_CONFIG.key, file.display().to_string()));
            }
            if let Some(context) = &context {
                site.push((options::KUBE_CONTEXT.key, context.clone()));
            }
            let choice = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            kube::Config::from_custom_kubeconfig(merged, &choice)
                .await
                .map_err(|error| unusable(error.to_string()))?
        };
        if let Some(namespace) = config.find(&options::KUBE_NAMESPACE) {
            if !namespace.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
                let problem = Problem::new(format!("`{namespace}` cannot be a namespace"))
                    .hint("use lower-case letters, digits and dashes");
                return Err(config.blame(&options::KUBE_NAMESPACE, problem));
            }
            settings.default_namespace = namespace;
        }
        site.push((options::KUBE_NAMESPACE.key, settings.default_namespace.clone()));
        let cluster = Self::new(settings, config.get(&options::CLIENT_TIMEOUT))
            .map_err(|error| unusable(error.to_string()))?;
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
