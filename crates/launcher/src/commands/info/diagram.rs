//! Writes the stage graph for Graphviz or Mermaid.
//! Nodes are numbered, since a stage's name could be a keyword.

use launcher_model::{DraftPlan, DraftStage, Exchange, StageId, text};

pub fn dot(plan: &DraftPlan) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let mut graph =
        format!("digraph {} {{\n  rankdir=LR;\n  node [shape=box, style=rounded];\n", quoted(&plan.name));
    for (id, stage) in plan.stages.iter().enumerate() {
        graph += &format!("  s{id} [label={}];\n", quoted(&label(stage).join("\n")));
    }
    for Edge { from, to, exchange } in edges(plan) {
        let attributes = match exchange {
            Some(exchange) => format!("label={}", quoted(exchange.name())),
            None => "label=\"after\", style=dashed".to_owned(),
        };
        graph += &format!("  s{from} -> s{to} [{attributes}];\n");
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
    for Edge { from, to, exchange } in edges(plan) {
        let arrow = match exchange {
            Some(exchange) => format!("-->|{}|", exchange.name()),
            None => "-.->|after|".to_owned(),
        };
        graph += &format!("  s{from} {arrow} s{to}\n");
    }
    graph
}

fn label(stage: &DraftStage) -> Vec<String> {
    let mut lines = vec![stage.name.clone()];
    if let Some(tasks) = stage.tasks.known() {
        lines.push(text::count(tasks as usize, "task"));
    }
    lines
}

struct Edge {
    from: StageId,
    to: StageId,
    /// This is `None` for an `after`, which moves no data.
    exchange: Option<Exchange>,
}

fn edges(plan: &DraftPlan) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (id, stage) in plan.stages.iter().enumerate() {
        for input in &stage.inputs {
            edges.push(Edge { from: input.parent, to: id, exchange: Some(input.exchange) });
        }
        for &parent in &stage.after {
            edges.push(Edge { from: parent, to: id, exchange: None });
        }
    }
    edges
}
