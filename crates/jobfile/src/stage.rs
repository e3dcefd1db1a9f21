//! Reads one stage of a job file, or of the job that a program asks for.

use std::time::Duration;

use indexmap::IndexMap;
use launcher_config::value::Count;
use launcher_config::yaml::Node;
use launcher_model::{Combine, Command, DraftStage, EnvValue, Exchange, Input, Problem, Source, StageId};

use crate::each::OwnInput;
use crate::fields::{self, Fields};
use crate::parallelism::{self, Parallelism};
use crate::params::Params;
use crate::{JobPath, OutputPath, data, env, failures, needs};

pub const KEYS: [&str; 18] = [
    "run",
    "read",
    "each",
    "from",
    "after",
    "sorted",
    "combine",
    "parallelism",
    "concurrency",
    "write",
    "retries",
    "backoff",
    "no-retry",
    "tolerate",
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
        let Parallelism { tasks: parallelism, auto } = parallelism::read(&fields, self.params)?;
        let OwnInput { source, reads, item_parent, item_variables } = self.own_input(&fields)?;
        let write = match fields.get_even_if_empty("write") {
            Some(write) => Some(data::write(write, &fields, self.params)?),
            None => None,
        };
        let command = match fields.get_even_if_empty("run") {
            Some(run) => Some(command(run)?),
            None => fields.get("steps").map(steps).transpose()?,
        };
        let mut inputs = match fields.get_even_if_empty("from") {
            Some(from) => self.inputs(from, item_parent)?,
            None => Vec::new(),
        };
        if let Some(parent) = item_parent {
            inputs.insert(0, Input { parent, exchange: Exchange::Items });
        }
        let mut after = Vec::new();
        for item in fields.get("after").map(fields::one_or_many).unwrap_or_default() {
            after.push(self.id(fields::argument(&item)?, &item)?);
        }
        let mut env = if command.is_some() { self.shared_env.clone() } else { IndexMap::new() };
        env.extend(env::read(&fields, self.params)?);
        let (needs, max_memory) = needs::read(&fields, self.params)?;
        let stage = DraftStage {
            name: name.to_owned(),
            command,
            source,
            inputs,
            after,
            sorted: fields.parse("sorted")?.unwrap_or(false),
            combine: fields.choose("combine", &Combine::ALL.map(|choice| (choice.name(), choice)))?,
            parallelism,
            auto,
            retries: self.params.parse(&fields, "retries")?.unwrap_or(DEFAULT_RETRIES),
            timeout: timeout(&fields, self.params)?,
            env,
            needs,
            max_memory,
            item_variables,
            backoff: failures::backoff(&fields, self.params)?,
            no_retry: failures::no_retry(&fields)?,
            tolerate: failures::tolerate(&fields, self.params)?,
            concurrency: self.params.parse::<Count>(&fields, "concurrency")?.map(|count| count.0),
            ..DraftStage::default()
        };
        if stage.command.is_none() && stage.source == Source::None && stage.inputs.is_empty() {
            let problem = node.problem(format!("the stage `{name}` does nothing"));
            return Err(problem.hint("give it `run`, `read`, `each` or `from`"));
        }
        parallelism::check(&stage, &fields)?;
        Ok(ParsedStage { stage, reads, write })
    }

    pub(crate) fn is_program(&self) -> bool {
        self.keys.contains(&"steps")
    }

    fn own_input(&self, fields: &Fields<'_>) -> Result<OwnInput, Problem> {
        match (fields.get_even_if_empty("each"), fields.get_even_if_empty("read")) {
            (Some(each), read) if read.or(fields.get("records")).is_some() => {
                Err(each.problem("a stage cannot have both `each` and `read`").hint("keep one of them"))
            }
            (Some(each), _) => self.each(each, fields),
            (None, Some(read)) => data::read(read, self.params, self.is_program()).map(OwnInput::of_files),
            (None, None) if fields.get("records").is_some() => {
                Ok(OwnInput { source: Source::Files(Default::default()), ..OwnInput::default() })
            }
            (None, None) => Ok(OwnInput::default()),
        }
    }

    pub(crate) fn id(&self, name: &str, node: &Node<'_>) -> Result<StageId, Problem> {
        self.stages.get_index_of(name).ok_or_else(|| {
            node.problem(format!("unknown stage `{name}`")).suggest(name, self.stages.keys().copied())
        })
    }

    fn inputs(&self, node: &Node<'_>, item_parent: Option<StageId>) -> Result<Vec<Input>, Problem> {
        let parents = node.as_map().ok_or_else(|| {
            let example = node.as_text().unwrap_or("parent");
            node.expected("a mapping of parent to exchange")
                .hint(format!("write `from: {{{example}: hash}}`"))
        })?;
        let input = |(name, value): (&&str, &Node<'_>)| {
            let exchanges = Exchange::ALL.map(|exchange| (exchange.name(), exchange));
            let parent = self.id(name, value)?;
            if item_parent == Some(parent) {
                return Err(value
                    .problem(format!("the stage takes the lines of `{name}` as its items already"))
                    .hint("for all of them in each task, take them from a stage that passes them through"));
            }
            Ok(Input { parent, exchange: fields::choose(value, "an exchange", &exchanges)? })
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
