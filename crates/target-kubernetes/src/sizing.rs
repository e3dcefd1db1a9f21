//! A container's requests and limits: a stage's `resources`, else options, else the template, else defaults.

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
    /// Otherwise `request` is only a default.
    is_chosen: bool,
    limit_factor: Option<f64>,
    spell: fn(f64) -> String,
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
                config.is_set(&options::JOB_MANAGER_CPU.0),
                cpu_factor,
            ),
            memory(
                config.get(&options::JOB_MANAGER_MEMORY).0,
                config.is_set(&options::JOB_MANAGER_MEMORY.0),
                memory_factor,
            ),
        ],
    };
    apply(template, shares)
}

pub fn task_manager(config: &Config, template: &Pod, pool: &Pool) -> ResourceRequirements {
    let cores = pool.needs.cpu.or(config.find(&options::TASK_MANAGER_CPU).map(|cores| cores.0));
    let is_memory_chosen = pool.needs.memory.is_some() || config.is_set(&options::TASK_MANAGER_MEMORY.0);
    let mut resources = apply(
        template,
        [
            cpu(
                cores.unwrap_or(0.5 * f64::from(pool.slots)),
                cores.is_some(),
                config.find(&options::TASK_MANAGER_CPU_FACTOR),
            ),
            memory(pool.memory, is_memory_chosen, config.find(&options::TASK_MANAGER_MEMORY_FACTOR)),
        ],
    );
    let disk = config.find(&options::TASK_MANAGER_DISK).map(|disk| mebibytes(disk.0 as f64));
    let gpus = pool.needs.gpu.or(config.find(&options::GPUS)).map(|gpus| gpus.to_string());
    for (name, amount) in [("ephemeral-storage".to_owned(), disk), (config.get(&options::GPU_RESOURCE), gpus)]
    {
        let Some(amount) = amount else { continue };
        for sizes in [&mut resources.requests, &mut resources.limits] {
            sizes.get_or_insert_default().insert(name.clone(), Quantity(amount.clone()));
        }
    }
    resources
}

/// For an init container. A quota may insist on these, and they add nothing to the pod's size.
pub fn without_devices(resources: &ResourceRequirements) -> ResourceRequirements {
    let mut kept = ResourceRequirements { claims: None, ..resources.clone() };
    for sizes in kept.requests.iter_mut().chain(&mut kept.limits) {
        sizes.retain(|name, _| !name.contains('/'));
    }
    kept
}

fn cpu(request: f64, is_chosen: bool, limit_factor: Option<f64>) -> Share {
    Share {
        name: "cpu",
        request,
        is_chosen,
        limit_factor,
        spell: |cores| format!("{}m", (cores * 1000.0).round().max(1.0)),
    }
}

fn memory(bytes: u64, is_chosen: bool, limit_factor: Option<f64>) -> Share {
    Share {
        name: "memory",
        request: bytes as f64,
        is_chosen,
        limit_factor: limit_factor.or(Some(1.0)),
        spell: mebibytes,
    }
}

fn mebibytes(bytes: f64) -> String {
    format!("{}Mi", (bytes / f64::from(1 << 20)).ceil())
}

fn apply(template: &Pod, shares: [Share; 2]) -> ResourceRequirements {
    let mut resources =
        our_container(template).and_then(|container| container.resources.clone()).unwrap_or_default();
    let (requests, limits) =
        (resources.requests.get_or_insert_default(), resources.limits.get_or_insert_default());
    for Share { name, request, is_chosen, limit_factor, spell } in shares {
        if is_chosen || !(requests.contains_key(name) || limits.contains_key(name)) {
            requests.insert(name.to_owned(), Quantity(spell(request)));
            // The API server refuses a limit below the request.
            let is_exceeded =
                limits.get(name).and_then(quantity::value_of).is_some_and(|limit| limit < request);
            let limit_factor = limit_factor.or(is_exceeded.then_some(1.0));
            limits.extend(limit_factor.map(|factor| (name.to_owned(), Quantity(spell(request * factor)))));
        }
    }
    resources
}
