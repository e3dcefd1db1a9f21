//! Pods as their users shape them, in clusters that others shape too.

use serde_json::{Value, json};

use crate::place::{GATE, given};
use crate::policies::Change;
use crate::support::{User, eventually};

fn jobs_at_once_all_finish(user: &User, count: usize, options: &str) {
    user.write("job.yaml", "stages: {a: {parallelism: 2, run: echo $LAUNCHER_TASK}}");
    let runs: Vec<_> = (0..count).map(|_| user.start(&format!("run {options} job.yaml"))).collect();
    for run in runs {
        run.wait().exits(0).prints("0\n1\n");
    }
}

#[test]
fn a_template_and_the_options_reach_the_pods_and_a_misspelt_field_is_refused() {
    let user = User::with_job(&format!(
        r#"
config:
  kubernetes.pod-template-file.default: pod.yaml
  kubernetes.taskmanager.labels: {{team: data}}
  kubernetes.taskmanager.annotations: {{note: "a: b, c"}}
  kubernetes.taskmanager.node-selector: {{kubernetes.io/hostname: node1}}
  kubernetes.taskmanager.tolerations: [{{key: spot, operator: Exists}}]
  kubernetes.taskmanager.service-account: worker
  kubernetes.taskmanager.cpu.limit-factor: 50
  kubernetes.scheduler-name: default-scheduler
  kubernetes.container.image.pull-secrets: [keys]
  kubernetes.secrets: {{keys: /keys}}
  kubernetes.env.secretKeyRef: [{{env: KEY, secret: keys, key: k}}]
  taskmanager.disk.size: 1g
stages:
  a: {{run: '{GATE}; echo $REGION $KEY $(cat /keys/k /words/a)'}}"#
    ));
    let template = "
spec:
  nodeSelector: {beta.kubernetes.io/os: linux}
  tolerations: [{key: batch, operator: Exists}]
  volumes: [{name: words, configMap: {name: words}}]
  containers: [{name: launcher, env: [{name: REGION, value: north}], volumeMounts: [{name: words, mountPath: /words}]}]";
    user.write("pod.yaml", template.replace("volumeMounts", "volumeMount"));
    user.launcher("run job.yaml").exits(2).says("pod.yaml:6").says("volumeMount");
    user.write("pod.yaml", template);
    user.place.add_secret("keys", "k", "K");
    user.place.kubectl("create configmap words --from-literal=a=A");
    user.place.kubectl("create serviceaccount worker");
    let class = &user.place.namespace;
    user.place.kubectl(&format!("create priorityclass {class} --value=-7"));
    let _class = Change(&user, format!("delete priorityclass {class}"));

    let run = user.start(&format!("run --id j -Dkubernetes.priority-class-name={class} job.yaml"));
    user.await_log("j", "begun");
    let [job_manager, task_manager] =
        ["jobmanager", "taskmanager"].map(|kind| user.place.pods("j", kind).remove(0));
    let both = [
        ("/spec/priority", json!(-7)),
        ("/spec/nodeSelector/beta.kubernetes.io~1os", json!("linux")),
        ("/spec/tolerations/0/key", json!("batch")),
        ("/spec/imagePullSecrets/0/name", json!("keys")),
        ("/spec/containers/0/volumeMounts/0/name", json!("words")),
    ];
    let only = [
        ("/metadata/labels/team", json!("data")),
        ("/metadata/annotations/note", json!("a: b, c")),
        ("/spec/nodeSelector/kubernetes.io~1hostname", json!("node1")),
        ("/spec/tolerations/1/key", json!("spot")),
        ("/spec/serviceAccountName", json!("worker")),
        (
            "/spec/containers/0/resources/limits",
            json!({"cpu": "500m", "memory": "256Mi", "ephemeral-storage": "1Gi"}),
        ),
    ];
    for (pointer, value) in &both {
        assert_eq!(
            [&job_manager, &task_manager].map(|pod| pod.pointer(pointer)),
            [Some(value); 2],
            "{pointer}"
        );
    }
    for (pointer, value) in &only {
        assert_eq!(task_manager.pointer(pointer), Some(value), "{pointer}");
        assert_ne!(job_manager.pointer(pointer), Some(value), "{pointer}");
    }
    user.place.open_gates("j");
    run.wait().exits(0).prints("north K KA\n");
}

