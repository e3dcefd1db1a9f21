//! Flink's jobs on the lab, whose nodes share a folder.

use serde_json::json;

use crate::flink::tools;
use crate::place::given;
use crate::support::User;

pub fn prepare(user: &mut User) -> String {
    let volume = crate::lab::shared_volume(user);
    let image = given("FLINK_IMAGE");
    user.configure(&format!(
        "kubernetes.container.image: {image}\nkubernetes.pod-template-file.default: {}\n",
        user.path("pod.yaml").display()
    ));
    user.place.volume.insert(volume).path().display().to_string()
}

#[test]
fn a_resource_runs_a_jar_whose_main_gets_no_credentials_and_whose_exception_is_the_reason() {
    let user = User::with_operator(json!({"grants": {"configMaps": ["jar"]}}));
    user.place.kubectl(&format!("create configmap jar --from-file={}", tools().join("job.jar").display()));
    let config = json!({
        "kubernetes.container.image.ref": given("FLINK_IMAGE"),
        "jobmanager.memory.process.size": "700m",
        "taskmanager.memory.process.size": "1g",
        "pipeline.object-reuse": true,
    });
    let job = json!({"params": {"day": "none"}, "config": config, "flink": {"jar": "job.jar", "args": ["--day", "${day}"]}});
    let files = json!([{"path": "job.jar", "configMap": {"name": "jar", "key": "job.jar"}}]);
    user.apply_job("j", &json!({"params": {"day": "a b"}, "job": job, "files": files}).to_string());
    user.await_log("j", "Starting standalonejob");
    let pods = user.place.pods("j", "taskmanager");
    assert!(pods.len() == 2 && pods.iter().all(|pod| pod["spec"]["automountServiceAccountToken"] == false));
    let status = user.await_condition("ljob/j", "Failed");
    assert_eq!(status["reason"], "java.lang.IllegalArgumentException: no input in [--day|a b]");
}
