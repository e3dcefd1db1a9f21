//! Which of an author's choices about a pod need a grant. A field without a rule needs `podFields`.

use k8s_openapi::api::core::v1::Pod;

use launcher_target_kubernetes::QUEUE_LABEL;
use serde_json::{Value, json};

use super::Allowance;
use super::Grant::{self, *};
use crate::refusal::Faults;

enum Rule {
    /// The field needs no grant.
    Open,
    /// The text at this JSON pointer is a name that the grant must cover.
    Names(Grant, &'static str),
    /// The field is a map, whose keys the grant must cover.
    Keys(Grant),
    /// The field needs no grant if its value is this JSON, which gives the pod no further right.
    Only(&'static str),
}

use Rule::{Keys, Names, Only, Open};

/// Paths skip list positions, and the rules of `containers` hold for `initContainers` too.
static RULES: &[(&str, Rule)] = &[
    ("apiVersion", Open),
    ("kind", Open),
    ("metadata.name", Open),
    ("metadata.labels", Keys(Labels)),
    ("metadata.annotations", Keys(Annotations)),
    ("spec.affinity", Open),
    ("spec.automountServiceAccountToken", Only("false")),
    ("spec.imagePullSecrets", Names(Secrets, "/name")),
    ("spec.nodeSelector", Open),
    ("spec.priorityClassName", Names(PriorityClasses, "")),
    ("spec.restartPolicy", Open),
    ("spec.schedulerName", Names(Schedulers, "")),
    ("spec.securityContext.fsGroup", Open),
    ("spec.securityContext.fsGroupChangePolicy", Open),
    ("spec.securityContext.runAsNonRoot", Only("true")),
    ("spec.securityContext.seccompProfile.type", Only(r#""RuntimeDefault""#)),
    ("spec.serviceAccountName", Names(ServiceAccounts, "")),
    ("spec.terminationGracePeriodSeconds", Open),
    ("spec.tolerations", Names(Tolerations, "/key")),
    ("spec.topologySpreadConstraints", Open),
    ("spec.volumes.name", Open),
    ("spec.volumes.configMap", Names(ConfigMaps, "/name")),
    ("spec.volumes.downwardAPI", Open),
    ("spec.volumes.emptyDir", Open),
    ("spec.volumes.persistentVolumeClaim", Names(VolumeClaims, "/claimName")),
    ("spec.volumes.projected.defaultMode", Open),
    ("spec.volumes.projected.sources.configMap", Names(ConfigMaps, "/name")),
    ("spec.volumes.projected.sources.downwardAPI", Open),
    ("spec.volumes.projected.sources.secret", Names(Secrets, "/name")),
    ("spec.volumes.secret", Names(Secrets, "/secretName")),
    ("spec.containers.name", Open),
    ("spec.containers.args", Open),
    ("spec.containers.command", Open),
    ("spec.containers.env.name", Open),
    ("spec.containers.env.value", Open),
    ("spec.containers.env.valueFrom.configMapKeyRef", Names(ConfigMaps, "/name")),
    ("spec.containers.env.valueFrom.fieldRef", Open),
    ("spec.containers.env.valueFrom.resourceFieldRef", Open),
    ("spec.containers.env.valueFrom.secretKeyRef", Names(Secrets, "/name")),
    ("spec.containers.envFrom.configMapRef", Names(ConfigMaps, "/name")),
    ("spec.containers.envFrom.prefix", Open),
    ("spec.containers.envFrom.secretRef", Names(Secrets, "/name")),
    ("spec.containers.image", Names(Images, "")),
    ("spec.containers.imagePullPolicy", Open),
    ("spec.containers.ports.containerPort", Open),
    ("spec.containers.ports.name", Open),
    ("spec.containers.ports.protocol", Open),
    ("spec.containers.resources", Open),
    ("spec.containers.restartPolicy", Open),
    ("spec.containers.securityContext.allowPrivilegeEscalation", Only("false")),
    ("spec.containers.securityContext.capabilities.drop", Only(r#"["ALL"]"#)),
    ("spec.containers.securityContext.readOnlyRootFilesystem", Only("true")),
    ("spec.containers.securityContext.runAsNonRoot", Only("true")),
    ("spec.containers.volumeMounts", Open),
    ("spec.containers.workingDir", Open),
];

impl Allowance {
    pub fn check_pod(&self, pod: &Pod, faults: &mut Faults) {
        for (key, value) in fields_of(&json!(pod)) {
            self.check_field(key, value, faults);
        }
        if let Some(queue) = pod.metadata.labels.as_ref().and_then(|labels| labels.get(QUEUE_LABEL)) {
            faults.note(self.check(Grant::Queues, queue));
        }
    }

    fn check_field(&self, path: &str, value: &Value, faults: &mut Faults) {
        let rule_path = path.replacen("spec.initContainers", "spec.containers", 1);
        let items = match value {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        match RULES.iter().find(|(known, _)| *known == rule_path).map(|(_, rule)| rule) {
            Some(Open) => {}
            Some(Names(grant, pointer)) => {
                for item in items {
                    faults.note(
                        self.check(*grant, item.pointer(pointer).and_then(Value::as_str).unwrap_or_default()),
                    );
                }
            }
            Some(Keys(grant)) => {
                for (key, _) in fields_of(value) {
                    faults.note(self.check(*grant, key));
                }
            }
            Some(Only(harmless)) if value.to_string().as_str() == *harmless => {}
            None if has_rules_below(&rule_path) => {
                for (key, inner) in items.iter().flat_map(fields_of) {
                    self.check_field(&format!("{path}.{key}"), inner, faults);
                }
            }
            Some(Only(_)) | None => _ = faults.note(self.check(PodFields, path)),
        }
    }
}

fn has_rules_below(path: &str) -> bool {
    RULES.iter().any(|(inner, _)| inner.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')))
}

/// A value that is no object has no fields.
fn fields_of(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
