//! A bound on the connections that come in, whatever the number of processes that want one.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::stream::{self, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Request;
use tonic::transport::server::{Connected, TlsConnectInfo};

use crate::{Listener, Socket};

/// So many connections at once are admitted to every call.
pub const ADMITTED_CONNECTIONS: usize = 256;
/// The surplus is accepted too, since one of them may be the JobManager's. Past this, callers wait in the backlog.
const OPEN_CONNECTIONS: usize = 2 * ADMITTED_CONNECTIONS;

/// A connection that counts against the bounds until it is dropped.
pub struct CountedSocket {
    socket: Box<dyn Socket>,
    _open: OwnedSemaphorePermit,
    admitted: Option<OwnedSemaphorePermit>,
}

#[derive(Clone)]
pub struct Admission {
    is_surplus: bool,
}

impl Listener {
    pub fn bounded(self) -> impl Stream<Item = io::Result<CountedSocket>> {
        let open = Arc::new(Semaphore::new(OPEN_CONNECTIONS));
        let admitted = Arc::new(Semaphore::new(ADMITTED_CONNECTIONS));
        stream::unfold((self.connections, open, admitted), async |(mut connections, open, admitted)| {
            let place = open.clone().acquire_owned().await.ok()?;
            let accepted = connections.next().await?.map(|socket| CountedSocket {
                socket,
                _open: place,
                admitted: admitted.clone().try_acquire_owned().ok(),
            });
            Some((accepted, (connections, open, admitted)))
        })
    }
}

/// Whether the request came on a connection that its caller should close, and make again later.
pub fn is_surplus<T>(request: &Request<T>) -> bool {
    request.extensions().get::<TlsConnectInfo<Admission>>().is_some_and(|info| info.get_ref().is_surplus)
}

impl Connected for CountedSocket {
    type ConnectInfo = Admission;

    fn connect_info(&self) -> Admission {
        Admission { is_surplus: self.admitted.is_none() }
    }
}

impl AsyncRead for CountedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for CountedSocket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
