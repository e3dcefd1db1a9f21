//! The flags with which kubectl says where to look.

use clap::Args;
use launcher_config::{Config, Origin, options};
use launcher_model::Problem;

#[derive(Debug, Args)]
pub struct KubeFlags {
    /// The Kubernetes namespace
    #[arg(id = KubeFlags::NAMESPACE, long = "namespace", value_name = "NAME")]
    namespace: Option<String>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    kubeconfig: Option<String>,
}

impl KubeFlags {
    /// The id of `--namespace`.
    pub const NAMESPACE: &str = "kube_namespace";

    pub fn apply(&self, command_line: &mut Config) -> Result<(), Problem> {
        let flags = [
            ("--namespace", &options::KUBE_NAMESPACE.declaration, &self.namespace),
            ("--context", &options::KUBE_CONTEXT.declaration, &self.context),
            ("--kubeconfig", &options::KUBE_CONFIG.declaration, &self.kubeconfig),
        ];
        for (flag, option, value) in flags {
            if let Some(value) = value {
                command_line.set(option.key, value, Origin::Argument(flag))?;
                imply_target(flag, command_line)?;
            }
        }
        Ok(())
    }
}

/// A flag that means something only on Kubernetes chooses that target, unless the command line names another.
pub fn imply_target(flag: &'static str, command_line: &mut Config) -> Result<(), Problem> {
    if command_line.is_set(&options::TARGET) {
        return Ok(());
    }
    command_line.set(options::TARGET.key, crate::NAME, Origin::Argument(flag))
}
