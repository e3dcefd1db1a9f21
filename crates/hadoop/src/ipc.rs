//! Calls to a Hadoop service, on whichever of its servers is active.

mod connection;
mod handshake;

use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use launcher_model::{Problem, text};
use launcher_runtime::Backoff;
use prost::Message;
use tokio::time::sleep;

use self::connection::Connection;
pub use self::handshake::Credentials;
use crate::Error;
use crate::sasl::Protection;

/// How long a server has before the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After this long a silent server is given up for another.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Service {
    /// What error messages call the service, such as "the ResourceManager".
    pub title: &'static str,
    pub protocol: &'static str,
    pub addresses: Vec<String>,
    pub credentials: Credentials,
    pub protection: Vec<Protection>,
    pub timeout: Duration,
}

/// A channel makes one call at a time. A call may be sent twice, so each must be harmless to repeat.
pub struct Channel {
    pub service: Service,
    /// The open connection, with its server's index in `addresses`.
    connection: Option<(usize, Connection)>,
}

impl Channel {
    pub fn new(service: Service) -> Self {
        Self { service, connection: None }
    }

    /// With a single server, the call fails as soon as a new connection does. With several, one of them may be
    /// about to take over, so the call is retried until the service's timeout.
    pub async fn call<Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply, Error> {
        let backoff = Backoff::gentle(HEAD_START, LONGEST_PAUSE);
        let mut has_warned = false;
        loop {
            match self.try_each(method, request).await {
                Err(Error::Unreachable(problem))
                    if self.service.addresses.len() > 1 && backoff.elapsed() < self.service.timeout =>
                {
                    if backoff.elapsed() > LONGEST_PAUSE && !has_warned {
                        has_warned = true;
                        tracing::warn!("{}; still trying", problem.message);
                    }
                    backoff.sleep().await;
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
            let is_fresh = self.connection.is_none();
            // The connection is taken out, so that a call that is cancelled half-way drops it too.
            let (index, mut connection) = match self.connection.take() {
                Some(kept) => kept,
                None => self.service.connect(&mut failures).await?,
            };
            match self.service.with_timeout(connection.call(self.service.protocol, method, request)).await {
                // Servers close idle connections, so only a fresh one's failure says anything.
                Err(error) if is_transient(&error) => {
                    if is_fresh {
                        failures[index] = Some(error);
                    }
                }
                result => {
                    if connection.is_usable {
                        self.connection = Some((index, connection));
                    }
                    return result;
                }
            }
        }
    }
}

impl Service {
    /// Connects to the first server that answers, and leaves out those that have failed already.
    async fn connect(&self, failures: &mut [Option<Error>]) -> Result<(usize, Connection), Error> {
        let candidates = (0..failures.len()).filter(|&index| failures[index].is_none());
        let attempt = async |(turn, index): (usize, usize)| {
            if turn > 0 {
                sleep(HEAD_START * turn as u32).await;
            }
            (index, self.with_timeout(handshake::open(self, &self.addresses[index])).await)
        };
        let mut attempts: FuturesUnordered<_> = candidates.enumerate().map(attempt).collect();
        while let Some((index, opened)) = attempts.next().await {
            match opened {
                Ok(connection) => return Ok((index, connection)),
                Err(error) if is_transient(&error) => failures[index] = Some(error),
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
        Err(self.unreachable(failures))
    }

    fn unreachable(&self, failures: &[Option<Error>]) -> Error {
        let errors = failures.iter().flatten();
        let causes: Vec<_> =
            self.addresses.iter().zip(errors).map(|(address, error)| format!("{address}: {error}")).collect();
        let problem = Problem::new(format!("cannot reach {} at {}", self.title, causes.join("; or at ")));
        Error::Unreachable(problem.hint("check that it runs, and its address in Hadoop's configuration"))
    }

    async fn with_timeout<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = if self.addresses.len() > 1 { self.timeout.min(CALL_TIMEOUT) } else { self.timeout };
        match tokio::time::timeout(limit, work).await {
            Ok(result) => result,
            Err(_) => {
                Err(Error::Unreachable(Problem::new(format!("no answer for {}", text::duration(limit)))))
            }
        }
    }
}

fn is_transient(error: &Error) -> bool {
    matches!(error, Error::Unreachable(_))
        || error.is_exception("StandbyException")
        || error.is_exception("RetriableException")
}
