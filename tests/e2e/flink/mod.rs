//! Real Flink jobs, which every target must run alike.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{User, eventually, random_text, sorted};

/// Flink's default sizes, in place of the suite's, and a quick start.
const OPTIONS: &str = "
jobmanager.memory.process.size: 1600m
taskmanager.memory.process.size: 1728Mi
env.java.default-opts.all: -XX:TieredStopAtLevel=1
";

pub fn tools() -> PathBuf {
    std::env::var_os("LAUNCHER_TEST_FLINK")
        .expect("LAUNCHER_TEST_FLINK is not set; use tests/run-flink")
        .into()
}

impl User {
    /// Also returns a folder or URL that all of a job's processes share.
    pub fn with_flink() -> (Self, String) {
        let mut user = Self::new();
        ["job.jar", "words.jar"].iter().for_each(|jar| symlink(tools().join(jar), user.path(jar)).unwrap());
        let shared = crate::flink_place::prepare(&mut user);
        user.configure(OPTIONS);
        (user, shared)
    }

    /// By a job of the launcher's own.
    fn copy(&self, from: &str, to: &str) {
        self.write("copy.yaml", format!("stages: {{copy: {{read: '{from}', write: '{to}'}}}}"));
        self.launcher("run copy.yaml").exits(0);
    }

    /// Each number that the job has logged, with its count at that point.
    fn tallies(&self, id: &str) -> Vec<(u64, u64)> {
        let log = self.launcher(&format!("logs {id} --stage taskmanager")).exits(0).stdout();
        let pairs = log.lines().filter_map(|line| line.split_once("tallied ")?.1.split_once(' '));
        pairs.map(|(number, count)| (number.parse().unwrap(), count.parse().unwrap())).collect()
    }

    pub fn await_tallies(&self, id: &str, least: usize) -> Vec<(u64, u64)> {
        eventually("tallies", || {
            self.await_status(id, |status| status["endedAt"].is_null());
            Some(self.tallies(id)).filter(|tallies| tallies.len() >= least)
        })
    }
}

pub fn job_id(stdout: &str) -> String {
    let id = stdout.lines().find_map(|line| line.strip_prefix("Job has been submitted with JobID ")).unwrap();
    assert!(launcher_model::is_flink_id(id), "{id}");
    id.to_owned()
}

#[test]
fn a_batch_word_count_gives_the_right_output_and_flink_s_lines() {
    let ((user, shared), text) = (User::with_flink(), random_text(9, 2_000));
    user.write("in.txt", &text);
    user.copy("in.txt", &format!("{shared}/in"));
    // On Kubernetes only the end of the log would outlast the job.
    user.configure(&format!("history.dir: {shared}/history\n"));
    let run = user
        .launcher(&format!("run -p 2 -ys 2 -C words.jar job.jar --input {shared}/in --output {shared}/out"))
        .exits(0);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let id = job_id(&run.stdout());
    assert!(run.stdout().contains(&format!(
        "\nProgram execution finished\nJob with JobID {id} has finished.\nJob Runtime: "
    )));

    let status = user.status(&id);
    let shape = |stage: &Value| format!("{} {} {}", stage["kind"], stage["parents"], stage["state"]);
    let stages = status["stages"].as_array().unwrap();
    assert_eq!(
        stages[..2].iter().map(shape).collect::<Vec<_>>(),
        [r#""ShuffleMap" [] "FINISHED""#, r#""ShuffleMap" [0] "FINISHED""#]
    );
    assert_eq!(
        (&status["name"], &stages[0]["name"]),
        (&"word count".into(), &"Source: lines -> Flat Map".into())
    );
    assert!(user.launcher(&format!("logs {id}")).stdout().contains("[jobmanager 0] main has ended\n"));
    user.place.await_released(&id);

    user.copy(&format!("{shared}/out"), "counts");
    let mut counts = BTreeMap::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_insert(0) += 1);
    let expected = sorted(counts.iter().map(|(word, count)| format!("{word}\t{count}")));
    assert!(sorted(String::from_utf8(user.parts("counts")).unwrap().lines()) == expected);
}

#[test]
fn a_stream_keeps_its_count_through_a_stop_a_lost_task_manager_and_a_new_job_manager() {
    let (user, shared) = User::with_flink();
    if let Some((_, home)) = user.variables.iter().find(|(name, _)| *name == "FLINK_HOME") {
        // As if the nodes had Flink. The batch ships it.
        user.configure(&format!("containerized.taskmanager.env.FLINK_HOME: {}\n", home.display()));
    }
    let id = job_id(&user.launcher("run -d -c Tally job.jar 1").exits(0).stdout());
    user.await_tallies(&id, 3);
    assert!(user.launcher("list -r").exits(0).stdout().ends_with(&format!(" : {id} : tally (RUNNING)\n")));
    assert_eq!(user.launcher("list -s").exits(0).stdout(), "No scheduled jobs.\n");
    let stopped = user.launcher(&format!("stop -p {shared}/savepoints {id}")).exits(0).stdout();
    let savepoint = stopped.strip_prefix("Savepoint completed. Path: ").unwrap().trim();
    assert_eq!(user.status(&id)["state"], "FINISHED");
    let &(last, _) = user.tallies(&id).last().unwrap();
    user.place.await_released(&id);

    // The code asks for a second slot, and so for a second TaskManager.
    let restarts = "-Drestart-strategy.type=fixed-delay -Drestart-strategy.fixed-delay.attempts=9 -Dheartbeat.interval=1s";
    let flink_id = job_id(
        &user
            .launcher(&format!("run -d --id j -s {savepoint} {restarts} -c Tally job.jar 2"))
            .exits(0)
            .stdout(),
    );
    assert_eq!(user.await_tallies("j", 3)[0], (last + 1, last + 2));

    user.place.kill_job_manager("j");
    eventually("a successor", || (user.events("j", "jobmanager").len() == 2).then_some(()));
    let taken = user.launcher(&format!("savepoint {flink_id} {shared}/savepoints")).exits(0).stdout();
    assert!(taken.starts_with("Savepoint completed. Path: "), "{taken}");
    assert_eq!(user.status("j")["stages"][1]["attempt"], 0);

    user.place.kill_task_manager("j", "j-tm-1-1");
    user.await_status("j", |status| {
        status["stages"][1]["attempt"] != 0 && status["stages"][1]["tasks"]["running"] == 2
    });
    let tallies = user.await_tallies("j", user.tallies("j").len() + 3);
    assert!(tallies.iter().all(|&(number, count)| number > last && count == number + 1), "{tallies:?}");
    user.launcher(&format!("cancel {flink_id}")).exits(0).prints(&format!("Cancelled job {flink_id}.\n"));
    user.place.await_released("j");
}
