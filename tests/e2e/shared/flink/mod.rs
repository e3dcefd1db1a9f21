//! Real Flink jobs, which every target must run alike.

mod batch;
mod site;
mod stream;

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::support::{User, eventually, sorted};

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
        if tools().join("java").exists() {
            user.configure(&format!("containerized.taskmanager.env.JAVA_HOME: {}/java\n", tools().display()));
        }
        (user, shared)
    }

    /// Checks that the folder holds the count of each word in the text.
    pub fn assert_counts(&self, folder: &str, text: &str) {
        self.copy(folder, "counts");
        let mut counts = BTreeMap::new();
        text.split_whitespace().for_each(|word| *counts.entry(word).or_insert(0) += 1);
        let expected = sorted(counts.iter().map(|(word, count)| format!("{word}\t{count}")));
        assert!(sorted(String::from_utf8(self.parts("counts")).unwrap().lines()) == expected);
    }

    /// By a job of the launcher's own.
    pub fn copy(&self, from: &str, to: &str) {
        self.write("copy.yaml", format!("stages: {{copy: {{read: '{from}', write: '{to}'}}}}"));
        self.launcher("run copy.yaml").exits(0);
    }

    /// Each number that the job has logged, with its count at that point.
    pub fn tallies(&self, id: &str) -> Vec<(u64, u64)> {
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
    assert!(id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()), "{id}");
    id.to_owned()
}
