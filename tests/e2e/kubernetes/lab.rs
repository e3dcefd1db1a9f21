//! Tests that need the lab's own levers: its nodes, its network, its API server and its shared folder.
//! They disturb the whole cluster, so they run one at a time.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::place::{GATE, given};
use crate::support::{Ended, Running, User, eventually, read_parts, sorted};

pub fn try_lab(line: &str) -> Ended {
    let mut command = Command::new(given("LAB"));
    command.args(line.split_whitespace());
    Running::new(command).wait()
}

/// Pulls a lever, and another when it is dropped, so that a failed test leaves the lab whole.
pub struct Fault(String);

impl Fault {
    pub fn new(cause: &str, remedy: &str) -> Self {
        try_lab(cause).exits(0);
        Self(remedy.to_owned())
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        try_lab(&self.0);
    }
}

pub fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap_or_default()
}

/// Writes `pod.yaml`, which mounts the returned folder at its own path. Both nodes see the same /srv.
pub fn shared_volume(user: &User) -> TempDir {
    let volume = tempfile::Builder::new().prefix("launcher-test-").tempdir_in("/srv").unwrap();
    std::fs::set_permissions(&volume, std::fs::Permissions::from_mode(0o777)).unwrap();
    let pod = json!({"spec": {
        "containers": [{"name": "launcher", "volumeMounts": [{"name": "data", "mountPath": volume.path()}]}],
        "volumes": [{"name": "data", "hostPath": {"path": volume.path()}}],
    }});
    user.write("pod.yaml", pod.to_string());
    volume
}

/// The option that puts TaskManagers on both nodes.
fn on_both_nodes(user: &User) -> &'static str {
    let spread = json!({
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app.kubernetes.io/component": "taskmanager"}},
    });
    user.write("spread.yaml", json!({"spec": {"topologySpreadConstraints": [spread]}}).to_string());
    "-Dkubernetes.pod-template-file.taskmanager=spread.yaml"
}

#[test]
fn a_detached_job_reads_and_writes_a_volume() {
    let user = User::with_job(
        "params: {in: null, out: null}\nstages: {a: {read: '${in}'}, b: {from: {a: forward}, write: '${out}'}}",
    );
    let volume = shared_volume(&user);
    let folder = volume.path().display();
    ["1", "2"]
        .iter()
        .for_each(|name| std::fs::write(volume.path().join(format!("{name}.txt")), name).unwrap());
    let run = |id: &str, input: &str| {
        let options = format!("-d --id {id} -Dkubernetes.pod-template-file.default=pod.yaml");
        user.launcher(&format!("run {options} job.yaml --in {folder}/{input} --out {folder}/out")).exits(0);
        user.launcher(&format!("status {id} --follow"))
    };
    run("missing", "*.csv").exits(1).says("nothing matches");
    run("first", "*.txt").exits(0);
    run("again", "*.txt").exits(1).says("already exists");
    assert_eq!(read_parts(&volume.path().join("out")), b"1\n2\n");
    assert_eq!(names(volume.path()), ["1.txt", "2.txt", "out"]);
}

#[test]
fn a_file_on_a_volume_may_grow_under_a_job_but_not_be_rewritten() {
    let user = User::with_job(
        r#"
params: {in: null, change: null}
config: {taskmanager.count: 1, kubernetes.pod-template-file.default: pod.yaml}
stages:
  a: {read: '${in}', parallelism: 2, retries: 0, run: 'wc -l; [ $LAUNCHER_TASK = 1 ] || seq 9 | tee $change $in >&2'}"#,
    );
    let volume = shared_volume(&user);
    let input = volume.path().join("in.txt");
    std::fs::write(&input, "1\n2\n3\n4\n").unwrap();
    std::fs::set_permissions(&input, std::fs::Permissions::from_mode(0o666)).unwrap();
    let run = |change| user.launcher(&format!("run job.yaml --in {} --change={change}", input.display()));
    run("-a").exits(0).prints("2\n2\n");
    std::fs::write(&input, "5\n6\n7\n8\n").unwrap();
    run("-i").exits(1).says("in.txt: the file has been replaced or rewritten");
}

