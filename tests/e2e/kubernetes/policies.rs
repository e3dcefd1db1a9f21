//! Admission policies that stand in for webhooks, each for one test's namespace.

use serde_json::{Value, json};

use crate::support::{User, eventually};

/// Changes the cluster outside the test's namespace, until it is dropped.
pub struct Change<'a>(pub &'a User, pub String);

impl Drop for Change<'_> {
    fn drop(&mut self) {
        self.0.place.try_kubectl(&self.1);
    }
}

/// The namespace may be `restricted` and have other rules, so only the named field of the answer tells.
const POD_PROBE: &str = "run probe --image=any --dry-run=server -o json";
const JOB_PROBE: &str = "create job probe --image=any --dry-run=server -o json";

impl User {
    /// Applies one operation of a JSON patch, in CEL, to each new pod. It returns once `pointer` has `value` in one.
    pub fn mutate_pods(&self, operation: &str, pointer: &str, value: Value) -> Change<'_> {
        let change = self.mutate("", "pods", operation);
        self.await_mutation(POD_PROBE, pointer, value);
        change
    }

    /// As Kueue does in a namespace that has a default queue.
    pub fn suspend_new_jobs(&self) -> Change<'_> {
        let change = self.mutate("batch", "jobs", r#"op: "add", path: "/spec/suspend", value: true"#);
        self.await_mutation(JOB_PROBE, "/spec/suspend", true.into());
        change
    }

    /// Refuses each new pod for which the CEL `rule` is false.
    pub fn validate_pods(&self, rule: &str, message: &str) -> Change<'_> {
        let policy = json!({"validations": [{"expression": rule, "message": message}]});
        let change = self.add_policy(
            ("ValidatingAdmissionPolicy", "v1"),
            ("", "pods"),
            policy,
            json!({"validationActions": ["Deny"]}),
        );
        eventually("the policy to apply", || {
            self.place.try_kubectl(POD_PROBE).stderr.contains(message).then_some(())
        });
        change
    }

    fn mutate(&self, group: &str, resource: &str, operation: &str) -> Change<'_> {
        let patch = json!({"expression": format!("[JSONPatch{{{operation}}}]")});
        let policy = json!({"reinvocationPolicy": "Never", "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}]});
        self.add_policy(("MutatingAdmissionPolicy", "v1beta1"), (group, resource), policy, json!({}))
    }

    fn await_mutation(&self, probe: &str, pointer: &str, value: Value) {
        eventually("the policy to apply", || {
            (self.place.try_kubectl(probe).exits(0).json().pointer(pointer) == Some(&value)).then_some(())
        });
    }

    fn add_policy(
        &self,
        (kind, version): (&str, &str),
        (group, resource): (&str, &str),
        mut policy: Value,
        mut binding: Value,
    ) -> Change<'_> {
        let name = format!("{}-{resource}", self.place.namespace);
        policy["matchConstraints"] = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.place.namespace}},
            "resourceRules": [{"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}],
        });
        binding["policyName"] = name.as_str().into();
        let change = Change(self, format!("delete {kind},{kind}Binding {name}"));
        for (kind, spec) in [(kind.to_owned(), policy), (format!("{kind}Binding"), binding)] {
            let version = format!("admissionregistration.k8s.io/{version}");
            self.place.create(
                &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
            );
        }
        change
    }
}
