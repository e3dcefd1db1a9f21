//! Asks a new TaskManager for its pod's IP, through port forwarding.
//!
//! A kubelet looks at its containers only once a second, so the pod's status has the IP later.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use launcher_rpc::{Credentials, proto};
use launcher_runtime::Backoff;
use tokio::time::timeout;
use tonic::transport::Channel;

use crate::api::Cluster;
use crate::forwarding::forward;
use crate::names::TASK_MANAGER_PORT;
use crate::{pods, room};

/// A pod that does not answer in this time is waiting for an image, a volume or a busy node. Saving a second hardly
/// counts then, and each try adds to the node's load.
const INQUIRY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Inquirer {
    pub cluster: Cluster,
    pub credentials: Credentials,
    /// Only these first TaskManagers can be asked, since the right to forward a port goes by name.
    pub pods: Vec<String>,
}

impl Inquirer {
    pub fn should_ask(&self, pod: &Pod) -> bool {
        let is_new =
            pod.creation_timestamp().is_some_and(|created| Timestamp::now() - INQUIRY_TIMEOUT < created.0);
        is_new
            && self.pods.contains(&pod.name_any())
            && room::is_placed(pod)
            && pods::may_work_unreported(pod)
    }

    /// A failure does not matter, since the watch brings the IP anyway.
    pub async fn ask(&self, pod: &str) -> Option<IpAddr> {
        let inquiry = async {
            let mut task_manager = launcher_rpc::task_manager_client(self.connect(pod).await?);
            task_manager.get_own_ip(proto::Empty {}).await.ok()?.into_inner().ip.parse().ok()
        };
        let ip = timeout(INQUIRY_TIMEOUT, inquiry).await.ok()??;
        tracing::debug!("{pod} has told its IP");
        Some(ip)
    }

    async fn connect(&self, pod: &str) -> Option<Channel> {
        let backoff = Backoff::gentle(Duration::from_millis(20), Duration::from_secs(1));
        loop {
            match forward(&self.cluster, pod, TASK_MANAGER_PORT, &self.credentials, INQUIRY_TIMEOUT).await {
                Ok(channel) => return Some(channel),
                Err(error) if matches!(error.code, Some(401 | 403)) => return None,
                Err(error) => tracing::debug!("{pod} does not answer yet: {}", error.problem.message),
            }
            backoff.sleep().await;
        }
    }
}
