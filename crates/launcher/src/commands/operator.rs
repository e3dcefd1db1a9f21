//! `launcher operator` runs the Kubernetes operator, or prints its resource definitions.

use launcher_deployer::Error;
use launcher_operator::Settings;

use crate::arguments::Operator;
use crate::configuration;
use crate::exit::Exit;
use crate::interrupt::interrupt;
use crate::output::{print, yaml_document};
use crate::registry::ENGINES;

pub async fn operator(arguments: Operator) -> Result<Exit, Error> {
    if arguments.print_crds {
        return print(launcher_operator::definitions().map(yaml_document).concat()).map(|()| Exit::Success);
    }
    let stop = interrupt()?;
    let mut config = configuration::load().map_err(Error::Usage)?;
    for assignment in &arguments.defines {
        config.define(assignment).map_err(Error::Usage)?;
    }
    configuration::warn_of_unknown_keys(&config);
    let mut namespaces = arguments.namespaces;
    namespaces.sort();
    namespaces.dedup();
    let settings = Settings {
        config,
        engines: ENGINES,
        namespaces: if arguments.all_namespaces { None } else { Some(namespaces) },
        grants: arguments.grants,
        lease: arguments.lease,
        addresses: arguments.listen,
    };
    launcher_operator::run(settings, stop).await.map(|()| Exit::Success)
}
