mod diagram;

use launcher_deployer::Error;
use launcher_model::{
    Command, DraftPlan, DraftStage, FileSource, Input, Location, Problem, Sink, Source, StageId, text,
};
use serde_json::{Value, json};

use super::run::interrupt;
use crate::arguments::{Info, InfoFormat};
use crate::output::{note, print, print_json, table};
use crate::program::{Main, Next};
use crate::registry::{ENGINES, choose_target};
use crate::{Exit, configuration};

pub async fn info(arguments: &Info) -> Result<Exit, Error> {
    let interrupt = interrupt()?;
    let plan = tokio::select! {
        plan = plan(arguments) => plan.map_err(Error::Usage)?,
        () = interrupt => return Ok(Exit::Interrupted),
    };
    match arguments.output {
        InfoFormat::Text => print_table(&plan),
        InfoFormat::Json => print_json(&document(&plan)),
        InfoFormat::Dot => print(diagram::dot(&plan)),
        InfoFormat::Mermaid => print(diagram::mermaid(&plan)),
    }?;
    Ok(Exit::Success)
}

fn document(plan: &DraftPlan) -> Value {
    let input = |input: &Input| json!({"stage": input.parent, "exchange": input.exchange});
    let stage = |(id, stage): (StageId, &DraftStage)| {
        let (tasks, inputs) = (stage.tasks.known(), Vec::from_iter(stage.inputs.iter().map(input)));
        let mut shown = json!({"id": id, "name": stage.name, "kind": plan.kind(id), "parents": stage.parents(), "tasks": tasks, "inputs": inputs});
        steps(stage).into_iter().for_each(|steps| shown["steps"] = json!(steps));
        shown
    };
    let stages: Vec<_> = plan.stages.iter().enumerate().map(stage).collect();
    json!({"name": plan.name, "stages": stages, "order": waves(plan)})
}

fn print_table(plan: &DraftPlan) -> Result<(), Error> {
    let rows = plan.stages.iter().enumerate().map(|(id, stage)| {
        let tasks = stage.tasks.known().map_or("?".to_owned(), |tasks| tasks.to_string());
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
        steps(stage)
            .map_or(Ok(()), |steps| print(format!("\n{}\n  {}\n", stage.name, steps.join("\n  "))))?;
    }
    Ok(())
}

async fn plan(arguments: &Info) -> Result<DraftPlan, Problem> {
    let plan = |mut job| {
        let config = configuration::for_job(&arguments.options, &arguments.job, &mut job)?;
        Ok(configuration::plan(job, &config, choose_target(&config)?)?.job.plan)
    };
    if let Some(job) = arguments.job.read_job() {
        let job = job?;
        ENGINES.of(&job).check_previewable()?;
        return plan(job);
    }
    // A later job may depend on this one's result, so the program ends here.
    let mut main = Main::start(&arguments.job, &configuration::without_job(&arguments.options)?, false)?;
    match main.next().await? {
        Next::Request(request) => plan(main.job(&request)?),
        Next::Exit(status) => Err(main.ended_without_job(status)),
    }
}

fn steps(stage: &DraftStage) -> Option<&Vec<String>> {
    if let Some(Command::Steps(steps)) = &stage.command { Some(steps) } else { None }
}

/// Stages by the length of the longest chain of parents before them.
fn waves(plan: &DraftPlan) -> Vec<Vec<StageId>> {
    let mut depths = vec![0; plan.stages.len()];
    for id in plan.order().unwrap_or_default() {
        depths[id] = plan.stages[id].parents().iter().map(|&parent| depths[parent] + 1).max().unwrap_or(0);
    }
    let mut waves = vec![Vec::new(); depths.iter().max().map_or(0, |deepest| deepest + 1)];
    depths.iter().enumerate().for_each(|(id, &depth)| waves[depth].push(id));
    waves
}

fn input(plan: &DraftPlan, stage: &DraftStage) -> String {
    let mut parts = match &stage.source {
        Source::None => Vec::new(),
        Source::Items(items) => vec![text::count(items.len(), "item")],
        Source::Files(source) if source.holds_records() => {
            vec![format!("{} ({})", FileSource::RECORDS, text::size(source.files[0].len))]
        }
        Source::Files(source) => {
            let size = text::size(source.files.iter().map(|file| file.len).sum());
            let listed = (!source.files.is_empty())
                .then(|| format!("{} ({size})", text::count(source.files.len(), "file")));
            listed.into_iter().chain(source.unlisted.iter().map(Location::to_string)).collect()
        }
    };
    parts.extend(
        stage
            .inputs
            .iter()
            .map(|input| format!("{} by {}", plan.stages[input.parent].name, input.exchange.name())),
    );
    parts.extend(stage.after.iter().map(|&parent| format!("after {}", plan.stages[parent].name)));
    parts.extend(stage.sorted.then(|| "sorted".to_owned()));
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
        Sink::Folder { path, .. } => Some(path.to_string()),
    };
    let compression = stage.sink.compression().map(|compression| compression.name().to_owned());
    [combine, sink, compression].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
