//! Jobs under seeded random faults, compared with a clean run. `tests/run-kubernetes chaos RUNS SEED` runs it.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use crate::lab::{Fault, names, node_of, shared_volume, try_lab};
use crate::place::given;
use crate::support::{Running, User, random_text, read_parts};

const JOBS_AT_ONCE: usize = 10;
const FAULTS_PER_ROUND: usize = 4;

/// Its first stage is not deterministic, so any mix of two versions loses or repeats words.
const JOB: &str = r#"
params: {out: null}
config:
  heartbeat: {interval: 1 s, timeout: 10 s}
  job.retention: 45 s
  kubernetes.pod-template-file.default: pod.yaml
stages:
  scatter:
    read: in.txt
    parallelism: 6
    retries: 0
    run: |
      sleep 2
      awk -v seed=$(od -An -N2 -tu2 /dev/urandom | tr -d ' ') 'BEGIN {srand(seed)} {print int(rand() * 1000) "\t" $0}'
  words:
    from: {scatter: hash}
    parallelism: 6
    retries: 0
    run: sleep 2; cut -f2 | tr ' ' '\n'
  count:
    from: {words: hash}
    sorted: true
    parallelism: 6
    retries: 0
    run: sleep 2; uniq -c
    write: ${out}"#;

#[test]
fn faults_at_random_moments_change_no_output_and_leave_nothing() {
    let (runs, seed): (usize, u64) =
        (given("CHAOS_RUNS").parse().unwrap(), given("CHAOS_SEED").parse().unwrap());
    let user = User::with_job(JOB);
    let volume = shared_volume(&user);
    user.write("in.txt", random_text(seed, 5_000));
    user.launcher("run -t local job.yaml --out clean").exits(0);
    let expected = user.parts("clean");

    let mut random = Rng::with_seed(seed);
    let mut recoveries = [("lost ", 0), ("a new JobManager has", 0), ("gave different output", 0)];
    for round in (0..runs).collect::<Vec<_>>().chunks(JOBS_AT_ONCE) {
        // Half of the outputs come back to the client, and half are committed on the volume.
        let output = |run: usize| {
            if run.is_multiple_of(2) {
                format!("out/{run}")
            } else {
                format!("{}/{run}", volume.path().display())
            }
        };
        let start = |&run: &usize| user.start(&format!("run --id run-{run} job.yaml --out {}", output(run)));
        let clients: Vec<Running> = round.iter().map(start).collect();
        for _ in 0..FAULTS_PER_ROUND {
            sleep(Duration::from_millis(random.u64(1_000..7_000)));
            strike(&user, round, &mut random);
        }
        for (&run, client) in round.iter().zip(clients) {
            let told = client.wait().exits(0).stderr;
            assert!(
                read_parts(&user.path(&output(run))) == expected,
                "run {run} of seed {seed} is wrong:\n{told}"
            );
            recoveries.iter_mut().for_each(|(sign, runs)| *runs += usize::from(told.contains(*sign)));
        }
        let [lost, replaced, rolled_back] = recoveries.map(|(_, runs)| runs);
        let done = round[round.len() - 1] + 1;
        println!(
            "{done} runs are right: {lost} lost a TaskManager, {replaced} a JobManager, {rolled_back} rolled back"
        );
    }
    assert!(recoveries.iter().any(|&(_, runs)| runs > 0), "no fault hit a job");
    user.place.await_empty();
    assert_eq!(names(volume.path()).len() + user.names_in("out").len(), runs, "a staging folder is left");
}

fn strike(user: &User, round: &[usize], random: &mut Rng) {
    let (node, outage) = (format!("node{}", random.u8(1..3)), Duration::from_secs(random.u64(2..15)));
    let (cause, remedy) = match random.u8(..7) {
        0 => ("stop-node", "start-node"),
        2 => ("drain", "uncordon"),
        1 => ("cut", "mend"),
        _ => return strike_pods(user, round, random),
    };
    println!("{cause} {node} for {outage:?}");
    let _fault = Fault::new(&format!("{cause} {node}"), &format!("{remedy} {node}"));
    sleep(outage);
}

/// One pod of each job is killed or deleted. It may be gone already, or not have started.
fn strike_pods(user: &User, round: &[usize], random: &mut Rng) {
    println!("kill or delete a pod of each job");
    let pods = user.place.try_kubectl("get pods -o json").exits(0).json();
    for run in round {
        let (component, choice, kills) =
            (if random.u8(..3) == 0 { "jobmanager" } else { "taskmanager" }, random.usize(..), random.bool());
        let is_candidate = |pod: &&Value| {
            let labels = &pod["metadata"]["labels"];
            labels["launcher.dev/job-id"] == format!("run-{run}")
                && labels["app.kubernetes.io/component"] == component
        };
        let candidates: Vec<_> = pods["items"].as_array().unwrap().iter().filter(is_candidate).collect();
        let Some(pod) = choice.checked_rem(candidates.len()).map(|index| candidates[index]) else { continue };
        match pod["status"]["containerStatuses"][0]["containerID"].as_str().filter(|_| kills) {
            Some(container) => try_lab(&format!("kill {} {container}", node_of(pod))),
            None => user.place.try_kubectl(&format!(
                "delete pod --wait=false {}",
                pod["metadata"]["name"].as_str().unwrap()
            )),
        };
    }
}