#[test]
fn a_stage_s_image_and_memory_apply_to_it_alone() {
    let user = User::with_job(&format!(
        r#"
stages:
  small: {{run: 'echo small ${{BASH_VERSION:+bash}}'}}
  large: {{from: {{small: forward}}, image: {}, resources: {{memory: 600m, cpu: 0.9}},
    run: 'cat; head -c 300000000 /dev/zero | tail -c 300000000 | wc -c; echo large ${{BASH_VERSION:+bash}}'}}"#,
        given("TASK_IMAGE")
    ));
    user.write("pod.yaml", "spec: {containers: [{name: launcher, resources: {limits: {cpu: 800m}}}]}");
    user.launcher("run -Dkubernetes.pod-template-file.default=pod.yaml job.yaml")
        .exits(0)
        .prints("small\n300000000\nlarge bash\n");
}

#[test]
fn tasks_have_a_user_name_and_room_in_shared_memory() {
    let user = User::with_job(
        "stages: {a: {retries: 0, run: 'head -c 100000000 /dev/zero >/dev/shm/batch; python3 -c \"import getpass; print(getpass.getuser())\"'}}",
    );
    user.configure(&user.place.with_debian());
    user.launcher("run job.yaml").exits(0).prints("launcher\n");
}

#[test]
fn a_sidecar_that_restarts_costs_the_job_nothing() {
    let user = User::with_job(
        "config: {jobmanager.max-restarts: 0}\nstages: {a: {run: 'sleep 6; echo $LAUNCHER_ATTEMPT'}}",
    );
    let sidecar = json!({"name": "flaky", "image": given("IMAGE"), "restartPolicy": "Always", "command": ["sh", "-c", "sleep 3; exit 1"]});
    user.write("pod.yaml", json!({"spec": {"initContainers": [sidecar]}}).to_string());
    user.launcher("run --id j -Dkubernetes.pod-template-file.default=pod.yaml job.yaml")
        .exits(0)
        .prints("0\n");
    assert_eq!(user.events("j", "jobmanager").len(), 1);
}

#[test]
fn labels_reach_every_object_and_select_jobs_in_all_namespaces() {
    let user = User::with_job(&format!("stages: {{a: {{run: '{GATE}'}}}}"));
    let namespace = &user.place.namespace;
    let selector = format!("-l cost-centre={namespace}");
    user.launcher(&format!("run -d --id j -Dkubernetes.labels=cost-centre:{namespace} job.yaml")).exits(0);
    user.await_log("j", "begun");
    let labelled = user.place.kubectl(&format!("get {} -o name {selector}", crate::place::KINDS));
    assert_eq!(labelled.lines().collect::<Vec<_>>(), user.place.objects());

    let listed = user.launcher(&format!("list -A {selector} -o json")).exits(0).json();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert!(listed[0]["place"].as_str().unwrap().contains(namespace), "{listed:#}");
    user.launcher("delete j").exits(0);
    user.place.await_empty();
}

/// These change the nodes or load the API server, so they run alone.
mod lab {
    use super::*;

