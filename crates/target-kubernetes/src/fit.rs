//! How a job's pods are adapted to the rules of their namespace. `client::admission` finds those out.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::quantity;

/// The default is for a namespace with no rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    pub user: User,
    pub limits: Limits,
    pub ranges: Vec<LimitRange>,
    /// Whether a queue holds each new Job back until it admits it.
    pub is_queued: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum User {
    #[default]
    Own,
    /// The first of the ids that the namespace allows.
    InRange(i64),
    /// The cluster gives an id to each pod that names none.
    Assigned,
}

/// What a container gets whose user has set no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Limits {
    #[default]
    None,
    /// A limit that leaves it room to work at full speed.
    Roomy,
    /// Its request.
    Tight,
}

/// What the namespace's LimitRanges together allow of one resource.
pub struct Bounds {
    pub min: f64,
    pub max: f64,
    /// The largest ratio of the limit to the request.
    pub ratio: f64,
}

impl Fit {
    pub fn bounds(&self, resource: &str) -> Bounds {
        let amount = |amounts: &Option<BTreeMap<String, Quantity>>| {
            quantity::value_of(amounts.as_ref()?.get(resource)?)
        };
        let mut bounds = Bounds { min: 0.0, max: f64::INFINITY, ratio: f64::INFINITY };
        let items = self.ranges.iter().flat_map(|range| &range.spec).flat_map(|spec| &spec.limits);
        for item in items.filter(|item| matches!(item.type_.as_str(), "Container" | "Pod")) {
            bounds.min = bounds.min.max(amount(&item.min).unwrap_or(0.0));
            bounds.max = bounds.max.min(amount(&item.max).unwrap_or(f64::INFINITY));
            bounds.ratio = bounds.ratio.min(amount(&item.max_limit_request_ratio).unwrap_or(f64::INFINITY));
        }
        bounds
    }
}
