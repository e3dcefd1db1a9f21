//! Jobs that wait for something that comes by itself. Real gates and suspension stand in for Kueue.

use serde_json::json;

use crate::support::User;

const HELLO: &str = "stages: {a: {run: echo hello}}";

fn await_reason(user: &User, id: &str, text: &str) {
    user.await_status(id, |status| status["reason"].as_str().is_some_and(|reason| reason.contains(text)));
}

#[test]
fn gated_pods_wait_in_their_queue_and_a_cancellation_leaves_it() {
    let user = User::with_job(HELLO);
    user.write("pod.yaml", "spec: {schedulingGates: [{name: kueue.x-k8s.io/admission}]}");
    let gated = |id: &str, kind: &str| {
        user.start(&format!(
            "run --id {id} -Dkubernetes.queue=nightly -Dkubernetes.pod-template-file.{kind}=pod.yaml job.yaml"
        ))
    };
    let (admitted, cancelled) = (gated("admitted", "taskmanager"), gated("cancelled", "jobmanager"));
    await_reason(&user, "admitted", "its pod waits in the queue `nightly`");
    await_reason(&user, "cancelled", "its pod waits");

    user.launcher("cancel cancelled").exits(0);
    cancelled.wait().exits(1);
    user.place.await_released("cancelled");
    user.place.kubectl(&format!(
        "patch pod admitted-tm-1-1 --type=merge -p {}",
        json!({"spec": {"schedulingGates": null}})
    ));
    admitted.wait().exits(0).prints("hello\n");
}

/// Only a lab is sure to have mutating policies, and a registry's address that its nodes trust.
mod lab {
    use std::net::TcpListener;

    use super::*;
    use crate::place::given;

    #[test]
    fn a_suspended_job_is_admitted_cancelled_or_ends_at_its_timeout() {
        let user = User::with_job(HELLO);
        user.write(
            "../conf/config.yaml",
            user.place.config().replace("kubernetes.jobmanager.cpu.amount: 0.01\n", ""),
        );
        let _queue = user.suspend_new_jobs();
        let [admitted, cancelled, late] =
            ["--id admitted -Dkubernetes.queue=nightly", "--id cancelled", "--id late -Djob.timeout=6s"]
                .map(|options| user.start(&format!("run {options} job.yaml")));
        await_reason(&user, "admitted", "its Job waits in the queue `nightly`");
        await_reason(&user, "cancelled", "its Job is suspended");
        let cores =
            "get job cancelled -o jsonpath={.spec.template.spec.containers[0].resources.requests.cpu}";
        assert_eq!(user.place.kubectl(cores), "0", "a JobManager takes of the queue's quota");

        user.launcher("cancel cancelled").exits(0);
        cancelled.wait().exits(1);
        late.wait().exits(1).says("`job.timeout`");
        user.place
            .kubectl(&format!("patch job admitted --type=merge -p {}", json!({"spec": {"suspend": false}})));
        admitted.wait().exits(0).prints("hello\n");
        // A queue lets go only of a Job that has ended.
        user.place.kubectl("wait job/cancelled job/late --for=condition=Failed --timeout=60s");
    }

    #[test]
    fn an_image_that_is_still_being_pulled_is_named() {
        let user = User::with_job(HELLO);
        let address = format!("{}:5000", given("HOST"));
        let _silent_registry = TcpListener::bind(&address).unwrap();
        user.launcher(&format!("run -d --id j -Dkubernetes.container.image.ref={address}/large:1 job.yaml"))
            .exits(0);
        await_reason(&user, "j", "large:1 is still being pulled");
        user.launcher("cancel j").exits(0);
    }
}
