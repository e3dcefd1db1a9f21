//! A job as YARN sees it: what it asks for, what it is refused, and how it ends.

use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::lab;
use crate::place::ENDLESS;
use crate::support::{Running, User, eventually, sorted, unused_address};

#[test]
fn a_newcomer_needs_only_hadoop_conf_dir_and_no_binary_stays_behind() {
    let user = User::with_job("stages: {a: {run: echo hi}}");
    user.write("../conf/config.yaml", format!("yarn.staging-directory: {}", user.place.folder));
    let mut command = user.command("run -t yarn-per-job --id j job.yaml");
    command.env("HADOOP_CONF_DIR", lab::configuration_folder());
    Running::new(command).wait().exits(0).prints("hi\n").says("on yarn-per-job as application_");
    user.place.await_released("j");
    let mut left = lab::names_in(&user.place.run_folder("j"));
    left.retain(|name| !name.starts_with("tasks."));
    assert!(left.len() == 1 && left[0].starts_with("record."), "{left:?}");
    let application = user.place.application("j");
    assert_eq!([&application["finalStatus"], &application["name"]], ["SUCCEEDED", "j"]);
    // The place is remembered, so the variable is no longer needed.
    assert_eq!(user.status("j")["applicationId"], application["id"]);
}

#[test]
fn yarn_shows_the_options_the_progress_and_a_page() {
    let user = User::with_job(
        r#"
config:
  yarn.application: {name: 'a "b" $(c)', queue: small, priority: 7, type: nightly}
  yarn.appmaster.vcores: 2
  yarn.containers.vcores: 3
  yarn.application-master.port: 28100-28110
  taskmanager: {count: 1, memory.process.size: 2g}
stages:
  a: {run: 'true'}
  b: {after: a, run: sleep 600}"#,
    );
    user.launcher(&format!("run -d --id j -Dyarn.tags=Team,{} job.yaml", user.place.tag)).exits(0);
    let shown = eventually("half of the job", || {
        Some(user.place.application("j")).filter(|it| it["progress"] == 50.0)
    });
    let fields = ["name", "queue", "priority", "applicationType", "allocatedMB", "allocatedVCores", "user"];
    assert_eq!(
        json!(fields.map(|field| &shown[field])),
        json!(["a \"b\" $(c)", "root.small", 7, "nightly", 3072, 5, "alice"])
    );
    assert_eq!(
        sorted(shown["applicationTags"].as_str().unwrap().split(',')),
        ["Team", "launcher-job:j", &user.place.tag]
    );
    assert_eq!(user.place.job_manager_address("j"), "127.0.0.1:28100");

    let page = lab::curl(&[shown["trackingUrl"].as_str().unwrap()]).exits(0).stdout();
    assert!(page.starts_with("Job j: RUNNING\n\nStage a: FINISHED, 1/1 tasks"), "{page}");
    let status = lab::control(&format!("yarn -status {}", shown["id"].as_str().unwrap()));
    let direct = status.lines().find_map(|line| line.trim().strip_prefix("Tracking-URL : ")).unwrap();
    assert!(lab::curl(&["--interface", "127.0.0.9", direct]).says("403").stdout().contains("web proxy"));
}

#[test]
fn a_failure_is_yarn_s_final_status_too_and_the_application_id_finds_the_job() {
    let user = User::with_job("stages: {parse: {retries: 0, run: 'echo oops >&2; exit 7'}}");
    user.launcher("run --id j job.yaml").exits(1);
    user.place.await_released("j");
    let (application, status) = (user.place.application("j"), user.status("j"));
    assert_eq!(
        [&application["finalStatus"], &application["diagnostics"]],
        [&json!("FAILED"), &status["reason"]]
    );

    std::fs::remove_dir_all(user.path("../state")).unwrap();
    let id = application["id"].as_str().unwrap();
    assert_eq!(user.status(id), status);
    user.launcher(&format!("logs {id}")).exits(0).prints("[parse 0] oops\n");
    user.launcher("status application_1_1").exits(3).says("there is no job `application_1_0001`");
    user.launcher("status application_1").exits(2).says("is not an application id");
    let mut command = user.command(&format!("status {id}"));
    command.env("HADOOP_USER_NAME", "bob");
    Running::new(command).wait().exits(3).says("belongs to the user alice");
}

