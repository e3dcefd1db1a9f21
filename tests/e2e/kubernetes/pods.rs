//! The job's objects, and what the cluster can do to them.

use serde_json::json;

use crate::place::{GATE, given};
use crate::support::{User, eventually, random_text};

const HELLO: &str = "stages: {a: {run: echo hello}}";
const ROLE: &str = include_str!("../../../manifests/submitter-role.yaml");

#[test]
fn a_program_whose_loader_is_not_in_the_image_is_told_so() {
    let (user, image) = (User::with_programs(), given("IMAGE"));
    let run =
        user.launcher(&format!("run -Dkubernetes.container.image.ref={image} -c prints probe")).exits(1);
    run.says("the program's loader or interpreter is missing here").says("link it statically");
}

#[test]
fn tasks_run_in_a_stock_image_under_the_restricted_standard_and_get_no_token() {
    let user = User::with_job(
        "stages: {a: {parallelism: 2, run: 'test ! -e /usr/local/bin/launcher; test ! -e /var/run/secrets; echo ${BASH_VERSION:+bash}'}}",
    );
    user.place.enforce_restricted();
    user.launcher(&format!("run --id j -Dkubernetes.container.image.ref={} job.yaml", given("TASK_IMAGE")))
        .exits(0)
        .prints("bash\nbash\n");
    user.place.kubectl("wait job/j --for=condition=Complete --timeout=60s");
}

#[test]
fn what_a_dry_run_prints_runs_when_applied_and_is_collected_afterwards() {
    let user = User::with_job("stages: {a: {read: noise, run: wc -c}}");
    // This is several times what one applied object can hold.
    let noise = random_text(1, 100_000);
    user.write("noise", &noise);
    user.write(
        "objects.yaml",
        user.launcher("run --dry-run --id j -Djob.retention=8s job.yaml").exits(0).bytes,
    );
    user.place.kubectl("apply -f objects.yaml");
    user.launcher("logs j --follow").exits(0).prints(&format!("{}\n", noise.len()));
    user.place.await_empty();
}

#[test]
fn a_task_manager_tells_its_ip_before_the_kubelet_does() {
    let user = User::with_job("stages: {a: {run: 'echo begun >&2; sleep 600'}}");
    user.configure("containerized.master.env: {LAUNCHER_LOG: debug}\n");
    // Now and then the kubelet is the quicker one.
    let is_told = |id: &str| {
        user.launcher(&format!("run -d --id {id} job.yaml")).exits(0);
        user.await_log(id, "begun");
        let log = user.place.job_manager_log(id);
        user.launcher(&format!("cancel {id}")).exits(0);
        log.contains("has told its IP")
    };
    assert!(["a", "b", "c", "d", "e", "f"].into_iter().any(is_told));
}

/// The kubelet reports the pod's container only after this script has ended.
fn pod_with_start_hook(script: &str) -> String {
    let hook = json!({"postStart": {"exec": {"command": ["sh", "-c", script]}}});
    json!({"spec": {"containers": [{"name": "launcher", "lifecycle": hook}]}}).to_string()
}

#[test]
fn a_log_is_whole_even_before_the_kubelet_has_reported_its_pod() {
    // This is far more than the end that the record keeps.
    let user = User::with_job("stages: {a: {run: 'seq 5000 >&2; sleep 600'}}");
    user.write("pod.yaml", pod_with_start_hook("sleep 6"));
    user.configure("kubernetes.pod-template-file.jobmanager: ../work/pod.yaml\n");
    user.launcher("run -d --id j job.yaml").exits(0);
    let log = eventually("the last line", || {
        Some(user.launcher("logs j").exits(0).stdout()).filter(|log| log.ends_with("] 5000\n"))
    });
    assert_eq!(log.lines().count(), 5000);

    user.write("short.yaml", "stages: {a: {run: 'seq 5000 >&2'}}");
    user.launcher("run -d --id short short.yaml").exits(0);
    assert_eq!(user.launcher("logs short --follow").exits(0).stdout().lines().count(), 5000);
    user.place.await_released("short");
}

#[test]
fn no_task_starts_before_the_start_hook_of_its_pod_has_ended() {
    let user = User::with_job("stages: {a: {run: cat /tmp/prepared, retries: 0}}");
    user.write("pod.yaml", pod_with_start_hook("sleep 4; echo ready >/tmp/prepared"));
    user.launcher("run -Dkubernetes.pod-template-file.taskmanager=pod.yaml job.yaml")
        .exits(0)
        .prints("ready\n");
}

