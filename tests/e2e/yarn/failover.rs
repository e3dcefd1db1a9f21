//! On a cluster with two NameNodes that soon gives a silent NodeManager up, one test at a time.

use crate::lab;
use crate::support::User;

fn on_name_service(job: &str) -> User {
    let user = User::with_job(job);
    user.configure("flink.hadoop.fs.defaultFS: hdfs://lab\n");
    user
}

const GATED: &str = r#"
params: {gate: null, out: null}
stages:
  a:
    parallelism: 2
    run: 'echo begun on $NM_PORT >&2; until [ -e "$gate" ]; do sleep 0.2; done; echo $LAUNCHER_TASK'
    write: ${out}"#;

fn run_gated(user: &User, disturb: impl FnOnce()) {
    let out = format!("hdfs://{}/out", user.place.folder);
    let run = user.start(&format!("run --id j job.yaml --gate {} --out {out}", user.path("open").display()));
    user.await_status("j", |status| status["stages"][0]["tasks"]["running"] == 2);
    disturb();
    user.write("open", "");
    run.wait().exits(0);
    user.write("read.yaml", format!("stages: {{a: {{read: '{out}', parallelism: 1}}}}"));
    user.launcher("run read.yaml").exits(0).prints("0\n1\n");
}

#[test]
fn a_job_commits_on_the_other_name_node_after_the_active_one_is_killed() {
    run_gated(&on_name_service(GATED), || {
        lab::control("stop namenode");
        lab::control("activate nn2");
    });
    lab::control("start namenode");
    lab::control("stop nn2");
    lab::control("activate nn1");
    lab::control("start nn2");
}

#[test]
fn a_job_is_submitted_to_a_name_node_that_no_data_node_has_found_yet() {
    let user = on_name_service("stages: {a: {run: echo hello}}");
    for command in ["stop datanode", "stop namenode", "start namenode", "activate nn1", "leave-safe-mode"] {
        lab::control(command);
    }
    let mut run = user.start("run job.yaml");
    run.await_line("There are 0 datanode(s) running");
    lab::control("start datanode");
    run.wait().exits(0).prints("hello\n");
}

#[test]
fn a_job_outlasts_the_loss_of_a_node_with_all_its_containers() {
    let user = on_name_service(GATED);
    let mut node = "";
    run_gated(&user, || {
        let port: u16 = user.await_log("j", "begun on").parse().unwrap();
        node = if port % 100 == 50 { "nm1" } else { "nm2" };
        lab::control(&format!("lose {node}"));
    });
    assert!(lab::log_of("rm1").contains("as it is now LOST"));
    lab::control(&format!("start {node}"));
}

#[test]
fn a_job_reads_nothing_from_an_observer_that_lags() {
    let user = on_name_service("params: {in: null}\nstages: {a: {read: '${in}', parallelism: 1}}");
    lab::control("observe nn2");
    let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider";
    user.configure(&format!("flink.hadoop.dfs.client.failover.proxy.provider.lab: {provider}\n"));
    user.configure("flink.hadoop.dfs.ha.namenodes.lab: nn2,nn1\n");
    lab::write(&format!("{}/new.txt", user.place.folder), "just written\n");
    user.launcher(&format!("run job.yaml --in hdfs://{}/*.txt", user.place.folder))
        .exits(0)
        .prints("just written\n");
    lab::control("stop nn2");
    lab::control("start nn2");
}
