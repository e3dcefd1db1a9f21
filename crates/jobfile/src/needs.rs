//! A stage's `image` and `resources`.

use launcher_config::value::{Cores, Image, Memory};
use launcher_model::{Needs, Problem};

use crate::fields::Fields;
use crate::params::Params;

pub const KEYS: [&str; 4] = ["cpu", "memory", "max-memory", "gpu"];

/// Returns the needs of a task's first attempt, and its `max-memory`.
pub fn read(stage: &Fields<'_>, params: &Params) -> Result<(Needs, Option<u64>), Problem> {
    let image = params.parse::<Image>(stage, "image")?.map(|image| image.0);
    let Some(node) = stage.get("resources") else { return Ok((Needs { image, ..Needs::default() }, None)) };
    let resources = Fields::of(node, &KEYS)?;
    let needs = Needs {
        image,
        cpu: params.parse::<Cores>(&resources, "cpu")?.map(|cores| cores.0),
        memory: params.parse::<Memory>(&resources, "memory")?.map(|memory| memory.0),
        gpu: params.parse(&resources, "gpu")?,
    };
    let max_memory = params.parse::<Memory>(&resources, "max-memory")?.map(|memory| memory.0);
    if max_memory.is_some_and(|max| needs.memory.is_none_or(|first| first > max)) {
        return Err(node
            .problem("`max-memory` needs a `memory` to start from, which is not above it")
            .hint("write `resources: {memory: 1Gi, max-memory: 8Gi}`"));
    }
    Ok((needs, max_memory))
}
