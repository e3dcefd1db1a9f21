//! A cluster, a folder for outputs, and clients that submit the job `j`.

use std::fs;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fastrand::Rng;
use launcher_config::yaml::Document;
use launcher_deployer::client::{IfEnded, JobClient};
use launcher_deployer::{Error, Target};
use launcher_jobfile::JobDefinition;
use launcher_model::{JobId, Record};
use launcher_planner::{Engines, PlannedJob, Submission};
use launcher_storage::Stores;
use launcher_target_memory::{Cluster, Memory};
use tempfile::TempDir;

use crate::invariants;
use crate::runner::{LINES_PER_TASK, RealServers, SleepingRunner};

/// No scenario takes this long on the paused clock, unless something waits for ever.
const DEADLINE: Duration = Duration::from_secs(1_800);
/// This is what each output holds before a job replaces it.
pub const OLD: &str = "old";

/// Two outputs make the commit long enough to have steps between them.
pub const TWO_OUTPUTS: &str = "
config: {output.overwrite: true, taskmanager.count: 2, jobmanager.max-restarts: 50}
stages:
  make: {run: '1', parallelism: 2}
  left: {run: '0.5', from: {make: hash}, parallelism: 2, write: left}
  right: {run: '0.5', from: {make: forward}, write: right}
";

pub struct Harness {
    pub cluster: Arc<Cluster>,
    pub id: JobId,
    runner: Arc<SleepingRunner>,
    folder: TempDir,
}

/// Runs a scenario on a fresh cluster and a paused clock, and then checks what must hold for every record.
pub fn scenario<T>(play: impl AsyncFnOnce(&Harness) -> T) -> T {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _entered = runtime.enter();
    let runner = Arc::new(SleepingRunner::default());
    let cluster = Cluster::new(Arc::new(RealServers(runner.clone()))).unwrap();
    let harness = Harness { cluster, id: "j".parse().unwrap(), runner, folder: tempfile::tempdir().unwrap() };
    for output in ["left", "right"] {
        fs::create_dir(harness.folder.path().join(output)).unwrap();
        fs::write(harness.folder.path().join(output).join("part-00000"), OLD).unwrap();
    }
    let result = runtime.block_on(tokio::time::timeout(DEADLINE, play(&harness)));
    harness.cluster.stop_injecting();
    invariants::check(&harness.cluster.history());
    result.expect("the scenario never ends")
}

/// Plays `default` seeds. A seed fixes the faults and their times, but not how tasks interleave within one instant.
pub fn for_each_seed<T>(default: u64, play: impl AsyncFn(&Harness, &mut Rng) -> T) -> Vec<T> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = match number("FAULT_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("FAULT_SEEDS").unwrap_or(default),
    };
    let play_seed = |seed| {
        let played = std::panic::catch_unwind(AssertUnwindSafe(|| {
            scenario(async |harness| play(harness, &mut Rng::with_seed(seed)).await)
        }));
        played.unwrap_or_else(|_| panic!("it failed with FAULT_SEED={seed}"))
    };
    seeds.map(play_seed).collect()
}

impl Harness {
    pub fn plan(&self, job_file: &str) -> Submission {
        let document = Document::parse(&self.folder.path().join("job.yaml"), job_file.to_owned()).unwrap();
        let job = JobDefinition::from_document(&document, &[], &[]).unwrap();
        let config = job.config.clone();
        let profile = Memory(self.cluster.clone()).profile(&config).unwrap();
        let planned = PlannedJob::new(job, &config, profile, Engines(&[])).unwrap();
        planned.package(config, Some(self.id.clone())).unwrap()
    }

    pub async fn client(&self) -> JobClient {
        let deployer = Memory(self.cluster.clone()).connect(&Default::default()).await.unwrap();
        JobClient::new(deployer, self.id.clone(), Duration::from_secs(60))
    }

    pub async fn submit(&self, job_file: &str, rerun: bool) -> Result<Record, Error> {
        let if_ended = if rerun { IfEnded::Rerun } else { IfEnded::Return };
        self.client().await.submit(&self.plan(job_file), &Stores::from_environment(), if_ended).await
    }

    pub async fn await_end(&self, submitted: Record) -> Record {
        self.client().await.follow(submitted).into_end().await.unwrap()
    }

    pub async fn run(&self, job_file: &str) -> Record {
        self.await_end(self.submit(job_file, false).await.unwrap()).await
    }

    pub fn record(&self) -> Record {
        self.cluster.record(&self.id).unwrap()
    }

    pub fn started_attempts(&self) -> u32 {
        self.runner.started_attempts.load(Ordering::Relaxed)
    }

    /// The lines of all parts of an output, in order.
    pub fn lines_in(&self, output: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for file in fs::read_dir(self.folder.path().join(output)).into_iter().flatten() {
            lines.extend(fs::read_to_string(file.unwrap().path()).unwrap().lines().map(str::to_owned));
        }
        lines.sort();
        lines
    }

    /// For [`TWO_OUTPUTS`].
    #[track_caller]
    pub fn assert_outputs_are_new(&self) {
        for output in ["left", "right"] {
            assert_eq!(
                self.lines_in(output),
                lines_of_tasks(2),
                "a finished job lacks its output `{output}`"
            );
            assert!(self.folder.path().join(output).join("_SUCCESS").exists());
        }
    }

    #[track_caller]
    pub fn assert_outputs_are_old(&self) {
        for output in ["left", "right"] {
            assert_eq!(self.lines_in(output), [OLD], "a job that did not finish has changed `{output}`");
        }
    }

    /// Waits until any partition is over, and checks that no TaskManager and no hidden folder is left.
    pub async fn assert_nothing_is_left(&self) {
        tokio::time::sleep(Duration::from_secs(120)).await;
        assert_eq!(self.cluster.task_managers(), [""; 0]);
        let mut names: Vec<_> =
            fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        assert_eq!(names, ["left", "right"], "a staging folder is left");
    }
}

/// What so many tasks of a first stage print, in order.
pub fn lines_of_tasks(tasks: u32) -> Vec<String> {
    let mut lines: Vec<_> =
        (0..tasks).flat_map(|task| (0..LINES_PER_TASK).map(move |line| format!("{task}-{line}"))).collect();
    lines.sort();
    lines
}

pub fn millis(random: &mut Rng, range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(random.u64(range))
}
