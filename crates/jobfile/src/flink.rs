//! A job that is a Flink jar, named on the command line or under a job file's `flink`.

use std::path::Path;

use launcher_config::yaml::Node;
use launcher_model::{Command, FlinkJob, FlinkRole, Problem, Stage, limits, text};

use crate::fields::{self, Fields};
use crate::params::Params;
use crate::{Job, JobPath};

impl Job {
    pub fn of_jar(jar: JobPath, class: Option<String>, arguments: Vec<String>) -> Result<Self, Problem> {
        let stem = Path::new(&jar.text).file_stem().unwrap_or_default().to_string_lossy();
        let mut job = Self::default();
        job.plan.name = text::head(&stem, limits::NAME_CHARS);
        job.set_jar(jar, class, arguments).map(|()| job)
    }

    pub(crate) fn read_flink(&mut self, node: &Node<'_>, params: &Params) -> Result<(), Problem> {
        let fields = Fields::of(node, &["jar", "class", "args"])?;
        let jar =
            fields.get("jar").ok_or_else(|| node.problem("`jar` is missing").hint("add `jar: PATH`"))?;
        let class = fields.get("class").map(fields::argument).transpose()?.map(str::to_owned);
        let words = fields.get("args").map(fields::one_or_many).unwrap_or_default();
        let arguments = words.iter().map(|word| params.expand(word)).collect::<Result<_, _>>()?;
        self.set_jar(params.path(jar)?, class, arguments)
    }

    fn set_jar(
        &mut self,
        mut jar: JobPath,
        class: Option<String>,
        arguments: Vec<String>,
    ) -> Result<(), Problem> {
        let stage = |role: FlinkRole| Stage {
            name: role.name().to_owned(),
            command: Some(Command::Flink(role)),
            ..Stage::default()
        };
        self.plan.stages = FlinkRole::ALL.map(stage).into();
        self.spots = vec![jar.spot.clone(); FlinkRole::ALL.len()];
        let name = match jar.text.split_once("://") {
            Some(("local", in_image)) if in_image.starts_with('/') => in_image.to_owned(),
            None | Some(("file", _)) => {
                jar.text = jar.text.trim_start_matches("file://").to_owned();
                let name =
                    Path::new(&jar.text).file_name().unwrap_or_default().to_string_lossy().into_owned();
                self.jar = Some(jar);
                name
            }
            Some((scheme, _)) => {
                return Err(Problem::new(format!("a jar cannot be taken from a `{scheme}://` URL"))
                    .at(jar.spot.place())
                    .hint("give a path on this machine, or `local:///PATH` for a jar in the image"));
            }
        };
        self.plan.flink = Some(FlinkJob { jar: name, class, arguments, ..FlinkJob::default() });
        Ok(())
    }
}
