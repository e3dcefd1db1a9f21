//! The connections of a job's processes. They are TCP, unless a target has a transport of its own.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::transport::server::{Connected, TcpIncoming};
use tonic::transport::{Channel, Server};

use crate::Credentials;

/// One end of an open connection. TLS runs on top of it.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl Connected for Box<dyn Socket> {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

/// Opens connections by some other means than TCP.
#[tonic::async_trait]
pub trait Connector: Send + Sync {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Socket>>;
}

/// How a process reaches the job's other processes, and proves to them that it belongs to the job.
#[derive(Clone)]
pub struct Network {
    credentials: Credentials,
    connector: Option<Arc<dyn Connector>>,
}

impl Network {
    pub fn tcp(credentials: Credentials) -> Self {
        Self { credentials, connector: None }
    }

    pub fn with_connector(credentials: Credentials, connector: Arc<dyn Connector>) -> Self {
        Self { credentials, connector: Some(connector) }
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn server(&self, timeout: Duration) -> anyhow::Result<Server> {
        self.credentials.server(timeout)
    }

    /// The channel connects on first use, and again whenever it has to.
    pub fn dial(&self, address: &str, timeout: Duration) -> anyhow::Result<Channel> {
        let Some(connector) = self.connector.clone() else {
            return self.credentials.dial(address, timeout);
        };
        let endpoint = self.credentials.endpoint(address, timeout)?;
        let address = address.to_owned();
        let connect = tower::service_fn(move |_| {
            let connector = connector.clone();
            let address = address.clone();
            async move { connector.connect(&address).await.map(TokioIo::new) }
        });
        Ok(endpoint.connect_with_connector_lazy(connect))
    }
}

/// The connections that come in on one port.
pub struct Listener {
    pub port: u16,
    pub connections: BoxStream<'static, io::Result<Box<dyn Socket>>>,
}

impl Listener {
    pub fn tcp(listener: std::net::TcpListener) -> io::Result<Self> {
        let port = listener.local_addr()?.port();
        listener.set_nonblocking(true)?;
        let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?);
        Ok(Self::new(port, incoming.with_nodelay(Some(true))))
    }

    pub fn new<S: Socket + 'static>(
        port: u16,
        sockets: impl Stream<Item = io::Result<S>> + Send + 'static,
    ) -> Self {
        let connections = sockets.map_ok(|socket| Box::new(socket) as Box<dyn Socket>).boxed();
        Self { port, connections }
    }
}
