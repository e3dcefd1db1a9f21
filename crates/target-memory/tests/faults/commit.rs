//! The commit, against a cancellation and against the loss of the JobManager.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use launcher_model::JobState;
use launcher_target_memory::{Call, Caller, Fault};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::harness::{Harness, TWO_OUTPUTS, for_each_seed, millis, scenario};

/// Makes every call to the cluster slow, and now and then fails one of a JobManager's.
pub fn slow_cluster(random: &mut Rng) -> impl Fn(&Caller, Call) -> Option<Fault> + use<> {
    let random = Mutex::new(random.fork());
    move |caller, call| {
        let mut random = random.lock();
        let may_fail = matches!(caller, Caller::JobManager(_)) && call != Call::ChangeDisk;
        Some(match random.u8(..20) {
            0 if may_fail => Fault::Fail,
            1 if may_fail => Fault::LoseReply,
            _ => Fault::Delay(millis(&mut random, 0..60)),
        })
    }
}

#[test]
fn a_cancellation_wins_wholly_or_loses_wholly() {
    let states = for_each_seed(40, async |harness, random| {
        harness.cluster.inject(slow_cluster(random));
        harness.submit(TWO_OUTPUTS, false).await.unwrap();
        // The last task ends half a second after the last stage has begun, and the decision follows that.
        while harness.started_attempts() < 6 {
            sleep(Duration::from_millis(10)).await;
        }
        sleep(millis(random, 300..700)).await;
        let told = harness.client().await.cancel().await.unwrap().status.state;
        harness.assert_nothing_is_left().await;
        assert_eq!(
            harness.record().status.state,
            told,
            "`cancel` has reported another end than the record's"
        );
        match told {
            JobState::Finished => harness.assert_outputs_are_new(),
            JobState::Canceled => harness.assert_outputs_are_old(),
            other => panic!("the job is {other}"),
        }
        told
    });
    let both_happen = states.contains(&JobState::Finished) && states.contains(&JobState::Canceled);
    assert!(both_happen || states.len() == 1, "the cancellations no longer race with the commit");
}

/// Gives the first JobManager `fault` at one of its writes, to the record or the disk. Returns whether it got that far.
async fn run_with_fault_at(harness: &Harness, step: u32, fault: Fault) -> bool {
    let writes = Arc::new(AtomicU32::new(0));
    let counted = writes.clone();
    harness.cluster.inject(move |caller: &Caller, call| {
        let is_write =
            *caller == Caller::JobManager(1) && matches!(call, Call::ReplaceRecord | Call::ChangeDisk);
        (is_write && counted.fetch_add(1, Ordering::Relaxed) == step).then_some(fault)
    });
    let ended = harness.run(TWO_OUTPUTS).await;
    assert_eq!(
        ended.status.state,
        JobState::Finished,
        "{fault:?} at write {step}: {:?}",
        ended.status.reason
    );
    harness.assert_outputs_are_new();
    harness.assert_nothing_is_left().await;
    harness.assert_outputs_are_new();
    assert_eq!(harness.started_attempts(), 6, "{fault:?} at write {step} has made a task run again");
    writes.load(Ordering::Relaxed) > step
}

fn try_every_write(fault: Fault) {
    let mut step = 0;
    while scenario(async |harness| run_with_fault_at(harness, step, fault).await) {
        step += 1;
    }
    assert!(step > 30, "a job with two outputs takes more writes than {step}");
}

#[test]
fn a_successor_finishes_the_job_after_a_crash_at_any_write() {
    try_every_write(Fault::Crash);
}

#[test]
fn a_job_manager_that_is_cut_off_at_any_write_does_no_harm_on_its_return() {
    try_every_write(Fault::Partition(Duration::from_millis(1_500)));
}

#[test]
fn job_managers_that_keep_dying_and_a_cancellation_leave_one_whole_version() {
    for_each_seed(30, async |harness, random| {
        let faults = Mutex::new(random.fork());
        harness.cluster.inject(move |caller: &Caller, _| {
            let mut random = faults.lock();
            match (caller, random.u8(..30)) {
                (Caller::JobManager(..6), 0) => Some(Fault::Crash),
                (Caller::JobManager(..6), 1) => Some(Fault::Partition(millis(&mut random, 500..20_000))),
                _ => Some(Fault::Delay(millis(&mut random, 0..30))),
            }
        });
        let submitted = harness.submit(TWO_OUTPUTS, false).await.unwrap();
        if random.bool() {
            sleep(millis(random, 0..8_000)).await;
            harness.client().await.cancel().await.unwrap();
        }
        let ended = harness.await_end(submitted).await;
        harness.assert_nothing_is_left().await;
        match ended.status.state {
            JobState::Finished => harness.assert_outputs_are_new(),
            JobState::Canceled => harness.assert_outputs_are_old(),
            other => panic!("the job is {other}: {:?}", ended.status.reason),
        }
    });
}

#[test]
fn a_job_whose_job_managers_all_die_is_failed_by_its_client() {
    scenario(async |harness| {
        harness.cluster.inject(|caller: &Caller, call| {
            (matches!(caller, Caller::JobManager(_)) && call == Call::ChangeDisk).then_some(Fault::Crash)
        });
        let ended = harness.run(&TWO_OUTPUTS.replace("max-restarts: 50", "max-restarts: 2")).await;
        assert_eq!((ended.status.state, ended.epoch), (JobState::Failed, 3));
        harness.assert_nothing_is_left().await;
        harness.assert_outputs_are_old();
    });
}
