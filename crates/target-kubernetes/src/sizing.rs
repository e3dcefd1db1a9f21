//! A container's requests and limits.
//!
//! A stage's `resources` win over an option, an option wins over the pod template, and that wins over the default.
//! Last, they are fitted to the namespace.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Pod, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use launcher_config::{Config, options};
use launcher_model::Pool;
use launcher_planner::{FleetSize, ProcessSize};

use crate::custom::our_container;
use crate::fit::{Bounds, Fit, Limits};
use crate::quantity;

const DISK: &str = "ephemeral-storage";
/// A JobManager is mostly idle, but with a lower limit than this it would take seconds to start.
const ROOMY_JOB_MANAGER_CORES: f64 = 0.5;

/// How much of one resource a container gets.
struct Share {
    name: &'static str,
    request: f64,
    /// Whether a stage or an option gives `request`. If not, it is a default, which the template overrides.
    is_chosen: bool,
    /// An option's ratio of the limit to the request.
    limit_factor: Option<f64>,
    /// The ratio without that option. `None` sets no limit.
    default_limit_factor: Option<f64>,
    /// The limit for a namespace that needs one, unless the request is higher.
    roomy_limit: f64,
    /// Whether a default request is left at zero.
    is_free: bool,
    /// Amounts are written as whole multiples of `unit`, with `suffix`.
    unit: f64,
    suffix: &'static str,
}

/// A `size` overrides the JobManager's options.
pub fn job_manager(
    config: &Config,
    size: Option<ProcessSize>,
    template: &Pod,
    fit: &Fit,
) -> ResourceRequirements {
    let cores = size.map_or(config.get(&options::JOB_MANAGER_CPU).0, |size| size.cores);
    let bytes = size.map_or(config.get(&options::JOB_MANAGER_MEMORY).0, |size| size.memory);
    let are_cores_chosen = size.is_some() || config.is_set(&options::JOB_MANAGER_CPU);
    let is_memory_chosen = size.is_some() || config.is_set(&options::JOB_MANAGER_MEMORY);
    let cpu =
        cpu(cores, are_cores_chosen, config.find(&options::JOB_MANAGER_CPU_FACTOR), ROOMY_JOB_MANAGER_CORES);
    let memory = memory(bytes, is_memory_chosen, config.find(&options::JOB_MANAGER_MEMORY_FACTOR));
    // A queue admits each pod on its own, so JobManagers that took any of its quota could take all of it.
    let is_free = fit.is_queued || config.is_set(&options::QUEUE);
    let shares = [cpu, memory]
        .map(|share| Share { is_free: is_free && (size.is_some() || !share.is_chosen), ..share });
    let mut resources = apply(template, shares, fit);
    if let Some(disk) = config.find(&options::JOB_MANAGER_DISK) {
        set_request_and_limit(&mut resources, DISK, mebibytes(disk.0));
    }
    resources
}

pub fn task_manager(config: &Config, template: &Pod, pool: &Pool, fit: &Fit) -> ResourceRequirements {
    let cores = pool.needs.cpu.or(config.find(&options::TASK_MANAGER_CPU).map(|cores| cores.0));
    let is_memory_chosen = pool.needs.memory.is_some() || config.is_set(&options::TASK_MANAGER_MEMORY);
    let slots = f64::from(pool.slots);
    let cpu_factor = config.find(&options::TASK_MANAGER_CPU_FACTOR);
    let memory_factor = config.find(&options::TASK_MANAGER_MEMORY_FACTOR);
    let shares = [
        cpu(cores.unwrap_or(0.5 * slots), cores.is_some(), cpu_factor, slots),
        memory(pool.memory, is_memory_chosen, memory_factor),
    ];
    let mut resources = apply(template, shares, fit);
    if let Some(disk) = config.find(&options::TASK_MANAGER_DISK) {
        set_request_and_limit(&mut resources, DISK, mebibytes(disk.0));
    }
    if let Some(gpus) = pool.needs.gpu.or(config.find(&options::GPUS)) {
        set_request_and_limit(
            &mut resources,
            &config.get(&options::GPU_RESOURCE),
            Quantity(gpus.to_string()),
        );
    }
    resources
}

/// Returns the most of each resource that one of a job's pods asks for, as a request or as a limit.
pub fn largest_pod(
    config: &Config,
    fleet: &FleetSize,
    job_manager: &Pod,
    task_manager: &Pod,
) -> BTreeMap<String, f64> {
    let fit = Fit::default();
    let mut pods = vec![(job_manager, self::job_manager(config, fleet.job_manager, job_manager, &fit))];
    for pool in &fleet.pools {
        pods.push((task_manager, self::task_manager(config, task_manager, pool, &fit)));
    }
    let mut largest = BTreeMap::new();
    for (template, ours) in pods {
        let mut total = amounts(&ours);
        let containers = template
            .spec
            .iter()
            .flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
        let others = containers.filter(|&container| Some(container) != our_container(template));
        for (name, amount) in others.flat_map(|container| &container.resources).flat_map(amounts) {
            *total.entry(name).or_default() += amount;
        }
        raise(&mut largest, total);
    }
    largest
}

fn amounts(resources: &ResourceRequirements) -> BTreeMap<String, f64> {
    let mut amounts = BTreeMap::new();
    let written = resources.requests.iter().chain(&resources.limits).flatten();
    raise(
        &mut amounts,
        written.filter_map(|(name, amount)| Some((name.clone(), quantity::value_of(amount)?))),
    );
    amounts
}

