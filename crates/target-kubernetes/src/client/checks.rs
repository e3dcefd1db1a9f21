//! What `launcher doctor` checks on Kubernetes. The API server judges the job's real objects, and stores none.

mod rights;

use k8s_openapi::api::core::v1::{Node, Pod, ResourceQuota};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use launcher_config::options;
use launcher_deployer::Check;
use launcher_model::Problem;
use launcher_planner::Submission;
use launcher_runtime::binary::architecture;

use super::admission::Admission;
use super::upload::stored_parts;
use crate::api::{ApiError, Cluster, Refusal, SIZE_OPTIONS};
use crate::binary::Binary;
use crate::custom::our_container;
use crate::delivery::Delivery;
use crate::fit::Fit;
use crate::objects::Objects;
use crate::pods::Pods;
use crate::quantity;

/// The oldest version of Kubernetes 1 that the launcher supports.
const OLDEST_MINOR: u32 = 30;

pub async fn check(cluster: &Cluster, submission: &Submission) -> Vec<Check> {
    let version = match cluster.call("get", "the version", cluster.client().apiserver_version()).await {
        Ok(version) => version,
        Err(error) => return vec![Check::of("connection", Err(error.problem))],
    };
    let place = format!("the namespace `{}` at {}", cluster.namespace(), cluster.url());
    let mut checks =
        vec![Check::of("connection", Ok(place)), check_version(&version.git_version, &version.minor)];
    checks.extend(rights::check(cluster, &submission.config).await);
    // Without its rights, each further check would only repeat that.
    if checks.iter().any(|check| check.subject == "rights" && check.is_error()) {
        return checks;
    }
    match Sample::new(cluster, submission).await {
        Ok(sample) => checks.extend(sample.check(cluster).await),
        Err(problem) => checks.push(Check::of("configuration", Err(problem))),
    }
    checks
}

fn check_version(name: &str, minor: &str) -> Check {
    // Some clouds put a plus after the number.
    if minor.trim_end_matches('+').parse().is_ok_and(|minor: u32| minor < OLDEST_MINOR) {
        let problem = Problem::new(format!(
            "Kubernetes {name} is older than 1.{OLDEST_MINOR}, the oldest that is supported"
        ));
        return Check::warning("version", problem.hint("upgrade the cluster if jobs fail there"));
    }
    Check::of("version", Ok(format!("Kubernetes {name}")))
}

/// The objects of a small job.
struct Sample {
    delivery: Delivery,
    objects: Objects,
    job_manager: Pod,
    task_manager: Pod,
}

impl Sample {
    async fn new(cluster: &Cluster, submission: &Submission) -> Result<Self, Problem> {
        let delivery = Delivery::choose(&submission.config)?;
        let run = &submission.record.run;
        let plain = Objects::new(submission, run, &delivery, &Fit::default(), false)?;
        let fit = Admission { cluster, submission, delivery: &delivery }.fit(&plain.job).await?.fit;
        let objects = Objects::new(submission, run, &delivery, &fit, false)?;
        let mut samples = Pods::new(submission, run, &delivery, &fit)?.samples()?;
        let task_manager = samples.swap_remove(1);
        let job_manager = samples.swap_remove(0);
        Ok(Self { delivery, objects, job_manager, task_manager })
    }

    async fn check(&self, cluster: &Cluster) -> Vec<Check> {
        let mut checks = vec![Check::of("objects", self.try_objects(cluster).await)];
        if checks[0].is_error() {
            return checks;
        }
        let admitted = "the namespace's quotas, limits and pod security admit its pod";
        for (subject, pod) in [("JobManager", &self.job_manager), ("TaskManager", &self.task_manager)] {
            let tried = cluster.try_create(pod).await;
            checks.push(Check::of(subject, tried.map(|_| admitted.to_owned()).map_err(Problem::from)));
        }
        if !checks.iter().any(Check::is_error) {
            checks.extend(self.try_both_pods(cluster).await);
        }
        checks.extend(self.check_nodes(cluster).await);
        let launcher = match &self.delivery.upload {
            Some(binary) => self.check_upload(cluster, binary).await,
            None => Ok(format!("pods take it from {}, which only a job can try", self.delivery.image)),
        };
        checks.push(Check::of("launcher", launcher));
        checks
    }