#[test]
fn cancel_and_yarn_s_own_kill_both_end_the_job_and_its_tasks() {
    let user = User::new();
    let job = format!(
        "stages: {{a: {{write: 'hdfs://{}/out', run: 'echo process $$ >&2; exec sleep 600'}}}}",
        user.place.folder
    );
    user.write("job.yaml", job);
    for id in ["cancelled", "killed"] {
        let run = user.start(&format!("run --id {id} job.yaml"));
        let (process, application) = (user.await_log(id, "process"), user.place.application_id(id));
        match id {
            "cancelled" => _ = user.launcher(&format!("cancel {application}")).exits(0),
            _ => _ = lab::control(&format!("yarn -kill {application}")),
        }
        run.wait().exits(1).says("was cancelled");
        user.place.await_released(id);
        assert_eq!(lab::application(&application)["finalStatus"], "KILLED");
        let command_line = || std::fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        eventually("the task to end", || command_line().is_empty().then_some(()));
        assert_eq!(lab::names_in(&user.place.folder), ["alice"]);
    }
    assert!(user.status("killed")["reason"].as_str().unwrap().contains("was killed in YARN"));
}

#[test]
fn a_request_above_a_maximum_fails_with_both_numbers() {
    let user = User::with_job(ENDLESS);
    user.write(
        "late.yaml",
        "stages: {a: {run: sleep 600}, big: {after: a, resources: {memory: 3g}, run: 'true'}}",
    );
    let refusals = [
        (
            "-Dtaskmanager.memory.process.size=9g",
            "a TaskManager needs 9216 MiB of memory, and the cluster allows at most 8192",
        ),
        ("-Dyarn.appmaster.vcores=99", "the JobManager needs 99 cores, and the cluster allows at most 64"),
        ("-Dexternal-resource.gpu.amount=2", "needs 2 of `yarn.io/gpu`, and the cluster allows at most 1"),
        (
            "-Dyarn.application.queue=small -Djobmanager.memory.process.size=3g",
            "Requested resource=<memory:3072",
        ),
        ("-Dyarn.application.queue=none", "unknown queue: none"),
        ("-Dyarn.application.queue=stopped", "is STOPPED"),
        ("-Dyarn.application.node-label=none", "YARN refused the job"),
        ("-Dyarn.launcher.binary=hdfs:///none", "/none: no such file"),
    ];
    for (options, message) in refusals {
        user.launcher(&format!("run {options} job.yaml")).exits(3).says(message);
        assert!(user.place.job_ids().is_empty(), "{options}");
    }
    let message =
        "a TaskManager for stage big needs 3072 MiB of memory, and the queue root.small allows at most 2048";
    user.launcher("run -Dyarn.application.queue=small late.yaml")
        .exits(1)
        .says(message)
        .says("`resources.memory`");
}

#[test]
fn a_task_is_stopped_before_yarn_would_kill_its_container_and_a_kill_is_explained_too() {
    let user = User::with_job(
        "stages: {a: {retries: 0, run: '(for _ in $(seq 60); do head -c 20m /dev/zero; sleep 0.05; done; sleep 600) | tail'}}",
    );
    let message = "exceeded its TaskManager's memory of 1 GiB; raise `taskmanager.memory.process.size`";
    user.launcher("run job.yaml").exits(1).says(&format!("{message} (the task's own peak was"));

    // YARN counts shared pages once for each process, and the TaskManager does not.
    let forks = r#"import os, time; shared = b"x" * 300_000_000; os.fork(); os.fork(); time.sleep(600)"#;
    user.write("job.yaml", format!("stages: {{a: {{retries: 0, run: [python3, -c, '{forks}']}}}}"));
    user.launcher("run job.yaml").exits(1).says(message).says("beyond the 'PHYSICAL' memory limit");
}