#[test]
fn two_outputs_that_a_link_on_a_volume_makes_one_are_refused() {
    let user = User::with_job(
        "params: {at: null}\nstages: {a: {run: echo a, write: '${at}/v2'}, b: {run: echo b, write: '${at}/latest'}}",
    );
    // The client must not see the link, so the volume is mounted at a path that only pods have.
    let volume = shared_volume(&user);
    let pod = std::fs::read_to_string(user.path("pod.yaml")).unwrap();
    user.write(
        "pod.yaml",
        pod.replace(&format!("\"mountPath\":{}", json!(volume.path())), r#""mountPath":"/data""#),
    );
    std::fs::create_dir(volume.path().join("v2")).unwrap();
    std::os::unix::fs::symlink("v2", volume.path().join("latest")).unwrap();
    user.launcher("run -Dkubernetes.pod-template-file.default=pod.yaml job.yaml --at /data")
        .exits(1)
        .says("once links are followed, the output /data/v2");
}

#[test]
fn the_group_of_a_closed_folder_can_read_the_output_in_it() {
    let user = User::with_job("params: {at: null}\nstages: {a: {run: echo a, write: '${at}/day/out'}}");
    let volume = shared_volume(&user);
    std::os::unix::fs::chown(&volume, None, Some(4242)).unwrap();
    std::fs::set_permissions(&volume, std::fs::Permissions::from_mode(0o770)).unwrap();
    let mut pod: Value = serde_json::from_slice(&std::fs::read(user.path("pod.yaml")).unwrap()).unwrap();
    pod["spec"]["securityContext"] = json!({"supplementalGroups": [4242]});
    user.write("pod.yaml", pod.to_string());
    user.launcher(&format!(
        "run -Dkubernetes.pod-template-file.default=pod.yaml job.yaml --at {}",
        volume.path().display()
    ))
    .exits(0);
    let access = |name| volume.path().join(name).metadata().map(|it| (it.gid(), it.mode() & 0o777)).unwrap();
    assert_eq!(
        ["day", "day/out", "day/out/part-00000"].map(access),
        [(4242, 0o750), (4242, 0o750), (4242, 0o640)]
    );
}

pub fn names(folder: &Path) -> Vec<String> {
    sorted(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()))
}

const HELD: &str = r#"
config: {heartbeat.timeout: 8 s}
stages:
  a: {parallelism: 2, retries: 0, run: '[ $LAUNCHER_ATTEMPT -gt 0 ] || sleep 600; echo $LAUNCHER_TASK'}"#;

#[test]
fn an_eviction_and_a_stopped_node_are_not_the_tasks_failure() {
    let user = User::with_job(HELD);
    let run = user.start(&format!("run --id j {} job.yaml", on_both_nodes(&user)));
    user.await_status("j", |status| status["stages"][0]["tasks"]["running"] == 2);
    let home = node_of(&user.place.pods("j", "jobmanager")[0]).to_owned();
    let (near, far): (Vec<_>, Vec<_>) =
        user.place.pods("j", "taskmanager").into_iter().partition(|pod| node_of(pod) == home);
    let (evicted, node) = (near[0]["metadata"]["name"].as_str().unwrap(), node_of(&far[0]));

    let stopped = Fault::new(&format!("stop-node {node}"), &format!("start-node {node}"));
    user.write(
        "eviction.json",
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}}).to_string(),
    );
    user.place.kubectl(&format!(
        "create --raw /api/v1/namespaces/{}/pods/{evicted}/eviction -f eviction.json",
        user.place.namespace
    ));
    run.wait().exits(0).prints("0\n1\n").says("it was evicted").says("no heartbeat");
    drop(stopped);
    user.place.await_released("j");
}

