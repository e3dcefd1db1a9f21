//! Asks the API server which rights of the submitter's Role this user lacks.

use futures::future::try_join_all;
use indexmap::IndexMap;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::rbac::v1::Role;
use kube::Api;
use kube::api::PostParams;
use launcher_config::{Config, options};
use launcher_deployer::Check;
use launcher_model::Problem;
use serde_json::json;

use crate::api::{ApiError, Cluster};
use crate::json::typed;

const SUBMITTER_ROLE: &str = include_str!("../../../../../manifests/submitter-role.yaml");
/// A job runs without these, but explains less, fits in less well, or cannot exchange files with its client.
const OPTIONAL: [&str; 6] =
    ["events", "limitranges", "namespaces", "pods/log", "pods/portforward", "resourcequotas"];
/// A job needs these only to make an account for its JobManager.
const FOR_OWN_ACCOUNT: [&str; 3] = ["serviceaccounts", "roles", "rolebindings"];

struct Right {
    group: String,
    resource: String,
    verb: String,
}

pub async fn check(cluster: &Cluster, config: &Config) -> Vec<Check> {
    let mut rights = submitter_rights();
    if config.is_set(&options::JOB_MANAGER_ACCOUNT) {
        rights.retain(|right| !FOR_OWN_ACCOUNT.contains(&right.resource.as_str()));
    }
    let answers = match try_join_all(rights.iter().map(|right| is_allowed(cluster, right))).await {
        Ok(answers) => answers,
        Err(error) => return vec![Check::of("rights", Err(error.problem))],
    };
    let missing = rights.iter().zip(answers).filter(|&(_, is_allowed)| !is_allowed).map(|(right, _)| right);
    let (optional, required): (Vec<_>, Vec<_>) =
        missing.partition(|right| OPTIONAL.contains(&right.resource.as_str()));
    let hint = format!(
        "ask for the Role of `manifests/submitter-role.yaml` in the namespace `{}`",
        cluster.namespace()
    );

    let mut checks = Vec::new();
    if !required.is_empty() {
        let problem = Problem::new(format!("you may not {}", describe(&required)));
        checks.push(Check::of("rights", Err(problem.hint(&hint))));
    }
    if !optional.is_empty() {
        let problem =
            Problem::new(format!("some jobs and commands need to {}, and you may not", describe(&optional)));
        checks.push(Check::warning("rights", problem.hint(&hint)));
    }
    if checks.is_empty() {
        checks.push(Check::of("rights", Ok("you have all that a submitter needs".to_owned())));
    }
    checks
}

fn submitter_rights() -> Vec<Right> {
    let role: Role = serde_yaml::from_str(SUBMITTER_ROLE).expect("our own manifest is a Role");
    let mut rights = Vec::new();
    for rule in role.rules.unwrap_or_default() {
        // Each rule has one group.
        let group = rule.api_groups.unwrap_or_default().concat();
        for resource in rule.resources.unwrap_or_default() {
            for verb in &rule.verbs {
                rights.push(Right { group: group.clone(), resource: resource.clone(), verb: verb.clone() });
            }
        }
    }
    rights
}

async fn is_allowed(cluster: &Cluster, right: &Right) -> Result<bool, ApiError> {
    let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
    let review: SelfSubjectAccessReview = typed(json!({"spec": {"resourceAttributes": {
        "namespace": cluster.namespace(),
        "group": right.group,
        "resource": resource,
        "subresource": subresource,
        "verb": right.verb,
    }}}));
    let api = Api::all(cluster.client());
    let answer = cluster
        .call("create", "selfsubjectaccessreviews", api.create(&PostParams::default(), &review))
        .await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// Such as "create, get jobs; watch pods".
fn describe(rights: &[&Right]) -> String {
    let mut verbs: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for right in rights {
        verbs.entry(&right.resource).or_default().push(&right.verb);
    }
    let groups: Vec<_> =
        verbs.iter().map(|(resource, verbs)| format!("{} {resource}", verbs.join(", "))).collect();
    groups.join("; ")
}
