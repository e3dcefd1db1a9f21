//! The stage graph for Graphviz and for Mermaid. Nodes go by number, so no name can be taken for a keyword.

use launcher_model::{DraftPlan, DraftStage, Exchange, StageId, text};

pub fn dot(plan: &DraftPlan) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let mut graph =
        format!("digraph {} {{\n  rankdir=LR;\n  node [shape=box, style=rounded];\n", quoted(&plan.name));
    for (id, stage) in plan.stages.iter().enumerate() {
        graph += &format!("  s{id} [label={}];\n", quoted(&label(stage).join("\n")));
    }
    for (from, to, exchange) in edges(plan) {
        let look = exchange
            .map_or("label=\"after\", style=dashed".to_owned(), |it| format!("label={}", quoted(it.name())));
        graph += &format!("  s{from} -> s{to} [{look}];\n");
    }
    graph + "}\n"
}

pub fn mermaid(plan: &DraftPlan) -> String {
    let plain = |c: char| {
        if c.is_alphanumeric() || " -".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    let mut graph = "flowchart LR\n".to_owned();
    for (id, stage) in plan.stages.iter().enumerate() {
        let lines: Vec<String> = label(stage).iter().map(|line| line.chars().map(plain).collect()).collect();
        graph += &format!("  s{id}[\"{}\"]\n", lines.join("<br>"));
    }
    for (from, to, exchange) in edges(plan) {
        let arrow = exchange.map_or("-.->|after|".to_owned(), |it| format!("-->|{}|", it.name()));
        graph += &format!("  s{from} {arrow} s{to}\n");
    }
    graph
}

fn label(stage: &DraftStage) -> Vec<String> {
    let tasks = stage.tasks.known().map(|tasks| text::count(tasks as usize, "task"));
    [stage.name.clone()].into_iter().chain(tasks).collect()
}

/// Without an exchange, no data moves.
fn edges(plan: &DraftPlan) -> impl Iterator<Item = (StageId, StageId, Option<Exchange>)> {
    plan.stages.iter().enumerate().flat_map(|(id, stage)| {
        let inputs = stage.inputs.iter().map(move |input| (input.parent, id, Some(input.exchange)));
        inputs.chain(stage.after.iter().map(move |&parent| (parent, id, None)))
    })
}
