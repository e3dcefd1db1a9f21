//! `launcher image push` makes the launcher's image.

use launcher_config::options;
use launcher_deployer::Error;
use launcher_image::Push;
use launcher_runtime::binary::read_static_binary;

use crate::arguments::ImagePush;
use crate::configuration;
use crate::exit::Exit;
use crate::output::{note, print};

pub async fn push_image(arguments: &ImagePush) -> Result<Exit, Error> {
    let base = match &arguments.base {
        Some(base) => base.clone(),
        None => configuration::load().map_err(Error::Usage)?.get(&options::BASE_IMAGE).0,
    };
    let push = Push::new(&arguments.reference, &base, arguments.plain_http).map_err(Error::Usage)?;
    let binary = read_static_binary().map_err(Error::Usage)?;
    let digest = push.run(&binary, &|step| note(step)).await.map_err(Error::Cluster)?;
    let pinned = format!("{}@{digest}", arguments.reference);
    note(format!("Jobs run in it if `{}` is:", options::LAUNCHER_IMAGE.key));
    print(format!("{pinned}\n"))?;
    Ok(Exit::Success)
}
