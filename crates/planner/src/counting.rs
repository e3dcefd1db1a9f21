//! Works out how many tasks each stage has, and checks that connected stages agree.

use launcher_model::{DraftPlan, Exchange, Problem, Sizing, Source, StageId, TaskCount, limits};

/// Counts as far as the input is listed. An error comes with the stage that it is about.
pub fn count_tasks(plan: &mut DraftPlan, default: u32) -> Result<(), (StageId, Problem)> {
    let order = plan.order().map_err(|cycle| (cycle[0], Problem::new("the stages form a cycle")))?;
    let sizings = plan.sizings();
    let mut total = 0;
    for id in order {
        let tasks = if sizings[id].is_some() { TaskCount::Unknown } else { tasks_of(plan, id, default) };
        plan.stages[id].tasks = tasks;
        check_sizing(plan, id, &sizings).map_err(|problem| (id, problem))?;
        check_empty(plan, id).map_err(|problem| (id, problem))?;
        check_forward_parents(plan, id).map_err(|problem| (id, problem))?;
        total += tasks.known().unwrap_or(0) as usize;
        if total > limits::TASKS {
            let problem = Problem::new(format!("the job has more than {} tasks", limits::TASKS));
            return Err((id, problem.hint("lower `parallelism`, or split the job")));
        }
    }
    for id in 0..plan.stages.len() {
        check_file_readers(plan, id).map_err(|problem| (id, problem))?;
    }
    Ok(())
}

/// The stage's parents must have been counted.
fn tasks_of(plan: &DraftPlan, id: StageId, default: u32) -> TaskCount {
    let stage = &plan.stages[id];
    if let Some(tasks) = stage.parallelism {
        return TaskCount::Known(tasks);
    }
    match &stage.source {
        Source::Items(items) => TaskCount::Known(items.len() as u32),
        Source::Files(source) if !source.unlisted.is_empty() => TaskCount::Unknown,
        Source::Files(source) => TaskCount::Known(source.splits.len() as u32),
        Source::ParentLines { .. } => TaskCount::Unknown,
        Source::None => match stage.inputs.iter().find(|input| input.exchange == Exchange::Forward) {
            Some(input) => plan.stages[input.parent].tasks,
            None => TaskCount::Known(default),
        },
    }
}

/// A stage that is sized while the job runs can take only input that does not depend on its size.
fn check_sizing(plan: &DraftPlan, id: StageId, sizings: &[Option<Sizing>]) -> Result<(), Problem> {
    let Some(sizing) = sizings[id] else { return Ok(()) };
    let stage = &plan.stages[id];
    let refuse = |what: String, hint: &str| {
        Err(Problem::new(format!("the tasks of `{}` are counted while the job runs, so {what}", stage.name))
            .hint(hint))
    };
    if let Sizing::Bytes { .. } = sizing {
        return Ok(());
    }
    let has_own_count =
        stage.parallelism.is_some() || (matches!(sizing, Sizing::Like(_)) && stage.source != Source::None);
    if has_own_count {
        return refuse(
            "it cannot have `parallelism`, a list or files of its own".to_owned(),
            "remove that; `concurrency` limits how many tasks run at once, and `rebalance` gives a child any number",
        );
    }
    for input in &stage.inputs {
        let parent = &plan.stages[input.parent];
        if input.exchange.is_partitioned() {
            let what = format!(
                "`{}` cannot divide its output among them by `{}`",
                parent.name,
                input.exchange.name()
            );
            return refuse(what, "use `broadcast`");
        }
        let is_paired = origin(sizings, input.parent) == origin(sizings, id) && parent.combine.is_none();
        if input.exchange == Exchange::Forward && !is_paired {
            return refuse(
                format!("`forward` cannot pair them with those of `{}`", parent.name),
                "use another exchange",
            );
        }
    }
    Ok(())
}

/// The rule from which a stage's size follows in the end.
fn origin(sizings: &[Option<Sizing>], id: StageId) -> Option<Sizing> {
    match sizings[id] {
        Some(Sizing::Like(parent)) => origin(sizings, parent),
        other => other,
    }
}

fn check_empty(plan: &DraftPlan, id: StageId) -> Result<(), Problem> {
    let stage = &plan.stages[id];
    match stage.inputs.iter().find(|input| input.exchange.is_partitioned()) {
        Some(input) if stage.tasks == TaskCount::Known(0) => {
            let message = format!(
                "`{}` has no items, so no task would get the output of `{}`",
                stage.name, plan.stages[input.parent].name
            );
            Err(Problem::new(message).hint("give it one item at least"))
        }
        _ => Ok(()),
    }
}

fn check_forward_parents(plan: &DraftPlan, id: StageId) -> Result<(), Problem> {
    let stage = &plan.stages[id];
    let TaskCount::Known(tasks) = stage.tasks else { return Ok(()) };
    for input in stage.inputs.iter().filter(|input| input.exchange == Exchange::Forward) {
        let parent = &plan.stages[input.parent];
        if let TaskCount::Known(parents_tasks) = parent.tasks
            && parents_tasks != tasks
        {
            let message = format!(
                "`forward` pairs tasks one to one, but `{}` has {parents_tasks} and `{}` has {tasks}",
                parent.name, stage.name
            );
            return Err(Problem::new(message).hint("give both the same `parallelism`, or use `rebalance`"));
        }
    }
    Ok(())
}

/// A task leaves one folder for each task of its readers, so all of them must have as many tasks.
fn check_file_readers(plan: &DraftPlan, id: StageId) -> Result<(), Problem> {
    let mut counted = plan.file_readers(id).filter_map(|reader| Some((&reader.name, reader.tasks.known()?)));
    let Some((first, tasks)) = counted.next() else { return Ok(()) };
    let Some((other, other_tasks)) = counted.find(|&(_, other_tasks)| other_tasks != tasks) else {
        return Ok(());
    };
    let message =
        format!("`{first}` and `{other}` take the same `files`, but have {tasks} and {other_tasks} tasks");
    Err(Problem::new(message).hint("give both the same `parallelism`"))
}
