//! Timeouts, retries and failover for calls to HDFS.
//!
//! The HDFS library has no limit on its waits, and does not fail over from a NameNode that is silent.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hdfs_native::{Client, ClientBuilder, HdfsError};
use launcher_model::{Problem, text};
use launcher_runtime::Backoff;
use tokio::time::{Instant, sleep};

use crate::HadoopConfig;
use crate::error::without_stack_trace;

/// Marks an error that may go away after a failover or a restart, or with another DataNode.
const TRANSIENT: ErrorKind = ErrorKind::ResourceBusy;
/// A client that does not wait for a NameNode still tries this often, to get past a dead DataNode.
const QUICK_TRIES: u32 = 4;

pub struct FailoverClient {
    /// There is one client for each NameNode, and it tries that NameNode first.
    clients: Vec<Client>,
    /// Counts the failovers so far, and so selects the client. Each timeout moves on to the next one.
    failovers: AtomicUsize,
    pub timeout: Duration,
    /// Whether to keep trying for the whole `timeout`, in case a NameNode comes back or takes over.
    waits_for_name_node: bool,
}

impl FailoverClient {
    pub fn new(
        builder: impl Fn() -> ClientBuilder,
        authority: &str,
        config: &HadoopConfig,
        timeout: Duration,
        waits_for_name_node: bool,
    ) -> Result<Self, Problem> {
        let order_key = format!("dfs.ha.namenodes.{authority}");
        let name_nodes = config.list(&order_key);
        let mut clients = Vec::new();
        for first in 0..name_nodes.len().max(1) {
            let order = [&name_nodes[first..], &name_nodes[..first]].concat().join(",");
            let max_failovers = name_nodes.len().saturating_sub(1);
            // A silent DataNode must leave time for the other replicas.
            let socket_timeout = timeout / 4;
            let mut settings = config.0.clone();
            settings.insert(order_key.clone(), order);
            // The library does not wait for an observer NameNode to catch up, so it must read from the active one.
            settings.remove(&format!("dfs.client.failover.proxy.provider.{authority}"));
            settings.insert("dfs.client.failover.max.attempts".to_owned(), max_failovers.to_string());
            settings.insert("dfs.client.socket-timeout".to_owned(), socket_timeout.as_millis().to_string());
            let client = builder()
                .with_url(format!("hdfs://{authority}"))
                // The library must not read the files itself, because it expands no variables.
                .with_config_dir("/dev/null")
                .with_config(settings)
                .build()
                .map_err(|error| {
                    Problem::new(format!("hdfs://{authority}: {error}")).hint("check the URL")
                })?;
            clients.push(client);
        }
        Ok(Self {
            waits_for_name_node: waits_for_name_node || clients.len() > 1,
            clients,
            failovers: AtomicUsize::new(0),
            timeout,
        })
    }

    /// Puts a timeout on one call. If there are several NameNodes, a silent one must leave time for the others.
    pub async fn call<T>(&self, call: impl Future<Output = hdfs_native::Result<T>>) -> io::Result<T> {
        let timeout = if self.clients.len() > 1 { self.timeout / 6 } else { self.timeout };
        with_timeout(timeout, call).await
    }

    /// Repeats `work` after transient errors. Its second argument says whether an earlier try may have taken effect.
    pub async fn retry<T, Work>(&self, work: impl Fn(Client, bool) -> Work) -> io::Result<T>
    where
        Work: Future<Output = io::Result<T>>,
    {
        let backoff = Backoff::gentle(Duration::from_millis(50), Duration::from_secs(1));
        let mut failing_since = None;
        let mut tries = 0;
        loop {
            let started = Instant::now();
            let failovers = self.failovers.load(Ordering::Relaxed);
            let client = self.clients[failovers % self.clients.len()].clone();
            let error = match work(client, tries > 0).await {
                Err(error) if matches!(error.kind(), TRANSIENT | ErrorKind::TimedOut) => error,
                result => return result,
            };
            if error.kind() == ErrorKind::TimedOut {
                // Calls that time out together cause only one failover.
                self.failovers.fetch_max(failovers + 1, Ordering::Relaxed);
            }
            tries += 1;
            let waited = failing_since.get_or_insert(started).elapsed();
            if waited >= self.timeout || (tries >= QUICK_TRIES && !self.waits_for_name_node) {
                return Err(error);
            }
            if tries == 2 * QUICK_TRIES {
                tracing::warn!("{error}; still trying");
            }
            sleep(backoff.pause_after(waited)).await;
        }
    }
}

pub async fn with_timeout<T>(
    timeout: Duration,
    call: impl Future<Output = hdfs_native::Result<T>>,
) -> io::Result<T> {
    match tokio::time::timeout(timeout, call).await {
        Ok(result) => result.map_err(translate),
        Err(_) => Err(io::Error::new(
            ErrorKind::TimedOut,
            format!("HDFS gave no answer for {}", text::duration(timeout)),
        )),
    }
}

/// Gives an error the kind that a local file system would give it.
fn translate(error: HdfsError) -> io::Error {
    let (kind, message) = match &error {
        HdfsError::FileNotFound(_) => (ErrorKind::NotFound, "no such file or folder"),
        HdfsError::AlreadyExists(message) => (ErrorKind::AlreadyExists, message.as_str()),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            let kind = match class.rsplit('.').next().unwrap_or_default() {
                "FileNotFoundException" => ErrorKind::NotFound,
                "AccessControlException" => ErrorKind::PermissionDenied,
                "AclException" | "UnsupportedOperationException" => ErrorKind::Unsupported,
                "ParentNotDirectoryException" => ErrorKind::NotADirectory,
                "PathIsNotEmptyDirectoryException" => ErrorKind::DirectoryNotEmpty,
                "IOException" if message.contains("directory is not empty") => ErrorKind::DirectoryNotEmpty,
                // A NameNode that has just started may take writes before any DataNode has found it again.
                "IOException" if message.contains("There are 0 datanode(s) running") => TRANSIENT,
                "StandbyException" | "RetriableException" | "SafeModeException" => TRANSIENT,
                _ => ErrorKind::Other,
            };
            (kind, message.as_str())
        }
        HdfsError::IOError(cause) if cause.kind() == ErrorKind::ConnectionAborted => {
            (TRANSIENT, "the NameNode hung up, as it does if it wants Kerberos and gets only a name")
        }
        HdfsError::IOError(cause) => return io::Error::new(TRANSIENT, format!("cannot reach HDFS: {cause}")),
        HdfsError::DataTransferError(_) | HdfsError::BlocksNotFound(_) => {
            return io::Error::new(TRANSIENT, error);
        }
        HdfsError::GSSAPIError(_, _, cause) => return io::Error::other(format!("Kerberos: {cause}")),
        _ => return io::Error::other(error),
    };
    io::Error::new(kind, without_stack_trace(message))
}