    fn offer<'a>(user: &'a User, device: &str, count: u32) -> Change<'a> {
        assert!(!given("LAB").is_empty());
        let patch = |amount: Value| {
            let status = json!({"status": {"capacity": {device: amount}, "allocatable": {device: amount}}});
            format!("patch node node1 --subresource=status --type=merge -p {status}")
        };
        user.place.kubectl(&patch(count.to_string().into()));
        Change(user, patch(Value::Null))
    }

    #[test]
    fn a_gpu_is_held_only_while_its_stage_runs() {
        let user = User::with_job(&format!(
            "
stages:
  before: {{run: '{GATE}; echo 1'}}
  train: {{from: {{before: forward}}, resources: {{gpu: 1}}, run: 'cat; echo 2'}}
  after: {{from: {{train: forward}}, run: 'echo last >&2; rm -f /tmp/open; {GATE}; cat'}}"
        ));
        let gpus_held = || {
            let pods = user.place.pods("j", "taskmanager");
            pods.iter()
                .filter(|pod| pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1")
                .count()
        };
        let run = user.start("run --id j job.yaml");
        user.await_log("j", "begun");
        assert_eq!(gpus_held(), 0);
        user.place.open_gates("j");
        run.await_output("Insufficient nvidia.com/gpu");
        assert_eq!(gpus_held(), 1);

        let _gpu = offer(&user, "nvidia.com/gpu", 1);
        user.await_log("j", "last");
        eventually("the GPU to be released", || (gpus_held() == 0).then_some(()));
        user.place.open_gates("j");
        run.wait().exits(0).prints("1\n2\n");
    }

    #[test]
    fn an_injected_sidecar_that_never_ends_holds_neither_the_outcome_nor_the_pods() {
        let user = User::with_job("params: {do: null}\nstages: {a: {retries: 0, run: 'eval \"$do\"'}}");
        let sidecar = format!(
            r#"op: "add", path: "/spec/containers/0", value: Object.spec.containers{{name: "proxy",
                image: "{}", command: ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]}}"#,
            given("IMAGE")
        );
        let _policy = user.mutate_pods(&sidecar, "/spec/containers/0/name", "proxy".into());

        for (id, exit, condition) in [("true", 0, "Complete"), ("false", 1, "Failed")] {
            user.launcher(&format!("run --id {id} job.yaml --do {id}")).exits(exit);
            user.place.kubectl(&format!("wait job/{id} --for=condition={condition} --timeout=60s"));
            user.place.await_released(id);
        }

        // The sidecar keeps the pod of a dead JobManager running.
        user.write("held.yaml", format!("stages: {{a: {{run: '{GATE}; echo $LAUNCHER_ATTEMPT'}}}}"));
        let run = user.start("run --id held held.yaml");
        user.await_log("held", "begun");
        // A kubelet reports a container's id up to a second after it has started.
        let selector = "launcher.dev/job-id=held,app.kubernetes.io/component=jobmanager";
        user.place.kubectl(&format!("wait pod -l {selector} --for=condition=Ready --timeout=60s"));
        let pod = user.place.pods("held", "jobmanager").remove(0);
        let statuses = pod["status"]["containerStatuses"].as_array().unwrap();
        let ours = statuses.iter().find(|status| status["name"] == "launcher").unwrap();
        let kill = format!("kill {} {}", crate::lab::node_of(&pod), ours["containerID"].as_str().unwrap());
        crate::lab::try_lab(&kill).exits(0);
        user.place.open_gates("held");
        run.wait().exits(0).prints("0\n");
        user.place.await_released("held");
    }

    #[test]
    fn twenty_jobs_share_a_quota_for_three() {
        let user = User::new();
        // Each job has a JobManager and two TaskManagers.
        user.place.add_quota("few", "pods=9");
        jobs_at_once_all_finish(&user, 20, "");
    }

    #[test]
    fn an_image_s_entry_point_can_be_kept() {
        let user = User::with_job("stages: {a: {run: 'echo ${ACTIVATED:-no}'}}");
        user.configure("kubernetes.container.image.ref: localhost/entrypoint:lab\n");
        user.launcher("run job.yaml").exits(0).prints("no\n");
        user.launcher("run -Dkubernetes.container.image.keep-entrypoint job.yaml").exits(0).prints("yes\n");
    }

    #[test]
    fn pods_start_among_two_thousand_services_and_see_none() {
        let user = User::with_job("stages: {a: {run: 'env | grep -c ^CROWD || true'}}");
        let service = |number| {
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": format!("crowd-{number}")},
                "spec": {"ports": [{"port": 80}]}})
        };
        user.place.create(
            &json!({"apiVersion": "v1", "kind": "List", "items": (0..2000).map(service).collect::<Value>()}),
        );
        user.launcher("run job.yaml").exits(0).prints("0\n");
        user.place.kubectl(&format!("delete namespace {}", user.place.namespace));
    }

    /// Only the whole suite runs what takes long.
    mod slow {
        use super::*;

        #[test]
        fn six_jobs_share_a_cluster_with_room_for_four_pods() {
            let user = User::new();
            let _seats = offer(&user, "lab.test/seat", 4);
            user.write(
                "pod.yaml",
                "spec: {containers: [{name: launcher, resources: {limits: {lab.test/seat: '1'}}}]}",
            );
            jobs_at_once_all_finish(&user, 6, "-Dkubernetes.pod-template-file.default=pod.yaml");
        }
    }
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn six_jobs_share_a_quota_of_four_pods() {
        let user = User::new();
        user.place.add_quota("few", "pods=4");
        jobs_at_once_all_finish(&user, 6, "");
    }
}
