//! `launcher doctor`, in namespaces that would stop a job.

use serde_json::json;

use crate::support::User;

/// Returns the subject, the message and the hint of each error, as one line.
fn errors(user: &User, options: &str) -> Vec<String> {
    let ended = user.launcher(&format!("doctor -o json {options}"));
    let checks = ended.json()["checks"].as_array().unwrap().clone();
    let errors = checks.iter().filter(|check| check["result"] == "error");
    let lines: Vec<_> =
        errors.map(|check| format!("{} {} {}", check["subject"], check["message"], check["hint"])).collect();
    ended.exits(if lines.is_empty() { 0 } else { 3 });
    lines
}

#[track_caller]
fn assert_each_says(errors: &[String], count: usize, words: &[&str]) {
    assert_eq!(errors.len(), count, "{errors:#?}");
    assert!(errors.iter().all(|error| words.iter().all(|word| error.contains(word))), "{errors:#?}");
}

#[test]
fn it_names_the_missing_rights_and_finds_none_missing_in_the_submitter_s_role() {
    let user = User::new();
    user.write("../conf/config.yaml", user.place.config_as("carol"));
    assert_each_says(
        &errors(&user, ""),
        1,
        &["you may not create, get, patch, delete jobs;", "submitter-role.yaml"],
    );
    user.place.add_submitter("carol");
    let before = user.place.objects();
    assert_each_says(&errors(&user, ""), 0, &[]);
    assert_eq!(user.place.objects(), before);
}

#[test]
fn it_finds_what_pod_security_limits_and_quotas_would_refuse() {
    let user = User::new();
    user.place.enforce_restricted();
    user.write("root.yaml", "spec: {securityContext: {runAsUser: 0}}");
    let as_root = errors(&user, "-Dkubernetes.pod-template-file.default=root.yaml");
    assert_each_says(&as_root, 2, &["violates PodSecurity", "change the pod template"]);
    let elsewhere = errors(&user, "-Dkubernetes.namespace=absent");
    assert_each_says(&elsewhere, 1, &["check that the namespace `absent` exists"]);

    // The JobManager has 128 MiB, and a TaskManager 256.
    user.place.add_quota("memory", "requests.memory=300Mi");
    assert_each_says(&errors(&user, ""), 1, &["no room for a JobManager and a TaskManager together"]);
    user.place.kubectl("delete quota memory");
    user.place.add_quota("limits", "limits.cpu=10");
    assert_each_says(&errors(&user, ""), 0, &[]);

    let limits = json!({"limits": [{"type": "Container", "max": {"memory": "200Mi"}}]});
    user.place.create(
        &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits}),
    );
    assert_each_says(&errors(&user, ""), 1, &["TaskManager", "maximum memory usage", "LimitRange"]);
}
