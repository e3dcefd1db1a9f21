//! gRPC servers, channels and clients, with the limits and timeouts that all of a job's connections share.

use std::error::Error;
use std::io;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::transport::{Channel, Endpoint, Server};

use crate::{Credentials, proto};

/// This leaves room for the plan or the inventory of the largest job.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const FRAME_BYTES: u32 = 256 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub type TaskManagerClient = proto::task_manager_client::TaskManagerClient<Channel>;
pub type JobManagerClient = proto::job_manager_client::JobManagerClient<Channel>;

pub fn task_manager_client(channel: Channel) -> TaskManagerClient {
    TaskManagerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub fn job_manager_client(channel: Channel) -> JobManagerClient {
    JobManagerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// On every connection, a peer that leaves pings unanswered for about `timeout` is cut off.
impl Credentials {
    pub fn server(&self, timeout: Duration) -> anyhow::Result<Server> {
        Ok(Server::builder()
            .tls_config(self.server_tls().timeout(HANDSHAKE_TIMEOUT))?
            .http2_keepalive_interval(Some(timeout / 4))
            .http2_keepalive_timeout(Some(timeout / 2))
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(8 * STREAM_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES))
    }

    /// The channel connects on first use, and again whenever it has to.
    pub fn dial(&self, address: &str, timeout: Duration) -> anyhow::Result<Channel> {
        Ok(self.endpoint(address, timeout)?.connect_lazy())
    }

    /// A channel over a stream that is already open, such as a forwarded port.
    pub async fn connect_over<S>(&self, stream: S, timeout: Duration) -> anyhow::Result<Channel>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let mut stream = Some(TokioIo::new(stream));
        let connector = tower::service_fn(move |_| {
            std::future::ready(stream.take().ok_or_else(|| io::Error::other("the connection was closed")))
        });
        Ok(self.endpoint("jobmanager", timeout)?.connect_with_connector(connector).await?)
    }

    pub(crate) fn endpoint(&self, address: &str, timeout: Duration) -> anyhow::Result<Endpoint> {
        Ok(Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(self.client_tls().timeout(HANDSHAKE_TIMEOUT))?
            .connect_timeout(HANDSHAKE_TIMEOUT)
            .http2_keep_alive_interval(timeout / 4)
            .keep_alive_timeout(timeout / 2)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(8 * STREAM_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES))
    }
}

/// The innermost cause of an error, which for a failed call is the only part worth reading.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    match (error.source(), error.downcast_ref::<tonic::Status>()) {
        (Some(source), _) => describe(source),
        (None, Some(status)) => status.message().to_owned(),
        (None, None) => error.to_string(),
    }
}
