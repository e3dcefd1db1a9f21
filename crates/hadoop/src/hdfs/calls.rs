//! Getting a call through to HDFS: the library neither limits its waits nor leaves a NameNode that is silent.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hdfs_native::{Client, ClientBuilder, HdfsError};
use launcher_model::{Problem, text};
use tokio::time::{Instant, sleep};

use crate::HadoopConfig;
use crate::error::without_stack_trace;

/// Marks an error that a failover, a restart or another DataNode may end.
const PASSING: ErrorKind = ErrorKind::ResourceBusy;
/// Enough to get past a dead DataNode.
const QUICK_TRIES: u32 = 4;

pub struct Caller {
    /// One for each NameNode, which it tries first.
    clients: Vec<Client>,
    timeouts: AtomicUsize,
    pub patience: Duration,
    /// Whether to wait for a NameNode that is away.
    is_persistent: bool,
}

impl Caller {
    pub fn new(
        builder: impl Fn() -> ClientBuilder,
        authority: &str,
        config: &HadoopConfig,
        patience: Duration,
        is_persistent: bool,
    ) -> Result<Self, Problem> {
        let order_key = format!("dfs.ha.namenodes.{authority}");
        let name_nodes = config.list(&order_key);
        let client = |first: usize| {
            let ours = [
                (order_key.as_str(), [&name_nodes[first..], &name_nodes[..first]].concat().join(",")),
                ("dfs.client.failover.max.attempts", name_nodes.len().saturating_sub(1).to_string()),
                // Leaves time for the other replicas.
                ("dfs.client.socket-timeout", (patience / 4).as_millis().to_string()),
            ];
            let settings =
                config.0.clone().into_iter().chain(ours.map(|(key, value)| (key.to_owned(), value)));
            // It must not read the files again: it would expand no variables.
            builder()
                .with_url(format!("hdfs://{authority}"))
                .with_config_dir("/dev/null")
                .with_config(settings)
                .build()
        };
        let clients = (0..name_nodes.len().max(1)).map(client).collect::<Result<Vec<_>, _>>();
        let clients = clients
            .map_err(|error| Problem::new(format!("hdfs://{authority}: {error}")).hint("check the URL"))?;
        Ok(Self {
            is_persistent: is_persistent || clients.len() > 1,
            clients,
            timeouts: AtomicUsize::new(0),
            patience,
        })
    }

    /// For one call to a NameNode. With several, a silent one must leave time for the others.
    pub async fn ask<T>(&self, call: impl Future<Output = hdfs_native::Result<T>>) -> io::Result<T> {
        in_time(if self.clients.len() > 1 { self.patience / 6 } else { self.patience }, call).await
    }

    /// Repeats `work` through errors that may pass. It is told whether an earlier try may have taken effect.
    pub async fn persist<T, Work>(&self, work: impl Fn(Client, bool) -> Work) -> io::Result<T>
    where
        Work: Future<Output = io::Result<T>>,
    {
        let (mut failing_since, mut tries) = (None, 0);
        loop {
            let (timeouts, started) = (self.timeouts.load(Ordering::Relaxed), Instant::now());
            let error = match work(self.clients[timeouts % self.clients.len()].clone(), tries > 0).await {
                Err(error) if matches!(error.kind(), PASSING | ErrorKind::TimedOut) => error,
                result => return result,
            };
            if error.kind() == ErrorKind::TimedOut {
                self.timeouts.fetch_max(timeouts + 1, Ordering::Relaxed);
            }
            tries += 1;
            let waited = failing_since.get_or_insert(started).elapsed();
            if waited >= self.patience || (tries >= QUICK_TRIES && !self.is_persistent) {
                return Err(error);
            }
            if tries == 2 * QUICK_TRIES {
                tracing::warn!("{error}; still trying");
            }
            sleep((waited / 2).clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
        }
    }
}

pub async fn in_time<T>(
    patience: Duration,
    call: impl Future<Output = hdfs_native::Result<T>>,
) -> io::Result<T> {
    match tokio::time::timeout(patience, call).await {
        Ok(result) => result.map_err(translate),
        Err(_) => Err(io::Error::new(
            ErrorKind::TimedOut,
            format!("HDFS gave no answer for {}", text::duration(patience)),
        )),
    }
}

fn translate(error: HdfsError) -> io::Error {
    let (kind, message) = match &error {
        HdfsError::FileNotFound(_) => (ErrorKind::NotFound, "no such file or folder"),
        HdfsError::AlreadyExists(message) => (ErrorKind::AlreadyExists, message.as_str()),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            let kind = match class.rsplit('.').next().unwrap_or_default() {
                "FileNotFoundException" => ErrorKind::NotFound,
                "AccessControlException" => ErrorKind::PermissionDenied,
                "ParentNotDirectoryException" => ErrorKind::NotADirectory,
                "PathIsNotEmptyDirectoryException" => ErrorKind::DirectoryNotEmpty,
                "IOException" if message.contains("directory is not empty") => ErrorKind::DirectoryNotEmpty,
                "StandbyException" | "RetriableException" | "SafeModeException" => PASSING,
                _ => ErrorKind::Other,
            };
            (kind, message.as_str())
        }
        HdfsError::IOError(cause) if cause.kind() == ErrorKind::ConnectionAborted => {
            (PASSING, "the NameNode hung up, as it does if it wants Kerberos and gets only a name")
        }
        HdfsError::IOError(cause) => return io::Error::new(PASSING, format!("cannot reach HDFS: {cause}")),
        HdfsError::DataTransferError(_) | HdfsError::BlocksNotFound(_) => {
            return io::Error::new(PASSING, error);
        }
        HdfsError::GSSAPIError(_, _, cause) => return io::Error::other(format!("Kerberos: {cause}")),
        _ => return io::Error::other(error),
    };
    io::Error::new(kind, without_stack_trace(message))
}
