//! Finds out how a job's pods must look for their namespace to admit them, by trying them with nothing stored.
//!
//! A namespace with no rules costs one round of calls. The rules themselves are read only after a refusal.

use futures::future::join_all;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Pod, ResourceQuota};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use launcher_model::{Problem, ProblemKind};
use launcher_planner::Submission;

use crate::api::{ApiError, Cluster, Refusal};
use crate::delivery::Delivery;
use crate::fit::{Fit, Limits, User};
use crate::objects::is_suspended;
use crate::pods::Pods;
use crate::{quantity, sizing};

/// OpenShift notes a namespace's user ids here, as `FIRST/COUNT` or `FIRST-LAST`.
const USER_IDS_ANNOTATION: &str = "openshift.io/sa.scc.uid-range";

pub struct Admission<'a> {
    pub cluster: &'a Cluster,
    pub submission: &'a Submission,
    pub delivery: &'a Delivery,
}

pub struct Verdict {
    pub fit: Fit,
    /// This is set if the pods are sure to be refused even so.
    pub refusal: Option<Problem>,
}

/// The pods as they would be stored, or why they would not be.
type Trial = Result<Vec<Pod>, ApiError>;

impl Admission<'_> {
    /// `job` is the job's Job, as a namespace with no rules would get it.
    pub async fn fit(&self, job: &Job) -> Result<Verdict, Problem> {
        let plain = Fit::default();
        let (user, is_queued, trial) =
            tokio::join!(self.annotated_user(), self.is_queued(job), self.try_pods(&plain));
        let mut fit = Fit { user: user.unwrap_or_default(), is_queued, ..Fit::default() };
        let mut trial = if fit == plain { trial? } else { self.try_pods(&fit).await? };
        while let Err(error) = trial {
            let next = match error.refusal {
                Some(Refusal::LimitRange | Refusal::QuotaWantsSizes | Refusal::QuotaExceeded { .. }) => {
                    self.with_limits(&fit).await?
                }
                Some(Refusal::PodSecurity) => None,
                // Any other rule may be about who creates a pod, so only the job's own pods can tell.
                _ => match self.with_other_user(&fit, &error).await? {
                    None => break,
                    next => next,
                },
            };
            let Some(next) = next else { return Ok(Verdict { fit, refusal: Some(final_refusal(error)) }) };
            fit = next;
            trial = self.try_pods(&fit).await?;
        }
        Ok(Verdict { fit, refusal: None })
    }

    fn samples(&self, fit: &Fit) -> Result<Vec<Pod>, Problem> {
        Pods::new(self.submission, &self.submission.record.run, self.delivery, fit)?.samples()
    }

    /// A quota is asked last, so a pod that only finds it full is otherwise fine, and can wait.
    async fn try_pods(&self, fit: &Fit) -> Result<Trial, Problem> {
        let samples = self.samples(fit)?;
        let answers =
            join_all(samples.iter().map(|pod| self.cluster.retry(|| self.cluster.try_create(pod)))).await;
        let only_lacks_room = |answer: &Result<Pod, ApiError>| matches!(answer, Err(ApiError { refusal: Some(Refusal::QuotaExceeded { figures }), .. }) if !exceeds_whole_quota(figures));
        Ok(answers.into_iter().filter(|answer| !only_lacks_room(answer)).collect())
    }

    /// The submitter may have more freedom than the accounts that create the pods, so a trial could miss this rule.
    async fn annotated_user(&self) -> Option<User> {
        let namespaces = Api::<Namespace>::all(self.cluster.client());
        let namespace =
            self.cluster.call("get", "namespaces", namespaces.get(self.cluster.namespace())).await.ok()?;
        first_user(namespace.annotations().get(USER_IDS_ANNOTATION)?)
    }

    async fn is_queued(&self, job: &Job) -> bool {
        let mut sample = job.clone();
        // The job's own name may be taken by its interrupted submission.
        sample.metadata.name = Some(format!("{}-sample", job.name_any()));
        let tried = self.cluster.retry(|| self.cluster.try_create(&sample)).await;
        tried.is_ok_and(|job| is_suspended(&job))
    }

    /// Returns `None` once no other sizes are left to try. A user who may not read the rules gets by with the trials.
    async fn with_limits(&self, fit: &Fit) -> Result<Option<Fit>, Problem> {
        match fit.limits {
            Limits::None => {}
            Limits::Roomy => return Ok(Some(Fit { limits: Limits::Tight, ..fit.clone() })),
            Limits::Tight => return Ok(None),
        }
        let all = ListParams::default();
        let (ranges, quotas) =
            tokio::join!(self.cluster.list::<LimitRange>(&all), self.cluster.list::<ResourceQuota>(&all));
        let roomy = Fit { limits: Limits::Roomy, ranges: ranges.unwrap_or_default(), ..fit.clone() };
        let cores: f64 = self.samples(&roomy)?.iter().filter_map(|pod| sizing::limit_of(pod, "cpu")).sum();
        let is_too_small = |quota: &ResourceQuota| {
            let hard = quota.spec.as_ref().and_then(|spec| spec.hard.as_ref()?.get("limits.cpu"));
            hard.and_then(quantity::value_of).is_some_and(|hard| hard < cores)
        };
        if quotas.unwrap_or_default().iter().any(is_too_small) {
            return Ok(Some(Fit { limits: Limits::Tight, ..roomy }));
        }
        Ok(Some(roomy))
    }

    /// Takes a user id that the refusal names, or else leaves the id to the cluster if that then assigns one.
    async fn with_other_user(&self, fit: &Fit, error: &ApiError) -> Result<Option<Fit>, Problem> {
        if fit.user != User::Own || !matches!(error.code, Some(400 | 403 | 422)) {
            return Ok(None);
        }
        let message = &error.problem.message;
        let ranges =
            message.split_once("runAsUser").and_then(|(_, rest)| rest.split_once("in the ranges: ["));
        if let Some(user) = ranges.and_then(|(_, ranges)| first_user(ranges)) {
            return Ok(Some(Fit { user, ..fit.clone() }));
        }
        let assigned = Fit { user: User::Assigned, ..fit.clone() };
        let has_helped = match self.try_pods(&assigned).await? {
            Ok(pods) => pods.iter().all(has_user),
            Err(error) => matches!(error.refusal, Some(Refusal::LimitRange | Refusal::QuotaWantsSizes)),
        };
        Ok(if has_helped { Some(assigned) } else { None })
    }
}

