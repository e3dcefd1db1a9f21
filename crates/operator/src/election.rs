//! Leader election on a Lease.
//!
//! The Lease changes by compare-and-swap. Each replica judges its age by its own timer, so clocks need not agree.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use launcher_model::{Problem, text};
use launcher_target_kubernetes::{ApiError, Cluster};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// A standby takes a lease that has not changed for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// A leader that could not renew for this long stops, well before anyone takes over.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);

pub struct Election {
    cluster: Cluster,
    name: String,
    identity: String,
    /// The lease's resource version, and when this replica first saw it.
    seen: Option<(Option<String>, Instant)>,
}

impl Election {
    pub fn new(cluster: Cluster, name: String, identity: String) -> Self {
        Self { cluster, name, identity, seen: None }
    }

    /// Returns once this replica leads. Calls `on_contact` after each try that reached the lease, whoever holds it.
    pub async fn acquire(&mut self, on_contact: impl Fn()) {
        loop {
            match self.try_acquire_or_renew().await {
                Ok(leads) => {
                    on_contact();
                    if leads {
                        tracing::info!("{} leads", self.identity);
                        return;
                    }
                }
                Err(error) => tracing::warn!("{}", error.problem.to_reason()),
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Returns once another replica may have taken the lease.
    pub async fn keep_renewing(&mut self) -> Problem {
        let mut renewed = Instant::now();
        loop {
            sleep(RETRY_PERIOD).await;
            let tried = Instant::now();
            match timeout_at(renewed + RENEWAL_DEADLINE, self.try_acquire_or_renew()).await {
                Ok(Ok(true)) => renewed = tried,
                Ok(Err(error)) if renewed.elapsed() < RENEWAL_DEADLINE => {
                    tracing::warn!("{}", error.problem.to_reason())
                }
                Ok(Ok(false)) => {
                    return Problem::new("another operator has taken the lease")
                        .hint("restart this one as a standby");
                }
                Ok(Err(_)) | Err(_) => {
                    let problem = Problem::new(format!(
                        "the lease could not be renewed for {}",
                        text::duration(RENEWAL_DEADLINE)
                    ));
                    return problem.hint("restart the operator; running jobs do not need it");
                }
            }
        }
    }

    /// Gives the lease up, so that a standby need not wait for it to expire.
    pub async fn release(&self) {
        let release = async {
            if let Ok(Some(lease)) = self.cluster.get::<Lease>(&self.name).await
                && holder(&lease) == Some(&self.identity)
            {
                _ = self.swap(&lease, json!({"holderIdentity": null})).await;
            }
        };
        _ = timeout(RETRY_PERIOD, release).await;
    }

    /// Takes or renews the lease, and returns whether this replica holds it now.
    async fn try_acquire_or_renew(&mut self) -> Result<bool, ApiError> {
        let ours = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let Some(lease) = self.cluster.get::<Lease>(&self.name).await? else {
            let mut lease = Lease { spec: Some(ours), ..Lease::default() };
            lease.metadata.name = Some(self.name.clone());
            return Ok(self.cluster.create(&lease).await?.is_some());
        };
        let version = lease.resource_version();
        let since = match &self.seen {
            Some((seen_version, since)) if *seen_version == version => *since,
            _ => Instant::now(),
        };
        self.seen = Some((version, since));
        if holder(&lease).is_some_and(|holder| *holder != self.identity) && since.elapsed() < LEASE_DURATION {
            return Ok(false);
        }
        self.swap(&lease, json!(ours)).await
    }

    async fn swap(&self, lease: &Lease, spec: serde_json::Value) -> Result<bool, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": lease.resource_version()}, "spec": spec});
        match self.cluster.patch::<Lease>(&self.name, &patch).await {
            Err(error) if error.code == Some(409) => Ok(false),
            patched => Ok(patched?.is_some()),
        }
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}