#[test]
fn each_node_is_drained_in_mid_job_and_no_finished_task_runs_again() {
    let user = User::with_job(&format!(
        r#"
config: {{jobmanager.max-restarts: 0}}
stages:
  map: {{parallelism: 8, run: 'sleep 0.5; echo made >&2; echo $LAUNCHER_TASK $LAUNCHER_ATTEMPT'}}
  gate: {{after: map, retries: 0, run: '{GATE}'}}
  reduce: {{from: {{map: hash}}, after: gate}}"#
    ));
    let run = user.start("run --id j job.yaml");
    user.await_log("j", "begun");
    // Between them, the two drains take the JobManager and every TaskManager.
    for node in ["node1", "node2"] {
        drop(Fault::new(&format!("drain {node}"), &format!("uncordon {node}")));
    }
    user.await_status("j", |status| status["stages"][1]["tasks"]["running"] == 1);
    eventually("the job to end", || {
        for pod in user.place.pods("j", "taskmanager") {
            user.place.try_kubectl(&format!("exec {} -- touch /tmp/open", pod["metadata"]["name"].as_str()?));
        }
        user.status("j")["endedAt"].is_string().then_some(())
    });
    run.wait().exits(0).prints("0 0\n1 0\n2 0\n3 0\n4 0\n5 0\n6 0\n7 0\n");
    assert_eq!(user.transitions("j", "map"), ["WAITING 0", "RUNNING 0", "FINISHED 0"]);
    assert!(user.events("j", "jobmanager").len() > 1);
    assert_eq!(user.launcher("logs j --stage map").exits(0).stdout().matches("made").count(), 8);
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn a_dictionary_counted_on_two_nodes_equals_coreutils() {
        let user = User::new();
        user.launcher("init").exits(0);
        let shell = |script: &str| {
            let mut command = Command::new("bash");
            command.args(["-eo", "pipefail", "-c", script]).env("LC_ALL", "C").current_dir(user.path(""));
            Running::new(command).wait().exits(0).stdout()
        };
        shell("zcat /usr/share/dictd/gcide.dict.dz > gcide.txt");
        let expected = shell(r"tr -cs A-Za-z '\n' < gcide.txt | tr A-Z a-z | sed '/^$/d' | sort | uniq -c");
        let (spread, image) = (on_both_nodes(&user), given("TASK_IMAGE"));
        let options =
            format!("--id j {spread} -Dkubernetes.container.image.ref={image} -Dread.split-size=5m");
        let counted = user
            .launcher(&format!("run {options} wordcount.yaml --input gcide.txt --top 1000000"))
            .exits(0)
            .stdout();
        assert!(expected.lines().count() > 200_000 && sorted(counted.lines()) == sorted(expected.lines()));
        assert_eq!(
            sorted(user.events("j", "taskmanager").iter().map(|event| event["host"].as_str().unwrap())),
            ["node1", "node2"]
        );
    }

    #[test]
    fn a_job_manager_on_a_node_that_stays_down_is_replaced() {
        let user = User::with_job(
            "config: {heartbeat.timeout: 8 s}\nstages: {a: {parallelism: 2, run: 'sleep 15; echo $LAUNCHER_TASK'}}",
        );
        let run = user.start("run --id j job.yaml");
        user.await_status("j", |status| status["stages"][0]["tasks"]["running"] == 2);
        let node = node_of(&user.place.pods("j", "jobmanager")[0]).to_owned();
        let stopped = Fault::new(&format!("stop-node {node}"), &format!("start-node {node}"));
        run.wait().exits(0).prints("0\n1\n").says("waiting for a new JobManager");
        user.place.kubectl("wait job/j --for=condition=Complete --timeout=60s");
        drop(stopped);
        user.place.kubectl(&format!("wait node/{node} --for=condition=Ready --timeout=60s"));
        user.place.await_released("j");
    }

    #[test]
    fn a_task_manager_placed_on_a_node_that_is_down_is_replaced() {
        let user = User::with_job(
            r#"
config:
  heartbeat.timeout: 8 s
  kubernetes.jobmanager.node-selector: {kubernetes.io/hostname: node1}
  kubernetes.pod-template-file.taskmanager: pod.yaml
stages: {a: {run: echo done}}"#,
        );
        let node2 = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node2"]});
        let wish = json!({"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 100, "preference": {"matchExpressions": [node2]}},
        ]});
        user.write("pod.yaml", json!({"spec": {"affinity": {"nodeAffinity": wish}}}).to_string());

        // Kubernetes goes on placing pods there until it notices.
        let stopped = Fault::new("stop-node node2", "start-node node2");
        user.launcher("run --id j job.yaml").exits(0).prints("done\n").says("lost j-tm-1-1: it was evicted");
        drop(stopped);
        user.place.kubectl("wait node/node2 --for=condition=Ready --timeout=60s");
        user.place.await_released("j");
    }

    #[test]
    fn a_pod_deleted_while_the_watch_is_down_and_the_api_server_away_is_replaced() {
        let user = User::with_job(&HELD.replace("8 s", "10 min").replace("parallelism: 2", "parallelism: 1"));
        let run = user.start("run --id j job.yaml");
        user.await_status("j", |status| status["stages"][0]["tasks"]["running"] == 1);
        let pod = user.place.running_job_manager("j");
        let address = pod["status"]["podIP"].as_str().unwrap();

        let blocked = Fault::new(&format!("block {address}"), &format!("unblock {address}"));
        user.place.kubectl("delete pod j-tm-1-1 --force --grace-period=0");
        // A restarted server has no history, so the JobManager's watch cannot resume.
        let away = Fault::new("stop-api", "start-api");
        std::thread::sleep(Duration::from_secs(20));
        drop((away, blocked));
        run.wait().exits(0).prints("0\n").says("still trying").says("lost j-tm-1-1: it was deleted");
        assert_eq!(user.events("j", "jobmanager").len(), 1);
    }
}
