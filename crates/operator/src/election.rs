//! Leader election on a Lease. It changes by compare-and-swap, and its age is judged by each replica's own timer.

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
const TERM: Duration = Duration::from_secs(15);
/// A leader that could not renew for this long stops, well before anyone takes over.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);

pub struct Election {
    cluster: Cluster,
    name: String,
    identity: String,
    /// The lease's version, and since when it has had it.
    seen: Option<(Option<String>, Instant)>,
}

impl Election {
    pub fn new(cluster: Cluster, name: String, identity: String) -> Self {
        Self { cluster, name, identity, seen: None }
    }

    /// Calls `can_stand` whenever a round has worked, whoever leads.
    pub async fn win(&mut self, can_stand: impl Fn()) {
        loop {
            match self.claim().await.inspect(|_| can_stand()) {
                Ok(true) => return tracing::info!("{} leads", self.identity),
                Ok(false) => {}
                Err(error) => tracing::warn!("{}", error.problem.to_reason()),
            }
            sleep(INTERVAL).await;
        }
    }

    /// Returns when the lease may be another's.
    pub async fn hold(&mut self) -> Problem {
        let mut renewed = Instant::now();
        loop {
            sleep(INTERVAL).await;
            let tried = Instant::now();
            match timeout_at(renewed + RENEWAL_DEADLINE, self.claim()).await {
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

    /// Spares a standby the wait.
    pub async fn resign(&self) {
        let resign = async {
            let lease = self.cluster.get::<Lease>(&self.name).await.ok()??;
            (holder(&lease) == Some(&self.identity)).then_some(())?;
            self.swap(&lease, json!({"holderIdentity": null})).await.ok()
        };
        _ = timeout(INTERVAL, resign).await;
    }

    async fn claim(&mut self) -> Result<bool, ApiError> {
        let ours = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(TERM.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let Some(lease) = self.cluster.get::<Lease>(&self.name).await? else {
            let mut lease = Lease { spec: Some(ours), ..Lease::default() };
            lease.metadata.name = Some(self.name.clone());
            return Ok(self.cluster.create(&lease).await?.is_some());
        };
        self.seen.take_if(|(version, _)| *version != lease.resource_version());
        let (_, since) = self.seen.get_or_insert_with(|| (lease.resource_version(), Instant::now()));
        if holder(&lease).is_some_and(|holder| *holder != self.identity) && since.elapsed() < TERM {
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
