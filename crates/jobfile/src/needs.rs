//! A stage's `image` and `resources`.

use launcher_config::value::{Cores, Image, Memory};
use launcher_model::{Needs, Problem};

use crate::fields::Fields;

pub fn read(stage: &Fields<'_>) -> Result<Needs, Problem> {
    let image = stage.parse::<Image>("image")?.map(|image| image.0);
    let Some(resources) = stage.get("resources") else { return Ok(Needs { image, ..Needs::default() }) };
    let resources = Fields::of(resources, &["cpu", "memory", "gpu"])?;
    Ok(Needs {
        image,
        cpu: resources.parse::<Cores>("cpu")?.map(|cores| cores.0),
        memory: resources.parse::<Memory>("memory")?.map(|memory| memory.0),
        gpu: resources.parse("gpu")?,
    })
}
