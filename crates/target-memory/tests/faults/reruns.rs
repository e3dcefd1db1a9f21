//! Several clients that submit under one id at the same time.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use launcher_deployer::Error;
use launcher_model::JobState;
use tokio::time::sleep;

use crate::commit::slow_cluster;
use crate::harness::{Harness, TWO_OUTPUTS, for_each_seed, millis};

fn runs(harness: &Harness) -> usize {
    harness.cluster.history().into_iter().map(|record| record.run).collect::<BTreeSet<_>>().len()
}

#[test]
fn reruns_that_arrive_together_start_one_run_and_all_see_it_finish() {
    for_each_seed(25, async |harness, random| {
        let first = harness.run(TWO_OUTPUTS).await;
        harness.cluster.inject(slow_cluster(random));
        let rerun = async |delay: Duration| {
            sleep(delay).await;
            harness.await_end(harness.submit(TWO_OUTPUTS, true).await.unwrap()).await
        };
        let ends = join_all((0..4).map(|_| rerun(millis(random, 0..400)))).await;
        for ended in ends {
            assert_eq!(ended.status.state, JobState::Finished);
            assert_ne!(ended.run, first.run, "a rerun was answered with the earlier run's end");
        }
        assert_eq!(runs(harness), 2, "a run was replaced before it had ended, or not at all");
        harness.assert_nothing_is_left().await;
        harness.assert_outputs_are_new();
    });
}

#[test]
fn of_two_different_jobs_under_one_id_one_runs_and_the_other_is_refused() {
    for_each_seed(10, async |harness, random| {
        harness.cluster.inject(slow_cluster(random));
        let other = TWO_OUTPUTS.replace("'1'", "'2'");
        let (one, another) = tokio::join!(harness.submit(TWO_OUTPUTS, false), harness.submit(&other, false));
        let ((Ok(accepted), Err(Error::Usage(_))) | (Err(Error::Usage(_)), Ok(accepted))) = (one, another)
        else {
            panic!("both or neither were accepted");
        };
        assert_eq!(harness.await_end(accepted).await.status.state, JobState::Finished);
        assert_eq!(runs(harness), 1);
    });
}

#[test]
fn a_cancellation_that_is_late_for_one_run_leaves_the_next_whole() {
    for_each_seed(20, async |harness, random| {
        harness.cluster.inject(slow_cluster(random));
        harness.submit(TWO_OUTPUTS, false).await.unwrap();
        sleep(millis(random, 0..2_000)).await;
        let cancel = async |delay: Duration| {
            sleep(delay).await;
            // It finds no job if it comes between the two runs.
            _ = harness.client().await.cancel().await;
        };
        let rerun = async {
            cancel(Duration::ZERO).await;
            harness.await_end(harness.submit(TWO_OUTPUTS, true).await.unwrap()).await
        };
        let (ended, ()) = tokio::join!(rerun, cancel(millis(random, 0..400)));
        harness.assert_nothing_is_left().await;
        // A cancellation that comes after the rerun is meant for that, and the record says so.
        match ended.status.state {
            JobState::Canceled => assert!(ended.client.cancel_requested),
            JobState::Finished => harness.assert_outputs_are_new(),
            other => panic!("the job is {other}: {:?}", ended.status.reason),
        }
    });
}