#[test]
fn the_documented_role_suffices_and_a_missing_verb_is_named() {
    let user = User::with_job("stages: {a: {run: 'echo begun >&2; sleep 1; echo hello', write: out}}");
    user.write("role.yaml", ROLE);
    user.place.kubectl("apply -f role.yaml");
    user.place.kubectl("create rolebinding submitter --role=launcher-submitter --user=submitter");
    user.write("../conf/config.yaml", user.place.config_as("submitter"));
    for line in [
        "run --id j job.yaml",
        "run --id j --rerun -Doutput.overwrite=true job.yaml",
        "logs j",
        "list",
        "cancel j",
    ] {
        user.launcher(line).exits(0);
    }

    let withhold = |resource: &str| {
        user.write("role.yaml", ROLE.replace(&format!("[{resource}]"), "[services]"));
        user.place.kubectl("apply -f role.yaml");
    };
    withhold("pods/portforward");
    user.write("hello.yaml", HELLO);
    user.launcher("run --id k hello.yaml").exits(0).prints("hello\n");

    user.place.kubectl("delete job j k");
    withhold("secrets");
    user.launcher("run -Doutput.overwrite=true job.yaml").exits(3).says("the right to create secrets");
    eventually("the refused job to be removed", || (user.place.objects().len() == 2).then_some(()));
}

#[test]
fn detached_returns_with_no_pod_up_and_a_pod_that_cannot_start_says_why() {
    let user = User::with_job(HELLO);
    let cases = [
        ("image", "kubernetes.launcher.image.ref=localhost/absent:0", "localhost/absent:0 cannot be pulled"),
        (
            "task-image",
            "kubernetes.container.image.ref=localhost/absent:0",
            "localhost/absent:0 cannot be pulled",
        ),
        ("memory", "jobmanager.memory.process.size=900g", "Insufficient memory"),
        ("task-memory", "taskmanager.memory.process.size=900g", "Insufficient memory"),
    ];
    let options = "-Dslot.request.timeout=25s -Dkubernetes.container.image.pull-policy=Never";
    for (id, option, _) in cases {
        user.launcher(&format!("run -d --id {id} {options} -D{option} job.yaml")).exits(0);
    }
    for (id, _, cause) in cases {
        user.await_status(id, |status| {
            status["endedAt"].is_null()
                && status["reason"].as_str().is_some_and(|reason| reason.contains(cause))
        });
    }
    for (id, option, cause) in cases {
        user.launcher(&format!("run --id {id} {options} -D{option} job.yaml"))
            .exits(1)
            .says("`slot.request.timeout`")
            .says(cause);
        user.place.await_released(id);
    }
}

#[test]
fn a_job_that_never_starts_leaves_no_pod_even_if_nobody_looks() {
    let user = User::with_job(HELLO);
    let options =
        "-Dkubernetes.launcher.image.ref=localhost/absent:0 -Dkubernetes.container.image.pull-policy=Never";
    user.launcher(&format!("run -d --id j -Dslot.request.timeout=20s {options} job.yaml")).exits(0);
    user.place.kubectl("wait job/j --for=condition=Failed --timeout=90s");
    user.place.await_released("j");
    assert!(user.status("j")["reason"].as_str().unwrap().contains("localhost/absent:0"));
}

#[test]
fn task_managers_that_all_exit_at_once_fail_the_job_with_their_last_words() {
    let user = User::with_job(HELLO);
    // A sidecar that has started takes the port.
    let squatter = json!({"name": "squatter", "image": given("IMAGE"), "restartPolicy": "Always",
        "command": ["sh", "-c", "trap exit TERM; httpd -f -p 6122 & wait"],
        "startupProbe": {"tcpSocket": {"port": 6122}, "periodSeconds": 1}});
    user.write("pod.yaml", json!({"spec": {"initContainers": [squatter]}}).to_string());
    let run = user.launcher("run --id j -Dkubernetes.pod-template-file.taskmanager=pod.yaml job.yaml");
    run.exits(1).says("5 TaskManagers failed to start").says("cannot listen on port 6122");
    assert_eq!(user.events("j", "taskmanager").len(), 5);
    user.place.await_released("j");
}

#[test]
fn a_task_that_exceeds_the_memory_is_told_the_limit_and_the_option() {
    let user =
        User::with_job("stages: {greedy: {retries: 0, run: [awk, 'BEGIN {s = \"x\"; while (1) s = s s}']}}");
    let run = user.launcher("run -Dtaskmanager.memory.process.size=96m job.yaml").exits(1);
    run.says("task 0 of stage greedy exceeded its TaskManager's memory of 96 MiB; raise `taskmanager.memory.process.size`");
}

