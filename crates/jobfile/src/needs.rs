//! A stage's `image` and `resources`.

use launcher_config::value::{Cores, Image, Memory};
use launcher_model::{Needs, Problem};

use crate::fields::Fields;
use crate::params::Params;

pub fn read(stage: &Fields<'_>, params: &Params) -> Result<Needs, Problem> {
    let image = params.parse::<Image>(stage, "image")?.map(|image| image.0);
    let Some(resources) = stage.get("resources") else { return Ok(Needs { image, ..Needs::default() }) };
    let resources = Fields::of(resources, &["cpu", "memory", "gpu"])?;
    Ok(Needs {
        image,
        cpu: params.parse::<Cores>(&resources, "cpu")?.map(|cores| cores.0),
        memory: params.parse::<Memory>(&resources, "memory")?.map(|memory| memory.0),
        gpu: params.parse(&resources, "gpu")?,
    })
}
