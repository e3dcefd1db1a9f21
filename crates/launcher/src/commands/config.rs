//! `launcher config` shows each option with its value, and where that was set.

use launcher_config::Shown;
use launcher_deployer::Error;

use crate::arguments::Options;
use crate::configuration;
use crate::exit::Exit;
use crate::output::{print, table};

pub fn config(options: &Options) -> Result<Exit, Error> {
    let config = configuration::without_job(options).map_err(Error::Usage)?;
    configuration::warn_of_unknown_keys(&config);
    let row = |shown: Shown| {
        [
            shown.key,
            shown.value.filter(|value| !value.is_empty()).unwrap_or("-".into()),
            shown.origin.to_string(),
        ]
    };
    print(table(["KEY", "VALUE", "FROM"], config.shown().into_iter().map(row)))?;
    Ok(Exit::Success)
}