#[test]
fn a_stage_gets_its_gpu_and_its_variables_as_they_are() {
    let user = User::with_job(r#"stages: {a: {resources: {gpu: 1}, run: 'printf "%s\n" $NM_PORT "$ODD"'}}"#);
    let odd = "{{HOME}} <LOG_DIR> <CPS> }} \"$(id)\" `id` \\ '\n!";
    let mut command = user.command("run");
    command.arg(format!("-Dcontainerized.taskmanager.env.ODD={odd}")).arg("job.yaml");
    let printed = Running::new(command).wait().exits(0).stdout();
    let (port, value) = printed.split_once('\n').unwrap();
    assert_eq!(value, format!("{odd}\n"));
    assert!(lab::log_of("nm2").contains(&format!("Registered with ResourceManager as localhost:{port} ")));
    user.launcher("run -Dcontainerized.master.env.A;id=1 job.yaml").exits(2).says("a variable named `A;id`");
}

#[test]
fn a_job_manager_that_cannot_run_or_is_lost_too_often_fails_the_job() {
    let user = User::with_job(ENDLESS);
    user.write("foreign", b"\x7fELF\0\0\0\0");
    let run =
        user.launcher("run --id foreign -Dyarn.launcher.binary=foreign -Djobmanager.max-restarts=0 job.yaml");
    run.exits(1).says("the nodes cannot run this binary");
    user.place.await_released("foreign");

    user.launcher("run -d --id j -Dyarn.application-attempts=1 job.yaml").exits(0);
    user.await_log("j", "begun");
    user.place.kill_job_manager("j");
    user.launcher("status j --follow").exits(1).says("YARN gave up on application_");
    user.place.await_released("j");
}

#[test]
fn expired_records_go_with_a_later_job() {
    let user = User::with_job("stages: {a: {run: 'true'}}");
    user.launcher("run --id kept job.yaml").exits(0);
    user.launcher("run --id old -Djob.retention=1s job.yaml").exits(0);
    eventually("the record to expire", || (user.launcher("status old").code == Some(3)).then_some(()));
    // The JobManager removes them while its own job runs.
    user.write("endless.yaml", ENDLESS);
    user.launcher("run -d --id new endless.yaml").exits(0);
    eventually("the expired record to go", || (user.place.job_ids() == ["kept", "new"]).then_some(()));
    user.launcher("cancel new").exits(0);
}

#[test]
fn a_cluster_that_cannot_be_used_is_named_and_nothing_is_left() {
    let user = User::with_job(ENDLESS);
    let web = lab::property("yarn.resourcemanager.webapp.address").unwrap();
    let closed = unused_address("127.0.0.1");
    let cases = [
        (
            format!("-Dflink.yarn.resourcemanager.address={closed}"),
            3,
            format!("cannot reach the ResourceManager at {closed}"),
        ),
        (format!("-Dflink.yarn.resourcemanager.address={web}"), 3, "may be its web port".into()),
        (format!("-Dflink.hadoop.fs.defaultFS=hdfs://{closed}"), 3, "cannot reach HDFS".into()),
        ("-Dflink.hadoop.fs.defaultFS=file:///".into(), 2, "`fs.defaultFS` is `file:///`".into()),
        ("-Dflink.hadoop.hadoop.rpc.protection=quantum".into(), 2, "the level `quantum`".into()),
        ("-Dflink.hadoop.hadoop.security.authentication=ldap".into(), 2, "is `ldap`".into()),
        ("-Denv.hadoop.conf.dir=.".into(), 2, "holds none of core-site.xml".into()),
    ];
    for (options, code, message) in cases {
        user.launcher(&format!("run {options} job.yaml")).exits(code).says(&message);
    }
    assert!(user.place.job_ids().is_empty() && user.place.applications().is_empty());
}

#[test]
fn a_folder_that_another_user_made_is_not_trusted_with_the_job() {
    let user = User::with_job(ENDLESS);
    lab::web_hdfs("PUT", &format!("{}/bob/.launcher", user.place.folder), "MKDIRS&permission=777", "")
        .exits(0);
    let mut command = user.command("run job.yaml");
    command.env("HADOOP_USER_NAME", "bob");
    Running::new(command).wait().exits(3).says(".launcher belongs to alice, not to bob");
}

#[test]
fn a_job_manager_that_stands_still_is_replaced() {
    let user = User::with_job(
        "params: {go: null}\nstages: {a: {run: 'echo begun >&2; until [ -e $go ]; do sleep 0.1; done; echo $LAUNCHER_ATTEMPT'}}",
    );
    let run = user
        .start(&format!("run --id j -Dheartbeat.timeout=10s job.yaml --go {}", user.path("go").display()));
    user.await_log("j", "begun");
    let container = format!("CONTAINER_ID={}", user.place.job_manager_container("j"));
    let holds = |file: PathBuf, text: &str| {
        std::fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let file = |name| process.path().join(name);
        if holds(file("environ"), &container) && holds(file("cmdline"), "\0yarn-jobmanager") {
            let pid = Pid::from_raw(process.file_name().to_str().unwrap().parse().unwrap());
            kill_process(pid.unwrap(), Signal::STOP).unwrap();
        }
    }
    user.write("go", "");
    run.wait().exits(0).prints("0\n");
    assert_eq!(user.events("j", "jobmanager").len(), 2);
}

#[test]
fn a_binary_of_another_version_is_named_as_the_cause() {
    let user = User::with_job(ENDLESS);
    user.write(
        "other",
        format!("#!/bin/sh\nexec {} $1 $2 --client-version=0.0.1\n", env!("CARGO_BIN_EXE_launcher")),
    );
    let run = user.launcher("run -Dyarn.launcher.binary=other -Djobmanager.max-restarts=0 job.yaml");
    run.exits(1).says("`yarn.launcher.binary` is not of this client's version");
}

#[test]
fn the_doctor_finds_containers_that_are_too_large_and_a_missing_binary() {
    let user = User::new();
    user.launcher("doctor").exits(0).shows("nodes cache hdfs://");
    assert_eq!(lab::names_in(&format!("{}/jobs", user.place.home())), [""; 0]);
    let doctor =
        user.launcher("doctor -Dtaskmanager.memory.process.size=1t -Dyarn.launcher.binary=hdfs:///none");
    doctor.exits(3).shows("hint: lower `taskmanager.memory.process.size`").shows("/none: no such file");
}
