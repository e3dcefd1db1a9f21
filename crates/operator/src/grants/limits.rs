//! The caps on what authors ask for.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use launcher_config::yaml::Node;
use launcher_model::{Problem, text};
use launcher_target_kubernetes::quantity;

use super::entries;
use crate::refusal::Faults;

const KEYS: [&str; 3] = ["runningJobs", "taskManagers", "pod"];

#[derive(Clone, Default)]
pub struct Limits {
    pub running_jobs: Option<u32>,
    pub task_managers: Option<u32>,
    /// The most of each resource that one pod may ask for, by Kubernetes' names.
    pub pod: BTreeMap<String, f64>,
}

impl Limits {
    pub fn parse(node: &Node<'_>) -> Result<Self, Problem> {
        let mut limits = Self::default();
        for (key, node) in entries(node)? {
            match key {
                "runningJobs" => limits.running_jobs = Some(count(&node)?),
                "taskManagers" => limits.task_managers = Some(count(&node)?),
                "pod" => {
                    for (resource, node) in entries(&node)? {
                        let amount =
                            node.as_text().and_then(|text| quantity::value_of(&Quantity(text.to_owned())));
                        let amount = amount
                            .ok_or_else(|| node.expected("a quantity").hint("write it as in `16Gi`"))?;
                        limits.pod.insert(resource.to_owned(), amount);
                    }
                }
                _ => return Err(node.problem(format!("unknown limit `{key}`")).suggest(key, KEYS)),
            }
        }
        Ok(limits)
    }

    /// Each limit that `own` sets replaces this one's.
    pub fn overridden_by(mut self, own: &Self) -> Self {
        self.running_jobs = own.running_jobs.or(self.running_jobs);
        self.task_managers = own.task_managers.or(self.task_managers);
        self.pod.extend(own.pod.clone());
        self
    }

    pub fn check_pod(&self, largest: &BTreeMap<String, f64>, faults: &mut Faults) {
        for (resource, &most) in &self.pod {
            let Some(&asked) = largest.get(resource).filter(|&&asked| asked > most) else { continue };
            let is_size = matches!(resource.as_str(), "memory" | "ephemeral-storage");
            let [asked, most] = [asked, most]
                .map(|amount| if is_size { text::size(amount as u64) } else { amount.to_string() });
            let message = format!("a pod asks for {asked} of `{resource}`, and the operator allows {most}");
            faults.add(
                Problem::new(message)
                    .hint("ask for less, or ask the operator's installer to raise `limits.pod`"),
            );
        }
    }
}

fn count(node: &Node<'_>) -> Result<u32, Problem> {
    let count = node.as_text().and_then(|text| text.parse().ok()).filter(|&count| count > 0);
    count.ok_or_else(|| node.expected("a number from 1").hint("leave it out to set no limit"))
}
