//! Calls to a Hadoop service, on whichever of its servers is active.

mod connection;
mod handshake;

use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use launcher_model::{Problem, text};
use prost::Message;
use tokio::time::{Instant, sleep, timeout};

use self::connection::Connection;
pub use self::handshake::Proof;
use crate::Error;
use crate::sasl::Protection;

/// How long a server has before the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After this long a silent server is given up for another.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Service {
    /// For messages: "the ResourceManager".
    pub title: &'static str,
    pub protocol: &'static str,
    pub addresses: Vec<String>,
    pub proof: Proof,
    pub protection: Vec<Protection>,
    pub patience: Duration,
}

/// One call at a time. A call may be sent twice, so each must be harmless to repeat.
pub struct Channel {
    pub service: Service,
    /// With its server's index in `addresses`.
    connection: Option<(usize, Connection)>,
}

impl Channel {
    pub fn new(service: Service) -> Self {
        Self { service, connection: None }
    }

    /// A lone server gets one new connection. Among several, one may be about to take over, so they get all the patience.
    pub async fn call<Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply, Error> {
        let (started, mut has_warned) = (Instant::now(), false);
        loop {
            match self.try_each(method, request).await {
                Err(Error::Unreachable(problem))
                    if self.service.addresses.len() > 1 && started.elapsed() < self.service.patience =>
                {
                    if started.elapsed() > LONGEST_PAUSE && !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("{}; still trying", problem.message);
                    }
                    sleep((started.elapsed() / 4).clamp(HEAD_START, LONGEST_PAUSE)).await;
                }
                result => return result,
            }
        }
    }

    async fn try_each<Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply, Error> {
        let mut failures = vec![None; self.service.addresses.len()];
        loop {
            // Taken out, so that a call that is dropped half-way drops its connection too.
            let is_fresh = self.connection.is_none();
            let (index, mut connection) = match self.connection.take() {
                Some(kept) => kept,
                None => self.service.connect(&mut failures).await?,
            };
            match self.service.in_time(connection.call(self.service.protocol, method, request)).await {
                // Servers close idle connections, so only a fresh one's failure says anything.
                Err(error) if is_passing(&error) => failures[index] = is_fresh.then_some(error),
                result => {
                    self.connection = connection.is_usable.then_some((index, connection));
                    return result;
                }
            }
        }
    }
}

impl Service {
    /// To the first that answers, of those that have not failed.
    async fn connect(&self, failures: &mut [Option<Error>]) -> Result<(usize, Connection), Error> {
        let candidates = (0..failures.len()).filter(|&index| failures[index].is_none());
        let attempt = async |(turn, index): (usize, usize)| {
            if turn > 0 {
                sleep(HEAD_START * turn as u32).await;
            }
            (index, self.in_time(handshake::open(self, &self.addresses[index])).await)
        };
        let mut attempts: FuturesUnordered<_> = candidates.enumerate().map(attempt).collect();
        while let Some((index, opened)) = attempts.next().await {
            match opened {
                Ok(connection) => return Ok((index, connection)),
                Err(error) if is_passing(&error) => failures[index] = Some(error),
                Err(Error::Security(problem)) => {
                    let message = format!(
                        "cannot log in to {} at {}: {}",
                        self.title, self.addresses[index], problem.message
                    );
                    return Err(Error::Security(Problem { message, ..problem }));
                }
                Err(error) => return Err(error),
            }
        }
        let causes = self
            .addresses
            .iter()
            .zip(failures.iter().flatten())
            .map(|(address, error)| format!("{address}: {error}"));
        let problem = Problem::new(format!(
            "cannot reach {} at {}",
            self.title,
            causes.collect::<Vec<_>>().join("; or at ")
        ));
        Err(Error::Unreachable(problem.hint("check that it runs, and its address in Hadoop's configuration")))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = if self.addresses.len() > 1 { self.patience.min(CALL_TIMEOUT) } else { self.patience };
        let silent = || Error::Unreachable(Problem::new(format!("no answer for {}", text::duration(limit))));
        timeout(limit, work).await.unwrap_or_else(|_| Err(silent()))
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error, Error::Unreachable(_)) || error.is("StandbyException") || error.is("RetriableException")
}
