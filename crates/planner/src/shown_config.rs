//! The configuration, the parameters and the outputs that a job's record keeps, for its page and its status.

use indexmap::IndexMap;
use launcher_config::{Config, MASK, Origin, Shown, may_be_secret, options};
use launcher_model::{DraftPlan, ShownOption, Sink, limits, text};

use crate::TargetProfile;

/// Returns the options that are set and then the defaults that apply on the target, as far as the
/// record has room.
pub fn for_record(config: &Config, target: &TargetProfile) -> Vec<ShownOption> {
    let mut shown: Vec<_> = config.shown().into_iter().filter_map(masked).collect();
    shown.retain(|option| option.origin.is_some() || applies_on(target, &option.key));
    shown.sort_by_key(|option| option.origin.is_none());
    let mut room = limits::KEPT_CONFIG_BYTES;
    let mut kept = Vec::new();
    for option in shown {
        let bytes = serde_json::json!(option).to_string().len() + 1;
        if bytes >= room {
            break;
        }
        room -= bytes;
        kept.push(option);
    }
    kept
}

pub fn params(plan: &DraftPlan) -> IndexMap<String, String> {
    as_many_as_fit(plan.params.iter().map(|(name, value)| {
        let shown = if may_be_secret(name, value) { MASK } else { value };
        (name.clone(), text::head(&text::without_credentials(shown), limits::KEPT_LIST_BYTES / 4))
    }))
}

pub fn outputs(plan: &DraftPlan) -> IndexMap<String, String> {
    as_many_as_fit(plan.stages.iter().filter_map(|stage| match &stage.sink {
        Sink::Folder { path, .. } => Some((stage.name.clone(), text::without_credentials(&path.to_string()))),
        Sink::None | Sink::Print => None,
    }))
}

fn as_many_as_fit(pairs: impl Iterator<Item = (String, String)>) -> IndexMap<String, String> {
    let mut bytes = 0;
    let fits = |pair: &(String, String)| {
        bytes += serde_json::json!(pair).to_string().len();
        bytes <= limits::KEPT_LIST_BYTES
    };
    pairs.take_while(fits).collect()
}

fn applies_on(target: &TargetProfile, key: &str) -> bool {
    match options::TARGET_PREFIXES.into_iter().find(|prefix| key.starts_with(prefix)) {
        Some(prefix) => target.option_prefix == Some(prefix),
        None => !key.starts_with("external-resource."),
    }
}

/// More people see a record or a page than `launcher config`, so what only might be a secret is masked too.
fn masked(Shown { key, value, origin }: Shown) -> Option<ShownOption> {
    let value = value.filter(|value| !value.is_empty())?;
    let is_variable = [&options::TASK_MANAGER_ENV, &options::JOB_MANAGER_ENV]
        .iter()
        .any(|option| key.starts_with(option.key));
    // A password may be part of a URL, a connection string or a JVM's flags.
    let may_hold_password =
        value.contains('=') || value.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    let value = if is_variable || may_hold_password {
        MASK.to_owned()
    } else {
        text::head(&value, limits::EVENT_TEXT_BYTES)
    };
    let origin = match origin {
        Origin::Default => None,
        origin => Some(origin.to_string()),
    };
    Some(ShownOption { key, value, origin })
}
