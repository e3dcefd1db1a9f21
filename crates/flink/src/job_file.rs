//! Reads a job that is a Flink jar, named on the command line or under a job file's `flink`.

use std::path::{Path, PathBuf};

use launcher_config::yaml::{Node, Spot};
use launcher_jobfile::fields::{self, Fields};
use launcher_jobfile::{JobDefinition, JobPath, Params};
use launcher_model::{DraftStage, EngineData, Location, Problem, limits, text};

use crate::NAME;
use crate::job::{FlinkJob, FlinkRole};

pub fn of_jar(file: &Path, class: Option<&str>, arguments: &[String]) -> Result<JobDefinition, Problem> {
    let mut job = JobDefinition::default();
    job.plan.name = text::head(&file.file_stem().unwrap_or_default().to_string_lossy(), limits::NAME_CHARS);
    let text = file.to_string_lossy().into_owned();
    let jar = JobPath { spot: Spot::named(&text), text, base: PathBuf::new() };
    set_jar(&mut job, jar, class, arguments.to_vec())?;
    Ok(job)
}

pub fn read_section(job: &mut JobDefinition, node: &Node<'_>, params: &Params) -> Result<(), Problem> {
    let fields = Fields::of(node, &["jar", "class", "args"])?;
    let jar = fields.get("jar").ok_or_else(|| node.problem("`jar` is missing").hint("add `jar: PATH`"))?;
    let class = fields.get("class").map(fields::argument).transpose()?;
    let words = fields.get("args").map(fields::one_or_many).unwrap_or_default();
    let arguments = words.iter().map(|word| params.expand(word)).collect::<Result<_, _>>()?;
    set_jar(job, params.path(jar)?, class, arguments)
}

fn set_jar(
    job: &mut JobDefinition,
    mut jar: JobPath,
    class: Option<&str>,
    arguments: Vec<String>,
) -> Result<(), Problem> {
    for role in FlinkRole::ALL {
        job.plan.stages.push(DraftStage {
            name: role.name().to_owned(),
            command: Some(role.command()),
            ..DraftStage::default()
        });
        job.spots.push(jar.spot.clone());
    }
    let name = match jar.text.split_once("://") {
        Some(("local", in_image)) if in_image.starts_with('/') => in_image.to_owned(),
        None | Some(("file", _)) => {
            jar.text = jar.text.trim_start_matches("file://").to_owned();
            let name = Path::new(&jar.text).file_name().unwrap_or_default().to_string_lossy().into_owned();
            job.engine_files.push(jar);
            name
        }
        Some(_) if Location::parse(&jar.text).is_url() => {
            job.engine_urls.push(Location::parse(&jar.text));
            jar.text
        }
        Some((scheme, _)) => {
            return Err(Problem::new(format!("a jar cannot be taken from a `{scheme}://` URL"))
                .at(jar.spot.place())
                .hint("give a path on this machine, a URL on HDFS or in a bucket, or `local:///PATH` for a jar in the image"));
        }
    };
    let flink = FlinkJob { jar: name, class: class.map(str::to_owned), arguments, ..FlinkJob::default() };
    job.plan.engine = EngineData::new(NAME, &flink);
    Ok(())
}
