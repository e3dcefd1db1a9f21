//! gRPC between client, JobManager and TaskManagers, under mutual TLS with the job's own credentials.

mod admission;
mod convert;
mod credentials;
mod network;
pub mod transfer;
mod transport;

#[allow(clippy::large_enum_variant, reason = "the largest messages are also the most frequent")]
pub mod proto {
    tonic::include_proto!("launcher");
}

pub use admission::{ADMITTED_CONNECTIONS, is_surplus};
pub use credentials::{Credentials, PEER_NAME};
pub use network::{Connector, Listener, Network, Socket};
pub use transport::{
    JobManagerClient, MAX_MESSAGE_BYTES, TaskManagerClient, describe, job_manager_client, task_manager_client,
};
