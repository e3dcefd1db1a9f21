//! Reaching a pod's process through the API server's port forwarding.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use launcher_model::Problem;
use launcher_rpc::Credentials;
use tonic::transport::Channel;

use crate::api::{ApiError, Cluster};
use crate::names::PORT_FORWARD;

/// Opens a channel to a port on the pod's loopback address.
pub async fn forward(
    cluster: &Cluster,
    pod: &str,
    port: u16,
    credentials: &Credentials,
    timeout: Duration,
) -> Result<Channel, ApiError> {
    let pods = cluster.api::<Pod>();
    let mut forwarder = cluster.call("get and create", PORT_FORWARD, pods.portforward(pod, &[port])).await?;
    let stream = forwarder.take_stream(port).ok_or_else(|| Problem::new("the job has no forwarded port"))?;
    let channel = credentials.connect_over(stream, timeout).await;
    Ok(channel.map_err(|error| Problem::new(launcher_rpc::describe(&*error)))?)
}
