//! The configuration that a job's record keeps, for its page.

use launcher_config::{Config, MASK, Origin, Shown, options};
use launcher_model::{ShownOption, limits, text};

use crate::TargetProfile;

/// What a layer has set comes first, and then the defaults that apply on the target.
pub fn for_record(config: &Config, target: &TargetProfile) -> Vec<ShownOption> {
    let applies =
        |key: &str| match options::TARGET_PREFIXES.into_iter().find(|prefix| key.starts_with(prefix)) {
            Some(prefix) => target.option_prefix == Some(prefix),
            None => !key.starts_with("external-resource."),
        };
    let mut shown: Vec<_> = config.shown().into_iter().filter_map(option).collect();
    shown.retain(|option| option.origin.is_some() || applies(&option.key));
    shown.sort_by_key(|option| option.origin.is_none());
    let mut room = limits::KEPT_CONFIG_BYTES;
    let fits = |option: &ShownOption| {
        room = room.saturating_sub(serde_json::json!(option).to_string().len() + 1);
        room > 0
    };
    shown.into_iter().take_while(fits).collect()
}

/// More people see a record or a page than `launcher config`, so what only might be a secret is masked too.
fn option(Shown { key, value, origin }: Shown) -> Option<ShownOption> {
    let value = value.filter(|value| !value.is_empty())?;
    let is_variable =
        [&options::TASK_MANAGER_ENV, &options::JOB_MANAGER_ENV].iter().any(|it| key.starts_with(it.0.key));
    // As in a URL, a connection string or a JVM's flags.
    let may_sign_in =
        value.contains('=') || value.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    let value = if is_variable || may_sign_in {
        MASK.to_owned()
    } else {
        text::head(&value, limits::EVENT_TEXT_BYTES)
    };
    let origin = (!matches!(origin, Origin::Default)).then(|| origin.to_string());
    Some(ShownOption { key, value, origin })
}
