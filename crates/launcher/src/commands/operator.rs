use launcher_deployer::Error;
use launcher_model::Problem;
use launcher_operator::Settings;
use launcher_runtime::process::termination;

use crate::arguments::Operator;
use crate::output::{print, yaml_document};
use crate::registry::ENGINES;
use crate::{Exit, configuration};

pub async fn operator(arguments: Operator) -> Result<Exit, Error> {
    if arguments.print_crds {
        return print(launcher_operator::definitions().map(yaml_document).concat()).map(|()| Exit::Success);
    }
    let stop = termination().map_err(|error| Error::Usage(Problem::new(error.to_string())))?;
    let mut config = configuration::load().map_err(Error::Usage)?;
    arguments.defines.iter().try_for_each(|assignment| config.define(assignment)).map_err(Error::Usage)?;
    configuration::warn_of_unknown_keys(&config);
    let mut namespaces = arguments.namespaces;
    namespaces.sort();
    namespaces.dedup();
    let settings = Settings {
        config,
        engines: ENGINES,
        namespaces: (!arguments.all_namespaces).then_some(namespaces),
        grants: arguments.grants,
        lease: arguments.lease,
        addresses: arguments.listen,
    };
    launcher_operator::run(settings, stop).await.map(|()| Exit::Success)
}
