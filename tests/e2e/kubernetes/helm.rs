//! Installs the charts, and handles the operator's resources as their authors do.

use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use crate::place::{SMALL_PODS, given};
use crate::support::{Ended, Running, User, eventually};

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
pub const OPERATOR_PODS: &str = "-l app.kubernetes.io/name=launcher-operator";

impl User {
    pub fn helm(&self, line: &str) -> Ended {
        let mut command = Command::new("helm");
        command.args(["--kubeconfig", &given("KUBECONFIG"), "--namespace", &self.place.namespace]);
        command.args(line.split_whitespace()).current_dir(self.path("")).env("HOME", self.path(".."));
        Running::new(command).wait()
    }

    /// Installs or upgrades a release, with `values` on top of those that name the image.
    pub fn release(&self, name: &str, chart: &str, values: Value) -> Ended {
        let image = given("IMAGE");
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let config: Value = SMALL_PODS.into_iter().collect();
        self.write(
            "base.json",
            json!({"image": {"repository": repository, "tag": tag}, "config": config}).to_string(),
        );
        self.write("values.json", values.to_string());
        self.helm(&format!(
            "upgrade --install {name} {REPOSITORY}/charts/{chart} -f base.json -f values.json"
        ))
    }

    /// With an operator that has Roles in this user's namespace alone.
    pub fn with_operator(values: Value) -> Self {
        let user = Self::new();
        user.install_operator(values);
        user
    }

    pub fn install_operator(&self, mut values: Value) {
        self.install_definitions();
        values["crds"] = json!({"install": false});
        self.release("launcher", "launcher-operator", values).exits(0);
        self.await_operator();
    }

    /// They belong to the whole cluster, so tests that run side by side must not race to create them.
    pub fn install_definitions(&self) {
        static APPLIED: Once = Once::new();
        APPLIED.call_once(|| {
            self.place.kubectl(&format!("apply -f {REPOSITORY}/manifests/crds.yaml"));
            self.place
                .kubectl(&format!("wait -f {REPOSITORY}/manifests/crds.yaml --for=condition=Established"));
        });
    }

    pub fn await_operator(&self) {
        self.place.kubectl("rollout status deployment/launcher-operator --timeout=120s");
    }

    pub fn stop_operator(&self) {
        self.place.kubectl("scale deployment/launcher-operator --replicas=0");
        self.place.kubectl(&format!("wait pod {OPERATOR_PODS} --for=delete --timeout=60s"));
    }

    pub fn try_apply(&self, kind: &str, name: &str, spec: &str) -> Ended {
        let head = format!("apiVersion: launcher.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}");
        self.write("resource.yaml", format!("{head}\nspec: {spec}"));
        self.place.try_kubectl("apply -f resource.yaml")
    }

    pub fn apply_job(&self, name: &str, spec: &str) {
        self.try_apply("LauncherJob", name, spec).exits(0);
    }

    /// Such as `ljob/name`.
    pub fn resource_status(&self, resource: &str) -> Value {
        self.place.try_kubectl(&format!("get {resource} -o json")).exits(0).json()["status"].take()
    }

    /// Returns the status.
    pub fn await_condition(&self, resource: &str, condition: &str) -> Value {
        let waited =
            self.place.try_kubectl(&format!("wait {resource} --for=condition={condition} --timeout=150s"));
        let status = self.resource_status(resource);
        assert_eq!(waited.code, Some(0), "{resource} is not {condition}: {status:#}");
        status
    }

    pub fn await_reason(&self, resource: &str, text: &str) {
        eventually(text, || self.resource_status(resource)["reason"].as_str()?.contains(text).then_some(()));
    }

    pub fn await_event(&self, reason: &str) {
        let line = format!("get events -o name --field-selector=reason={reason}");
        eventually(reason, || (!self.place.kubectl(&line).is_empty()).then_some(()));
    }
}
