//! Flink's jobs on the YARN lab.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::flink::{job_id, tools};
use crate::lab;
use crate::support::{User, eventually, random_text};

/// The client has no `$HADOOP_CLASSPATH`, so Flink must find Hadoop through the nodes' own class path.
pub fn prepare(user: &mut User) -> String {
    user.variables.push(("FLINK_HOME", tools().join("home").into()));
    format!("hdfs://{}/shared", user.place.folder)
}

#[test]
fn flink_1_16_runs_a_detached_jar_with_its_stock_file_and_its_usrlib() {
    let old = PathBuf::from(std::env::var_os("LAUNCHER_TEST_OLD_FLINK").expect("use tests/run-yarn"));
    let mut user = User::new();
    std::fs::create_dir_all(user.path("flink/usrlib")).unwrap();
    for part in ["bin", "conf", "lib"] {
        symlink(old.join("home").join(part), user.path("flink").join(part)).unwrap();
    }
    symlink(old.join("words.jar"), user.path("flink/usrlib/words.jar")).unwrap();
    symlink(old.join("job.jar"), user.path("WordCount.jar")).unwrap();
    user.variables.push(("FLINK_HOME", user.path("flink").into()));
    let java = format!("containerized.taskmanager.env.JAVA_HOME: {}/java\n", old.display());
    user.write("../conf/config.yaml", user.place.config() + &java);
    let text = random_text(3, 2_000);
    let folder = &user.place.folder;
    lab::write(&format!("{folder}/in.txt"), &text);

    let arguments = format!("--input hdfs://{folder}/in.txt --output hdfs://{folder}/out");
    let run = user.launcher(&format!("run -t yarn-per-job --detached WordCount.jar {arguments}")).exits(0);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let id = job_id(&run.stdout());
    user.launcher(&format!("status {id} --follow")).exits(0);
    user.assert_counts(&format!("hdfs://{folder}/out"), &text);
    assert_eq!(user.place.application(&id)["applicationType"], "Apache Flink");
    // YARN aggregates what is in the containers' log folders.
    assert!(
        user.place
            .container_logs(&id)
            .contains("Starting StandaloneApplicationClusterEntryPoint (Version: 1.16")
    );
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn a_stream_from_a_jar_on_hdfs_goes_on_from_its_checkpoint_under_a_new_flink_job_manager() {
        let (user, shared) = User::with_flink();
        lab::control(&format!("hdfs -mkdir -p {shared}"));
        lab::control(&format!("hdfs -put {} {shared}/job.jar", tools().join("job.jar").display()));
        let quorum = lab::control("zookeeper");
        user.configure(&format!(
            "high-availability.type: zookeeper
high-availability.zookeeper.quorum: {quorum}
high-availability.zookeeper.client.session-timeout: 12000
high-availability.storageDir: {shared}/ha
state.checkpoints.dir: {shared}/checkpoints
execution.checkpointing.interval: 500 ms
"
        ));
        let id = job_id(
            &user.launcher(&format!("run -d -c Tally {shared}/job.jar 1 own-slots")).exits(0).stdout(),
        );
        user.await_tallies(&id, 1);

        let proxy = user.place.application(&id)["trackingUrl"].take();
        let checkpoints = format!("{}jobs/{id}/checkpoints", proxy.as_str().unwrap());
        eventually("checkpoints", || {
            // YARN's proxy may answer with a page of its own until it reaches Flink.
            let reply: serde_json::Value = serde_json::from_slice(&lab::curl(&[&checkpoints]).bytes).ok()?;
            (reply["counts"]["completed"].as_u64() > Some(4)).then_some(())
        });
        let page = user.status(&id)["flink"]["webInterface"].take();
        let before = user.tallies(&id).len();
        user.place.kill_task_manager(&id, page.as_str().unwrap().split(':').next().unwrap());
        user.await_log(&id, "Restoring job");

        let tallies = user.await_tallies(&id, user.tallies(&id).len() + 3);
        assert!(
            tallies[before..].iter().all(|&(number, count)| number > 0 && count == number + 1),
            "{tallies:?}"
        );
        user.launcher(&format!("cancel {id}")).exits(0);
        user.place.await_released(&id);
    }
}