#[test]
fn a_full_disk_is_named_wherever_a_task_meets_it() {
    let user = User::new();
    user.write(
        "pod.yaml",
        "spec: {volumes: [{name: launcher-work, emptyDir: {medium: Memory, sizeLimit: 8Mi}}]}",
    );
    user.configure("kubernetes.pod-template-file.taskmanager: ../work/pod.yaml\n");
    let noise = |bytes: u32| format!("a: {{retries: 0, run: 'head -c {bytes} /dev/urandom'}}");
    for (stages, what) in [
        (
            format!("{}, b: {{from: {{a: hash}}}}", noise(10_000_000)),
            "task 0 of stage a could not store its output",
        ),
        (
            format!("{}, b: {{retries: 0, from: {{a: hash}}, sorted: true, run: wc}}", noise(5_000_000)),
            "task 0 of stage b could not read its input",
        ),
    ] {
        user.write("job.yaml", format!("stages: {{{stages}}}"));
        let run = user.launcher("run -Dtaskmanager.numberOfTaskSlots=32 job.yaml").exits(1);
        run.says(what).says("No space left on device").says("works in /launcher/work");
    }
}

#[test]
fn a_job_waits_for_quota_and_says_so() {
    let user = User::with_job(HELLO);
    user.place.add_quota("few", "pods=1");
    let run = user.start("run job.yaml");
    run.await_output("the namespace's quota is full");
    user.place.kubectl("delete quota few");
    run.wait().exits(0).prints("hello\n");
}

#[test]
fn an_interrupted_client_leaves_a_job_running_that_does_not_need_it() {
    let user = User::with_job(&format!("stages: {{a: {{run: '{GATE}; echo done'}}}}"));
    let run = user.start("run --id j job.yaml");
    user.await_log("j", "begun");
    run.signal(rustix::process::Signal::INT);
    run.wait().exits(130).says("launcher status j --follow");
    user.place.open_gates("j");
    // The job is found again with no configuration at all.
    user.write("../conf/config.yaml", "");
    user.launcher("logs j --follow").exits(0).prints("[a 0] begun\ndone\n");
}

#[test]
fn a_job_whose_job_manager_never_returns_ends_by_itself() {
    let user = User::with_job("stages: {a: {run: 'echo begun >&2; sleep 600'}}");
    user.launcher("run -d --id j -Dtaskmanager.registration.timeout=15s -Dslot.request.timeout=30s job.yaml")
        .exits(0);
    user.await_log("j", "begun");
    user.place.add_quota("none", "pods=0");
    user.place.kill_job_manager("j");
    user.place.kubectl("wait pod/j-tm-1-1 --for=jsonpath={.status.phase}=Failed --timeout=90s");
    user.launcher("status j --follow")
        .exits(1)
        .says("did not start within `slot.request.timeout`")
        .says("quota");
    user.place.await_released("j");
}

#[test]
fn an_evicted_job_manager_s_successor_may_be_queued_for_longer_than_its_task_managers_wait() {
    let user = User::with_job(
        "stages: {a: {run: 'echo begun >&2; [ $LAUNCHER_TASK_MANAGER != j-tm-1-1 ] || sleep 600'}}",
    );
    user.launcher("run -d --id j -Dtaskmanager.registration.timeout=15s job.yaml").exits(0);
    user.await_log("j", "begun");
    user.place.add_quota("none", "pods=0");
    user.place.kill_job_manager("j");
    user.await_status("j", |status| {
        status["reason"].as_str().is_some_and(|reason| reason.contains("quota is full"))
    });
    user.place.kubectl("wait pod/j-tm-1-1 --for=jsonpath={.status.phase}=Failed --timeout=90s");
    user.place.kubectl("delete quota none");
    user.launcher("status j --follow").exits(0);
}

#[test]
fn a_job_manager_that_stands_still_is_restarted() {
    let user = User::with_job(&format!("stages: {{a: {{run: '{GATE}; echo $LAUNCHER_ATTEMPT'}}}}"));
    // No signal from within can stop the first process of a namespace.
    user.write("pod.yaml", "spec: {shareProcessNamespace: true, terminationGracePeriodSeconds: 1}");
    let run = user.start(
        "run --id j -Dheartbeat.timeout=10s -Dkubernetes.pod-template-file.jobmanager=pod.yaml job.yaml",
    );
    user.await_log("j", "begun");
    user.place.kubectl("exec job/j -c launcher -- killall -STOP launcher");
    user.place.open_gates("j");
    run.wait().exits(0).prints("0\n");
    assert_eq!(user.events("j", "jobmanager").len(), 2);
}

