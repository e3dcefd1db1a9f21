//! A container's requests and limits.
//!
//! A stage's `resources` win over an option, an option wins over the pod template, and that wins over the default.

#[cfg(test)]
mod tests;

use k8s_openapi::api::core::v1::{Pod, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use launcher_config::{Config, options};
use launcher_model::Pool;
use launcher_planner::Submission;

use crate::custom::our_container;
use crate::quantity;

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
    format: fn(f64) -> String,
}

pub fn job_manager(submission: &Submission, template: &Pod) -> ResourceRequirements {
    let config = &submission.config;
    let cpu_factor = config.find(&options::JOB_MANAGER_CPU_FACTOR);
    let memory_factor = config.find(&options::JOB_MANAGER_MEMORY_FACTOR);
    let shares = match submission.job_manager_size {
        Some(size) => [cpu(size.cores, true, cpu_factor), memory(size.memory, true, memory_factor)],
        None => [
            cpu(
                config.get(&options::JOB_MANAGER_CPU).0,
                config.is_set(&options::JOB_MANAGER_CPU),
                cpu_factor,
            ),
            memory(
                config.get(&options::JOB_MANAGER_MEMORY).0,
                config.is_set(&options::JOB_MANAGER_MEMORY),
                memory_factor,
            ),
        ],
    };
    apply(template, shares)
}

pub fn task_manager(config: &Config, template: &Pod, pool: &Pool) -> ResourceRequirements {
    let cores = pool.needs.cpu.or(config.find(&options::TASK_MANAGER_CPU).map(|cores| cores.0));
    let is_memory_chosen = pool.needs.memory.is_some() || config.is_set(&options::TASK_MANAGER_MEMORY);
    let default_cores = 0.5 * f64::from(pool.slots);
    let cpu_factor = config.find(&options::TASK_MANAGER_CPU_FACTOR);
    let memory_factor = config.find(&options::TASK_MANAGER_MEMORY_FACTOR);
    let shares = [
        cpu(cores.unwrap_or(default_cores), cores.is_some(), cpu_factor),
        memory(pool.memory, is_memory_chosen, memory_factor),
    ];
    let mut resources = apply(template, shares);
    if let Some(disk) = config.find(&options::TASK_MANAGER_DISK) {
        set_request_and_limit(&mut resources, "ephemeral-storage", mebibytes(disk.0 as f64));
    }
    if let Some(gpus) = pool.needs.gpu.or(config.find(&options::GPUS)) {
        set_request_and_limit(&mut resources, &config.get(&options::GPU_RESOURCE), gpus.to_string());
    }
    resources
}

fn set_request_and_limit(resources: &mut ResourceRequirements, name: &str, amount: String) {
    resources.requests.get_or_insert_default().insert(name.to_owned(), Quantity(amount.clone()));
    resources.limits.get_or_insert_default().insert(name.to_owned(), Quantity(amount));
}

/// Sizes an init container like the main one. A quota may insist on sizes, and equal ones do not enlarge the pod.
pub fn without_devices(resources: &ResourceRequirements) -> ResourceRequirements {
    let mut kept = ResourceRequirements { claims: None, ..resources.clone() };
    for sizes in kept.requests.iter_mut().chain(&mut kept.limits) {
        sizes.retain(|name, _| !name.contains('/'));
    }
    kept
}

fn cpu(request: f64, is_chosen: bool, limit_factor: Option<f64>) -> Share {
    Share { name: "cpu", request, is_chosen, limit_factor, default_limit_factor: None, format: millicores }
}

fn memory(bytes: u64, is_chosen: bool, limit_factor: Option<f64>) -> Share {
    Share {
        name: "memory",
        request: bytes as f64,
        is_chosen,
        limit_factor,
        default_limit_factor: Some(1.0),
        format: mebibytes,
    }
}

fn millicores(cores: f64) -> String {
    format!("{}m", (cores * 1000.0).round().max(1.0))
}

fn mebibytes(bytes: f64) -> String {
    format!("{}Mi", (bytes / f64::from(1 << 20)).ceil())
}

fn apply(template: &Pod, shares: [Share; 2]) -> ResourceRequirements {
    let mut resources =
        our_container(template).and_then(|container| container.resources.clone()).unwrap_or_default();
    let requests = resources.requests.get_or_insert_default();
    let limits = resources.limits.get_or_insert_default();
    for Share { name, request, is_chosen, limit_factor, default_limit_factor, format } in shares {
        // Kubernetes takes a limit without a request for both.
        if let Some(in_template) = requests.get(name).or(limits.get(name)).cloned()
            && !is_chosen
        {
            if let (Some(request), Some(factor)) = (quantity::value_of(&in_template), limit_factor) {
                requests.insert(name.to_owned(), in_template);
                limits.insert(name.to_owned(), Quantity(format(request * factor)));
            }
            continue;
        }
        requests.insert(name.to_owned(), Quantity(format(request)));
        if let Some(factor) = limit_factor.or(default_limit_factor) {
            limits.insert(name.to_owned(), Quantity(format(request * factor)));
        } else if limits.get(name).and_then(quantity::value_of).is_some_and(|limit| limit < request) {
            // The API server refuses a limit below the request.
            limits.insert(name.to_owned(), Quantity(format(request)));
        }
    }
    resources
}