    async fn try_objects(&self, cluster: &Cluster) -> Result<String, Problem> {
        cluster.try_create(&self.objects.job).await?;
        cluster.try_create(&self.objects.secret).await?;
        cluster.try_create(&self.objects.record).await?;
        if let Some(rbac) = &self.objects.rbac {
            cluster.try_create(&rbac.account).await?;
            let [.., least] = rbac.lesser_roles();
            cluster.try_create(&least).await?;
        }
        Ok("the cluster admits a job's Job, Secret and other objects".to_owned())
    }

    /// A quota may have room for either pod and not for both. One pod with both containers shows that.
    async fn try_both_pods(&self, cluster: &Cluster) -> Option<Check> {
        let mut both = self.job_manager.clone();
        let mut second = our_container(&self.task_manager)?.clone();
        second.name = "taskmanager".to_owned();
        second.volume_mounts = None;
        both.spec.as_mut()?.containers.push(second);
        let ApiError { refusal: Some(Refusal::QuotaExceeded { figures }), .. } =
            cluster.try_create(&both).await.err()?
        else {
            return None;
        };
        let problem =
            Problem::new(format!("there is no room for a JobManager and a TaskManager together{figures}"));
        let hint = format!("wait for other pods to end, ask for a larger quota, or lower {SIZE_OPTIONS}");
        Some(Check::of("quota", Err(problem.hint(hint))))
    }

    /// Says nothing to a user who may not list nodes.
    async fn check_nodes(&self, cluster: &Cluster) -> Option<Check> {
        let nodes = Api::<Node>::all(cluster.client());
        for pod in [&self.job_manager, &self.task_manager] {
            let labels = pod.spec.as_ref()?.node_selector.iter().flatten();
            let selector = labels.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
            let params = ListParams::default().labels(&selector).limit(1);
            if cluster.call("list", "nodes", nodes.list(&params)).await.ok()?.items.is_empty() {
                let problem = Problem::new(format!("no node has the labels {selector}"));
                let hint = "unless an autoscaler adds one, change the node selectors, or submit from a machine of the nodes' kind";
                return Some(Check::warning("nodes", problem.hint(hint)));
            }
        }
        Some(Check::of("nodes", Ok("some have the labels that the pods ask for".to_owned())))
    }

    async fn check_upload(&self, cluster: &Cluster, binary: &Binary) -> Result<String, Problem> {
        let image = &self.delivery.image;
        let needed = (binary.part_count() + 1).saturating_sub(stored_parts(cluster, binary).await?.len());
        if needed == 0 {
            return Ok(format!("it is in the namespace, and runs in {image}"));
        }
        // The right to list quotas is optional.
        for quota in cluster.list::<ResourceQuota>(&ListParams::default()).await.unwrap_or_default() {
            if let Some(room) = room_for_config_maps(&quota).filter(|&room| room <= needed as f64) {
                let message = format!(
                    "it takes {needed} ConfigMaps and a job one more, and the quota `{}` has room for {room}",
                    quota.name_any()
                );
                let hint =
                    format!("ask for a larger quota, or name an image in `{}`", options::LAUNCHER_IMAGE.key);
                return Err(Problem::new(message).hint(hint));
            }
        }
        Ok(format!("the first job uploads it for {}, and it runs in {image}", architecture()))
    }
}

fn room_for_config_maps(quota: &ResourceQuota) -> Option<f64> {
    let status = quota.status.as_ref()?;
    let room = |resource: &str| {
        let hard = quantity::value_of(status.hard.as_ref()?.get(resource)?)?;
        Some(hard - quantity::value_of(status.used.as_ref()?.get(resource)?)?)
    };
    ["configmaps", "count/configmaps"].into_iter().filter_map(room).reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use launcher_deployer::Finding;

    use super::check_version;

    #[test]
    fn a_version_is_read_as_clouds_spell_it() {
        assert!(matches!(check_version("v1.29.3-eks", "29+").finding, Finding::Warning(_)));
        assert!(matches!(check_version("v1.30.0-eks", "30+").finding, Finding::Fine(_)));
    }
}
