//! What must hold from each version of a job's record to the next, whatever happens.

use launcher_model::{JobState, Record};

pub fn check(history: &[Record]) {
    for (before, after) in history.iter().zip(&history[1..]) {
        if before.run == after.run {
            check_write(before, after);
        } else {
            assert!(before.has_ended(), "a run was replaced before it had ended");
            assert_eq!(
                (after.revision, after.epoch),
                (0, 0),
                "a process of one run has written another's record"
            );
        }
    }
}

fn check_write(before: &Record, after: &Record) {
    assert_eq!(after.revision, before.revision + 1);
    assert!(after.epoch >= before.epoch, "a JobManager has written after its successor");
    assert!(after.client.cancel_requested || !before.client.cancel_requested, "a cancellation was lost");
    if before.has_ended() {
        assert_eq!(after.status, before.status, "an ended job has changed");
    }
    if before.commit.is_decided() {
        assert!(after.commit.is_decided(), "a decision to commit was taken back");
        assert_eq!(after.commit.ticket(), before.commit.ticket());
        assert_ne!(
            after.status.state,
            JobState::Canceled,
            "a job was cancelled after the decision to commit"
        );
    } else if before.client.cancel_requested {
        assert!(!after.commit.is_decided(), "a commit was decided after a cancellation");
    }
}
