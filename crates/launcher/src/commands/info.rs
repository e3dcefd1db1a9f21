//! `launcher info` shows a job's stages without running it.

mod diagram;

use launcher_config::yaml::Document;
use launcher_deployer::Error;
use launcher_model::{
    Command, DraftPlan, DraftStage, Exchange, Input, Location, OutputContent, Problem, Reading, Sink, Source,
    StageId, text,
};
use serde_json::{Value, json};

use crate::arguments::{Info, InfoFormat};
use crate::configuration;
use crate::exit::Exit;
use crate::interrupt::interrupt;
use crate::output::{note, print, print_json, table, yaml_document};
use crate::program::{Invocation, Main, Next};
use crate::registry::{ENGINES, choose_target};

pub async fn info(arguments: &Info) -> Result<Exit, Error> {
    if let Some(help) = arguments.job.help().map_err(Error::Usage)? {
        return print(help).map(|()| Exit::Success);
    }
    let interrupt = interrupt()?;
    let plan = match read_resource(arguments).map_err(Error::Usage)? {
        Some(resource) => match inspect(&resource, arguments).map_err(Error::Usage)? {
            Ok(plan) => plan,
            Err(faults) => {
                faults.iter().for_each(|fault| note(format!("error: {fault}")));
                return Ok(Exit::Usage);
            }
        },
        None => tokio::select! {
            plan = plan(arguments) => plan.map_err(Error::Usage)?,
            () = interrupt => return Ok(Exit::Interrupted),
        },
    };
    match arguments.output {
        InfoFormat::Text => print_table(&plan),
        InfoFormat::Json => print_json(&document(&plan)),
        InfoFormat::Yaml => print(yaml_document(document(&plan))),
        InfoFormat::Dot => print(diagram::dot(&plan)),
        InfoFormat::Mermaid => print(diagram::mermaid(&plan)),
    }?;
    Ok(Exit::Success)
}

/// Returns `None` if the file is no Kubernetes object.
fn read_resource(arguments: &Info) -> Result<Option<Document>, Problem> {
    if arguments.job.is_yaml() {
        let document = Document::read(arguments.job.file())?;
        if document.root().as_map().is_some_and(|keys| keys.contains_key("apiVersion")) {
            return Ok(Some(document));
        }
    }
    match &arguments.grants {
        Some(_) => {
            Err(Problem::new("grants apply only to the operator's resources").hint("leave `--grants` out"))
        }
        None => Ok(None),
    }
}

fn inspect(resource: &Document, arguments: &Info) -> Result<Result<DraftPlan, Vec<Problem>>, Problem> {
    if !arguments.job.arguments().is_empty() {
        return Err(Problem::new("a resource takes no arguments")
            .hint("put options before it, and parameters in `spec.params`"));
    }
    let config = configuration::without_job(&arguments.options)?;
    launcher_operator::inspect(resource, arguments.grants.as_deref(), &config, ENGINES)
}

fn document(plan: &DraftPlan) -> Value {
    let stages: Vec<_> = (0..plan.stages.len()).map(|id| stage_document(plan, id)).collect();
    json!({"name": plan.name, "stages": stages, "order": waves(plan)})
}

fn stage_document(plan: &DraftPlan, id: StageId) -> Value {
    let stage = &plan.stages[id];
    let input = |input: &Input| json!({"stage": input.parent, "exchange": input.exchange});
    let inputs: Vec<_> = stage.inputs.iter().map(input).collect();
    let mut document = json!({
        "id": id,
        "name": stage.name,
        "kind": plan.kind(id),
        "parents": stage.parents(),
        "tasks": stage.tasks.known(),
        "inputs": inputs,
    });
    if let Some(steps) = steps(stage) {
        document["steps"] = json!(steps);
    }
    document
}