fn final_refusal(error: ApiError) -> Problem {
    let problem = error.problem.kind(ProblemKind::Inadmissible);
    match error.refusal {
        Some(Refusal::QuotaExceeded { .. }) => {
            problem.hint("one pod is larger than the whole quota; make it smaller, or ask for more")
        }
        _ => problem,
    }
}

/// `figures` reads as in ": team, requested: cpu=4,pods=1, used: cpu=0,pods=2, limited: cpu=2,pods=2".
fn exceeds_whole_quota(figures: &str) -> bool {
    let amounts = |heading: &str| {
        let list = figures.split(", ").find_map(|part| part.strip_prefix(heading)).unwrap_or_default();
        list.split(',').filter_map(|entry| {
            let (resource, amount) = entry.split_once('=')?;
            Some((resource, quantity::value_of(&Quantity(amount.to_owned()))?))
        })
    };
    amounts("requested: ").any(|(resource, requested)| {
        amounts("limited: ").any(|(limited, most)| limited == resource && requested > most)
    })
}

fn first_user(range: &str) -> Option<User> {
    let digits = range.trim().split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok().map(User::InRange)
}

fn has_user(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let of_pod = spec.security_context.as_ref().and_then(|context| context.run_as_user);
    let mut of_containers =
        spec.containers.iter().map(|container| container.security_context.as_ref()?.run_as_user);
    of_pod.is_some() || of_containers.all(|user| user.is_some())
}
