//! A stage's `parallelism`: a number of tasks, or `auto`.

use launcher_config::value::Count;
use launcher_model::{AutoSize, DraftStage, Exchange, Problem, Reading, Source};

use crate::fields::Fields;
use crate::params::Params;

pub struct Parallelism {
    pub tasks: Option<u32>,
    pub auto: Option<AutoSize>,
}

pub fn read(fields: &Fields<'_>, params: &Params) -> Result<Parallelism, Problem> {
    if let Some(node) = fields.get("parallelism")
        && node.as_text().is_some()
        && params.expand(node)?.trim().eq_ignore_ascii_case("auto")
    {
        let min_tasks = fields.parse::<Count>("min-parallelism")?.map_or(0, |count| count.0);
        return Ok(Parallelism { tasks: None, auto: Some(AutoSize { min_tasks, slots: 0 }) });
    }
    let tasks = params.parse::<Count>(fields, "parallelism")?.map(|count| count.0);
    Ok(Parallelism { tasks, auto: None })
}

/// Refuses a `parallelism` that the stage's input rules out.
pub fn check(stage: &DraftStage, fields: &Fields<'_>) -> Result<(), Problem> {
    if let (Source::Items(items), Some(tasks), Some(each)) =
        (&stage.source, stage.parallelism, fields.get("each"))
        && tasks as usize != items.len()
    {
        let message =
            format!("`each` makes a task per item, {} in all, but `parallelism` is {tasks}", items.len());
        return Err(each
            .problem(message)
            .hint("remove `parallelism`; `concurrency` limits how many run at once"));
    }
    let (Some(_), Some(node)) = (stage.auto, fields.get("parallelism")) else { return Ok(()) };
    let refuse = |cause: &str, hint: &str| {
        Err(node.problem(format!("`parallelism` cannot be `auto`, {cause}")).hint(hint))
    };
    let takes = |exchange| stage.inputs.iter().any(|input| input.exchange == exchange);
    match &stage.source {
        _ if takes(Exchange::Forward) => {
            refuse("since `forward` pairs the tasks with the parent's", "remove it")
        }
        Source::None if takes(Exchange::Files) => {
            refuse("since a parent must know how many tasks to leave `files` for", "give a number")
        }
        Source::None if !stage.inputs.iter().any(|input| input.exchange.divides_records()) => refuse(
            "since the stage has no input to divide",
            "give a number, or take a parent by `hash`, `range` or `rebalance`",
        ),
        Source::None => Ok(()),
        Source::Files(source) if !matches!(source.reading, Reading::Whole { .. }) => Ok(()),
        _ => refuse("since `each` makes a task for each item or `batch`", "remove it"),
    }
}
