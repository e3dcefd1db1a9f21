//! Reads one stage of a job file, or of the job that a program asks for.

use std::time::Duration;

use indexmap::IndexMap;
use launcher_config::value::Count;
use launcher_config::yaml::Node;
use launcher_model::{Combine, Command, DraftStage, EnvValue, Exchange, Input, Problem, Source, StageId};

use crate::fields::{self, Fields};
use crate::params::Params;
use crate::{JobPath, OutputPath, data, env, needs};

pub const KEYS: [&str; 14] = [
    "run",
    "read",
    "each",
    "from",
    "after",
    "sorted",
    "combine",
    "parallelism",
    "write",
    "retries",
    "timeout",
    "env",
    "image",
    "resources",
];
const DEFAULT_RETRIES: u32 = 3;

pub struct StageReader<'a> {
    pub stages: &'a IndexMap<&'a str, Node<'a>>,
    pub params: &'a Params,
    /// The job's own `env`, over which each stage's goes.
    pub shared_env: &'a IndexMap<String, EnvValue>,
    /// The keys that a stage may have. They differ between job files and programs.
    pub keys: &'a [&'a str],
}

pub struct ParsedStage {
    pub stage: DraftStage,
    pub reads: Vec<JobPath>,
    pub write: Option<OutputPath>,
}

impl StageReader<'_> {
    pub fn read(&self, name: &str, node: &Node<'_>) -> Result<ParsedStage, Problem> {
        fields::check_name("a stage", name, node)?;
        let fields = Fields::of(node, self.keys)?;
        let parallelism = self.params.parse::<Count>(&fields, "parallelism")?.map(|count| count.0);
        let (source, reads) = self.source(&fields, parallelism)?;
        let write = match fields.get_even_if_empty("write") {
            Some(write) => Some(data::write(write, &fields, self.params)?),
            None => None,
        };
        let command = match fields.get_even_if_empty("run") {
            Some(run) => Some(command(run)?),
            None => fields.get("steps").map(steps).transpose()?,
        };
        let inputs = match fields.get_even_if_empty("from") {
            Some(from) => self.inputs(from)?,
            None => Vec::new(),
        };
        let mut after = Vec::new();
        for item in fields.get("after").map(fields::one_or_many).unwrap_or_default() {
            after.push(self.id(fields::argument(&item)?, &item)?);
        }
        let mut env = if command.is_some() { self.shared_env.clone() } else { IndexMap::new() };
        env.extend(env::read(&fields, self.params)?);
        let stage = DraftStage {
            name: name.to_owned(),
            command,
            source,
            inputs,
            after,
            sorted: fields.parse("sorted")?.unwrap_or(false),
            combine: fields.choose("combine", &Combine::ALL.map(|choice| (choice.name(), choice)))?,
            parallelism,
            retries: self.params.parse(&fields, "retries")?.unwrap_or(DEFAULT_RETRIES),
            timeout: timeout(&fields, self.params)?,
            env,
            needs: needs::read(&fields, self.params)?,
            ..DraftStage::default()
        };
        if stage.command.is_none() && stage.source == Source::None && stage.inputs.is_empty() {
            let problem = node.problem(format!("the stage `{name}` does nothing"));
            return Err(problem.hint("give it `run`, `read`, `each` or `from`"));
        }
        Ok(ParsedStage { stage, reads, write })
    }

    /// Returns the stage's own input, with the paths that the planner has to list for it.
    fn source(
        &self,
        fields: &Fields<'_>,
        parallelism: Option<u32>,
    ) -> Result<(Source, Vec<JobPath>), Problem> {
        match (fields.get_even_if_empty("each"), fields.get_even_if_empty("read")) {
            (Some(each), Some(_)) => {
                Err(each.problem("a stage cannot have both `each` and `read`").hint("keep one of them"))
            }
            (Some(each), None) if each.as_map().is_some() => data::batches(each, fields, self.params),
            (Some(each), None) => Ok((Source::Items(self.items(each, parallelism)?), Vec::new())),
            (None, Some(read)) => data::read(read, self.params, self.keys.contains(&"steps")),
            (None, None) if fields.get("records").is_some() => {
                Ok((Source::Files(Default::default()), Vec::new()))
            }
            (None, None) => Ok((Source::None, Vec::new())),
        }
    }

    fn id(&self, name: &str, node: &Node<'_>) -> Result<StageId, Problem> {
        self.stages.get_index_of(name).ok_or_else(|| {
            node.problem(format!("unknown stage `{name}`")).suggest(name, self.stages.keys().copied())
        })
    }

    fn items(&self, node: &Node<'_>, parallelism: Option<u32>) -> Result<Vec<String>, Problem> {
        let items = node.as_list().filter(|items| !items.is_empty());
        let items = items.ok_or_else(|| {
            node.expected("a list of items")
                .hint("write `each: [a, b, c]`, or `each: {glob: PATTERN}` for files")
        })?;
        if let Some(tasks) = parallelism
            && tasks as usize != items.len()
        {
            let message =
                format!("`each` makes a task per item, {} in all, but `parallelism` is {tasks}", items.len());
            return Err(node
                .problem(message)
                .hint("remove `parallelism`; `taskmanager.count` limits how many run at once"));
        }
        items.iter().map(|item| self.params.expand(item)).collect()
    }

    fn inputs(&self, node: &Node<'_>) -> Result<Vec<Input>, Problem> {
        let parents = node.as_map().ok_or_else(|| {
            let example = node.as_text().unwrap_or("parent");
            node.expected("a mapping of parent to exchange")
                .hint(format!("write `from: {{{example}: hash}}`"))
        })?;
        let input = |(name, value): (&&str, &Node<'_>)| {
            let exchanges = Exchange::ALL.map(|exchange| (exchange.name(), exchange));
            Ok(Input {
                parent: self.id(name, value)?,
                exchange: fields::choose(value, "an exchange", &exchanges)?,
            })
        };
        parents.iter().map(input).collect()
    }
}

pub fn command(node: &Node<'_>) -> Result<Command, Problem> {
    match (node.as_text(), node.as_list()) {
        (Some(script), _) if !script.trim().is_empty() => {
            Ok(Command::Script(fields::argument(node)?.to_owned()))
        }
        (_, Some(words)) if !words.is_empty() => {
            let words = words.iter().map(|word| fields::argument(word).map(str::to_owned));
            Ok(Command::Argv(words.collect::<Result<_, _>>()?))
        }
        _ => Err(node
            .expected("a script or a list of words")
            .hint("quote a command that holds `: `, or write it below `run: |`")),
    }
}

fn steps(node: &Node<'_>) -> Result<Command, Problem> {
    let mut steps = Vec::new();
    for step in fields::one_or_many(node) {
        steps.push(fields::argument(&step)?.to_owned());
    }
    Ok(Command::Steps(steps))
}

fn timeout(fields: &Fields<'_>, params: &Params) -> Result<Option<Duration>, Problem> {
    // Options read a bare number as milliseconds, which nobody means here.
    if let Some(node) = fields.get("timeout")
        && node.as_text().is_some()
        && let number = params.expand(node)?
        && number.parse::<f64>().is_ok()
    {
        return Err(node
            .problem("`timeout` has no unit")
            .hint(format!("write `{number} s` or `{number} min`")));
    }
    params.parse(fields, "timeout")
}