fn print_table(plan: &DraftPlan) -> Result<(), Error> {
    let rows = plan.stages.iter().enumerate().map(|(id, stage)| {
        let unknown = if stage.auto.is_some() { "auto" } else { "?" };
        let tasks = stage.tasks.known().map_or(unknown.to_owned(), |tasks| tasks.to_string());
        [
            id.to_string(),
            stage.name.clone(),
            plan.kind(id).to_string(),
            tasks,
            input(plan, stage),
            output(plan, stage),
        ]
    });
    let names = |wave: &Vec<StageId>| {
        wave.iter().map(|&id| plan.stages[id].name.as_str()).collect::<Vec<_>>().join(" and ")
    };
    let order: Vec<_> = waves(plan).iter().map(names).collect();
    let stages = table(["ID", "STAGE", "KIND", "TASKS", "INPUT", "OUTPUT"], rows);
    print(format!("Job {}\n\n{stages}\nOrder: {}\n", plan.name, order.join(", then ")))?;
    if plan.program.is_some() {
        note("note: this is the program's first job; later ones may depend on its result");
    }
    for stage in &plan.stages {
        if let Some(steps) = steps(stage) {
            print(format!("\n{}\n  {}\n", stage.name, steps.join("\n  ")))?;
        }
    }
    Ok(())
}

async fn plan(arguments: &Info) -> Result<DraftPlan, Problem> {
    let plan = |mut job| {
        let config = configuration::for_job(&arguments.options, &arguments.job, &mut job)?;
        Ok(configuration::plan(job, &config, choose_target(&config)?)?.preview)
    };
    if let Some(job) = arguments.job.read_job() {
        let job = job?;
        ENGINES.of(&job).check_previewable()?;
        return plan(job);
    }
    // A later job may depend on this one's result, so the program ends here.
    let invocation = Invocation { call: &arguments.job, options: &arguments.options, is_named: false };
    let mut main = Main::start(invocation, &configuration::without_job(&arguments.options)?, false)?;
    match main.next().await? {
        Next::Request(request) => plan(main.job(&request)?),
        Next::Exit(status) => Err(main.ended_without_job(status)),
    }
}

fn steps(stage: &DraftStage) -> Option<&Vec<String>> {
    if let Some(Command::Steps(steps)) = &stage.command { Some(steps) } else { None }
}

/// Groups the stages by depth, which is the length of the longest chain of parents before a stage.
fn waves(plan: &DraftPlan) -> Vec<Vec<StageId>> {
    let mut depths = vec![0; plan.stages.len()];
    for id in plan.order().unwrap_or_default() {
        depths[id] = plan.stages[id].parents().iter().map(|&parent| depths[parent] + 1).max().unwrap_or(0);
    }
    let mut waves = vec![Vec::new(); depths.iter().max().map_or(0, |deepest| deepest + 1)];
    for (id, depth) in depths.into_iter().enumerate() {
        waves[depth].push(id);
    }
    waves
}

fn input(plan: &DraftPlan, stage: &DraftStage) -> String {
    let mut parts = match &stage.source {
        Source::None | Source::ParentLines { .. } => Vec::new(),
        Source::Items(items) => vec![text::count(items.len(), "item")],
        Source::Files(source) if source.reading == Reading::ProgramRecords => {
            vec![format!("{} ({})", source.files[0].path, text::size(source.files[0].len))]
        }
        Source::Files(source) => {
            let mut parts = Vec::new();
            if !source.files.is_empty() || source.unlisted.is_empty() {
                let size = text::size(source.files.iter().map(|file| file.len).sum());
                parts.push(format!("{} ({size})", text::count(source.files.len(), "file")));
            }
            parts.extend(source.unlisted.iter().map(Location::to_string));
            parts
        }
    };
    for input in &stage.inputs {
        let parent = &plan.stages[input.parent].name;
        parts.push(match input.exchange {
            Exchange::Items => format!("the lines of {parent} as items"),
            exchange => format!("{parent} by {}", exchange.name()),
        });
    }
    for &parent in &stage.after {
        parts.push(format!("after {}", plan.stages[parent].name));
    }
    if stage.sorted {
        parts.push("sorted".to_owned());
    }
    parts.join(", ")
}

fn output(plan: &DraftPlan, stage: &DraftStage) -> String {
    let combine = stage.combine.map(|combine| format!("{} by key", combine.name()));
    let sink = match &stage.sink {
        Sink::None => None,
        Sink::Print if plan.program.as_ref().is_some_and(|program| program.collects) => {
            Some("collected".to_owned())
        }
        Sink::Print => Some("printed".to_owned()),
        Sink::Folder { path, options, .. } => Some(match options.content {
            OutputContent::StdoutAndFiles => path.to_string(),
            OutputContent::Files => format!("files to {path}"),
            OutputContent::Partitions => format!("partitions of {path}"),
        }),
    };
    let compression = stage.sink.write_options().compression.map(|compression| compression.name().to_owned());
    [combine, sink, compression].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