fn raise(amounts: &mut BTreeMap<String, f64>, others: impl IntoIterator<Item = (String, f64)>) {
    for (name, other) in others {
        let amount = amounts.entry(name).or_default();
        *amount = amount.max(other);
    }
}

pub fn limit_of(pod: &Pod, resource: &str) -> Option<f64> {
    quantity::value_of(our_container(pod)?.resources.as_ref()?.limits.as_ref()?.get(resource)?)
}

fn set_request_and_limit(resources: &mut ResourceRequirements, name: &str, amount: Quantity) {
    resources.requests.get_or_insert_default().insert(name.to_owned(), amount.clone());
    resources.limits.get_or_insert_default().insert(name.to_owned(), amount);
}

/// Sizes an init container like the main one. A quota may insist on sizes, and equal ones do not enlarge the pod.
pub fn without_devices(resources: &ResourceRequirements) -> ResourceRequirements {
    let mut kept = ResourceRequirements { claims: None, ..resources.clone() };
    for sizes in kept.requests.iter_mut().chain(&mut kept.limits) {
        sizes.retain(|name, _| !name.contains('/'));
    }
    kept
}

fn cpu(request: f64, is_chosen: bool, limit_factor: Option<f64>, roomy_limit: f64) -> Share {
    Share {
        name: "cpu",
        request,
        is_chosen,
        limit_factor,
        default_limit_factor: None,
        roomy_limit,
        is_free: false,
        unit: 0.001,
        suffix: "m",
    }
}

fn memory(bytes: u64, is_chosen: bool, limit_factor: Option<f64>) -> Share {
    Share {
        name: "memory",
        request: bytes as f64,
        is_chosen,
        limit_factor,
        default_limit_factor: Some(1.0),
        roomy_limit: 0.0,
        is_free: false,
        unit: f64::from(1 << 20),
        suffix: "Mi",
    }
}

fn mebibytes(bytes: u64) -> Quantity {
    Quantity(format!("{}Mi", bytes.div_ceil(1 << 20)))
}

fn apply(template: &Pod, shares: [Share; 2], fit: &Fit) -> ResourceRequirements {
    let mut resources =
        our_container(template).and_then(|container| container.resources.clone()).unwrap_or_default();
    let requests = resources.requests.get_or_insert_default();
    let limits = resources.limits.get_or_insert_default();
    for share in shares {
        let template_limit = limits.get(share.name).and_then(quantity::value_of);
        // Kubernetes takes a limit without a request for both.
        let template_request = requests.get(share.name).and_then(quantity::value_of).or(template_limit);
        let (request, limit) = share.choose(template_request, template_limit);
        let is_in_template = template_request.is_some() && !share.is_chosen;
        let (request, limit) = share.fit(request, limit, is_in_template, fit);
        // What stays as the template has it keeps its spelling.
        if template_request != Some(request)
            || (limit != template_limit && !requests.contains_key(share.name))
        {
            requests.insert(share.name.to_owned(), share.format(request));
        }
        if let Some(limit) = limit.filter(|&limit| template_limit != Some(limit)) {
            limits.insert(share.name.to_owned(), share.format(limit));
        }
    }
    resources
}

impl Share {
    /// Returns the request and the limit, given those of the template.
    fn choose(&self, request: Option<f64>, limit: Option<f64>) -> (f64, Option<f64>) {
        let (request, factor) = match request {
            Some(request) if !self.is_chosen => (request, self.limit_factor),
            _ => (self.request, self.limit_factor.or(self.default_limit_factor)),
        };
        // The API server refuses a limit below the request.
        (request, factor.map(|factor| request * factor).or(limit.map(|limit| limit.max(request))))
    }

    /// Only a default is ever lowered. Less than the user asked for could fail the job, so that is left to be refused.
    fn fit(
        &self,
        mut request: f64,
        mut limit: Option<f64>,
        is_in_template: bool,
        fit: &Fit,
    ) -> (f64, Option<f64>) {
        let Bounds { min, max, ratio } = fit.bounds(self.name);
        let max = self.round_down(max);
        if !self.is_chosen && !is_in_template {
            request = request.min(max);
            limit = limit.map(|limit| limit.min(max));
        }
        request = request.max(min);
        let limit = match (limit, fit.limits) {
            (Some(limit), _) => Some(limit.max(request)),
            (None, Limits::None) => None,
            (None, Limits::Roomy) => {
                Some(self.round_down(self.roomy_limit.min(max).min(request * ratio)).max(request))
            }
            (None, Limits::Tight) => Some(request),
        };
        if self.is_free && !is_in_template {
            request = min;
        }
        (request.max(limit.unwrap_or_default() / ratio), limit)
    }

    fn round_down(&self, amount: f64) -> f64 {
        (amount / self.unit + ROUNDING_ERROR).floor() * self.unit
    }

    fn format(&self, amount: f64) -> Quantity {
        let units = (amount / self.unit - ROUNDING_ERROR).ceil() as u64;
        Quantity(format!("{units}{}", self.suffix))
    }
}

/// A thousandth is no exact binary fraction, so this much of a unit does not count.
const ROUNDING_ERROR: f64 = 1e-6;
