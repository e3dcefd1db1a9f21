//! The JobManager's service account, with the least rights that its job needs.

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use launcher_model::Sink;
use launcher_planner::Submission;
use serde_json::{Value, json};

use crate::json::typed;
use crate::names::{Names, PORT_FORWARD};
use crate::pods;

const EVENTS: &str = "events";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

pub struct Rbac {
    pub account: ServiceAccount,
    pub role: Role,
    pub binding: RoleBinding,
}

impl Rbac {
    /// `task_manager` is the template of the first TaskManagers. For a dry run, `adopt` has the number of the bundle's parts.
    pub fn new(submission: &Submission, run: &str, task_manager: &Pod, adopt: Option<usize>) -> Self {
        let names = Names(&submission.spec.id);
        let metadata = names.metadata(names.account(), &submission.config);
        Self {
            account: typed(json!({"metadata": metadata})),
            role: typed(json!({"metadata": metadata, "rules": rules(submission, run, task_manager, adopt)})),
            binding: typed(json!({
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC_GROUP, "kind": "Role", "name": names.account()},
                "subjects": [{"kind": "ServiceAccount", "name": names.account()}],
            })),
        }
    }

    /// Returns the Role without each combination of its optional rights, since a submitter can grant only what they hold.
    /// The last has none of them.
    pub fn lesser_roles(&self) -> [Role; 3] {
        [&[PORT_FORWARD][..], &[EVENTS], &[PORT_FORWARD, EVENTS]].map(|left_out| {
            let mut role = self.role.clone();
            let rules = role.rules.get_or_insert_default();
            rules.retain(|rule| {
                rule.resources.iter().flatten().all(|resource| !left_out.contains(&resource.as_str()))
            });
            role
        })
    }
}

fn rules(submission: &Submission, run: &str, task_manager: &Pod, adopt: Option<usize>) -> Vec<Value> {
    let names = Names(&submission.spec.id);
    let first_pods = names.first_task_managers(&submission.spec);
    let mut rules = vec![
        // The JobManager starts, finds and removes TaskManagers. RBAC cannot narrow this by label.
        rule("", "pods", &["create", "list", "watch", "delete"], &[]),
        // It makes the record the owner of the first TaskManagers.
        rule("", "pods", &["patch"], &first_pods),
        // It keeps the record, and learns from it of a cancellation or a successor.
        rule("", "configmaps", &["get", "list", "watch", "patch"], &[names.record()]),
        // It moves the Job's deadline, and ends the Job.
        rule("batch", "jobs", &["get", "patch"], &[names.0.to_string()]),
        // Only events say that a pod waits for its image or for a new node.
        rule("", EVENTS, &["list"], &[]),
    ];
    // Port forwarding only brings the first TaskManagers' IPs sooner. A dry run leaves it out, because whoever
    // applies the objects has no second try with fewer rights.
    if adopt.is_none() && pods::may_work_unreported(task_manager) {
        rules.push(rule("", PORT_FORWARD, &["get", "create"], &first_pods));
    }
    if let Some(bundle_parts) = adopt {
        // Setting an object's owner takes the right to delete it.
        let adoption = |group, resource, name| rule(group, resource, &["patch", "delete"], &[name]);
        rules.extend([
            adoption("", "configmaps", names.record()),
            adoption("", "secrets", names.secret(run)),
            adoption("", "serviceaccounts", names.account()),
            adoption(RBAC_GROUP, "roles", names.account()),
            adoption(RBAC_GROUP, "rolebindings", names.account()),
        ]);
        rules.extend((0..bundle_parts).map(|number| adoption("", "secrets", names.bundle_part(run, number))));
    }
    if submission.plan().stages.iter().any(|stage| stage.sink == Sink::Print || stage.tolerate.is_some()) {
        // A printed result or a list of skipped items that is not in the record gets objects of its own.
        // RBAC cannot narrow a creation by name.
        rules.push(json!({"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["create"]}));
    }
    rules
}

/// Without `names`, the rule covers all objects of the kind.
fn rule(group: &str, resource: &str, verbs: &[&str], names: &[String]) -> Value {
    let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    if !names.is_empty() {
        rule["resourceNames"] = json!(names);
    }
    rule
}
