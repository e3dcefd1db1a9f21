//! A stand-in for a process: it can be killed or cut off, and each of its calls passes through it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use launcher_model::Problem;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{Call, Caller, Fault, Faults};

pub struct Process {
    caller: Caller,
    faults: Arc<dyn Faults>,
    /// This is cancelled when the process ends. Tasks that it has spawned live on, but can no longer reach anything.
    pub dead: CancellationToken,
    pub told_to_stop: CancellationToken,
    /// The end of its latest partition.
    partitioned_until: watch::Sender<Instant>,
}

/// What the caller should do, now that its call has arrived.
#[derive(PartialEq, Eq)]
pub enum Admitted {
    Proceed,
    ProceedAndLoseReply,
}

pub const INJECTED: &str = "an injected fault";

impl Process {
    pub fn new(caller: Caller, faults: Arc<dyn Faults>) -> Arc<Self> {
        Arc::new(Self {
            caller,
            faults,
            dead: CancellationToken::new(),
            told_to_stop: CancellationToken::new(),
            partitioned_until: watch::Sender::new(Instant::now()),
        })
    }

    pub fn kill(&self) {
        self.dead.cancel();
        self.told_to_stop.cancel();
    }

    pub fn partition(&self, duration: Duration) {
        self.partitioned_until.send_replace(Instant::now() + duration);
    }

    /// Resolves while the process is cut off.
    pub async fn partitioned(&self) {
        _ = self.partitioned_until.subscribe().wait_for(|&until| until > Instant::now()).await;
    }

    /// Resolves once the process can reach others, and never if it is dead.
    pub async fn reachable(&self) {
        loop {
            let until = *self.partitioned_until.borrow();
            if until <= Instant::now() {
                break;
            }
            tokio::time::sleep_until(until).await;
        }
        if self.dead.is_cancelled() {
            std::future::pending::<()>().await;
        }
    }

    /// Comes before each call to the cluster.
    pub async fn admit(&self, call: Call) -> Result<Admitted, Problem> {
        // A real call would let other tasks run meanwhile.
        tokio::task::yield_now().await;
        self.reachable().await;
        let fault = self.faults.decide(&self.caller, call);
        match fault {
            Some(Fault::Delay(duration)) => tokio::time::sleep(duration).await,
            Some(Fault::Crash) => self.kill(),
            Some(Fault::Partition(duration)) => self.partition(duration),
            Some(Fault::Fail) => return Err(Problem::new(INJECTED)),
            Some(Fault::LoseReply) | None => {}
        }
        self.reachable().await;
        Ok(if fault == Some(Fault::LoseReply) { Admitted::ProceedAndLoseReply } else { Admitted::Proceed })
    }

    /// Comes before each change to the disk, which happens on a thread that cannot wait for a paused clock.
    pub fn admit_disk_change(&self) -> io::Result<()> {
        if self.dead.is_cancelled() {
            return Err(io::Error::other("the process is dead"));
        }
        match self.faults.decide(&self.caller, Call::ChangeDisk) {
            Some(Fault::Crash) => {
                self.kill();
                Err(io::Error::other("the process is dead"))
            }
            Some(Fault::Fail) => Err(io::Error::other(INJECTED)),
            Some(Fault::Partition(duration)) => {
                self.partition(duration);
                Ok(())
            }
            Some(Fault::Delay(_) | Fault::LoseReply) | None => Ok(()),
        }
    }
}