#[test]
fn a_refused_watch_of_pods_is_shown() {
    let user = User::with_job(HELLO);
    user.place.kubectl("create serviceaccount blind");
    user.place.kubectl("create role blind --verb=get,list,watch,patch --resource=configmaps,jobs");
    user.place.kubectl(&format!(
        "create rolebinding blind --role=blind --serviceaccount={}:blind",
        user.place.namespace
    ));
    let options = "-Dkubernetes.jobmanager.service-account=blind -Dslot.request.timeout=25s";
    user.launcher(&format!("run {options} job.yaml")).exits(1).says("the JobManager cannot list pods: ");
}

#[test]
fn the_job_manager_s_role_is_enough_for_an_account_of_one_s_own() {
    let user = User::with_job("stages: {a: {run: seq 50000}}");
    user.place.kubectl(&format!("apply -f {}/manifests/jobmanager-role.yaml", crate::helm::REPOSITORY));
    user.place.kubectl("create serviceaccount own");
    let account = format!("{}:own", user.place.namespace);
    user.place
        .kubectl(&format!("create rolebinding own --role=launcher-jobmanager --serviceaccount={account}"));
    user.launcher("run -d --id j -Dkubernetes.jobmanager.service-account=own job.yaml").exits(0);
    user.launcher("logs j --printed --follow").exits(0).prints(&crate::support::numbers(50_000));
    user.place.await_released("j");
}

#[test]
fn a_template_s_quantities_are_those_of_kubernetes() {
    let user = User::with_job(HELLO);
    let run_with = |memory: &str| {
        user.write(
            "pod.yaml",
            format!(
                "spec: {{containers: [{{name: launcher, resources: {{limits: {{memory: {memory}}}}}}}]}}"
            ),
        );
        user.launcher("run -Dkubernetes.pod-template-file.taskmanager=pod.yaml job.yaml")
    };
    // This limit is below the request of 256 MiB, so the API server refuses the pod unless it is raised.
    run_with("260M").exits(0).prints("hello\n");
    user.write(
        "../conf/config.yaml",
        user.place.config().replace("taskmanager.memory.process.size: 256m\n", ""),
    );
    run_with("512m").exits(2).says("there `m` means a thousandth");
}

#[test]
fn a_secret_from_env_from_is_masked() {
    let user = User::with_job("stages: {a: {run: 'echo $DB_WORD >&2'}}");
    user.place.add_secret("db", "WORD", "hunter2");
    user.write(
        "pod.yaml",
        "spec: {containers: [{name: launcher, envFrom: [{prefix: DB_, secretRef: {name: db}}]}]}",
    );
    user.launcher("run --id j -Dkubernetes.pod-template-file.taskmanager=pod.yaml job.yaml").exits(0);
    user.launcher("logs j").exits(0).prints("[a 0] ******\n");
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn fifty_jobs_end_in_every_way_and_leave_the_namespace_as_it_began() {
        let user = User::with_job("params: {do: null}\nstages: {a: {retries: 0, run: 'eval \"$do\"'}}");
        user.write("slow.yaml", "stages: {a: {run: sleep 600}}");
        let no_image =
            "-Dkubernetes.container.image.pull-policy=Never -Dslot.request.timeout=5s -Dkubernetes";
        for number in 0..50 {
            let rest = match number % 7 {
                0 => "job.yaml --do true".to_owned(),
                1 => "job.yaml --do false".to_owned(),
                2 => "-Djob.timeout=3s slow.yaml".to_owned(),
                3 => format!("{no_image}.launcher.image.ref=localhost/absent:0 slow.yaml"),
                4 => format!("{no_image}.container.image.ref=localhost/absent:0 slow.yaml"),
                _ => "slow.yaml".to_owned(),
            };
            user.launcher(&format!("run -d --id j{number} -Djob.retention=2s {rest}")).exits(0);
            match number % 7 {
                5 => _ = user.launcher(&format!("cancel j{number}")).exits(0),
                6 => _ = user.place.kubectl(&format!("delete job j{number}")),
                _ => {}
            }
        }
        user.place.await_empty();
    }

    #[test]
    fn a_task_that_exceeds_the_disk_is_told_the_limit_and_the_option() {
        let user = User::with_job(
            "stages: {greedy: {retries: 0, run: 'head -c 30000000 /dev/zero > big; sleep 600'}}",
        );
        let run = user.launcher("run -Dtaskmanager.disk.size=10m job.yaml").exits(1);
        run.says("task 0 of stage greedy exceeded its TaskManager's disk")
            .says("10Mi")
            .says("raise `taskmanager.disk.size`");
    }
}
