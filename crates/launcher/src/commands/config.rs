use launcher_config::{Config, Shown};
use launcher_deployer::Error;

use crate::arguments::Options;
use crate::output::{print, table};
use crate::{Exit, configuration};

pub fn config(options: &Options) -> Result<Exit, Error> {
    let command_line = configuration::from_command_line(options).map_err(Error::Usage)?;
    let config =
        configuration::merge(configuration::load().map_err(Error::Usage)?, &Config::default(), &command_line);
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
