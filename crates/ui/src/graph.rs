//! The stage graph as SVG, laid out by dagre.

use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir, Ranker};
use launcher_model::{StageId, StageState, text};
use maud::{Markup, html};

use crate::analysis::{Analysis, Stage};
use crate::page;

const NODE: (f64, f64) = (184.0, 66.0);
const LABEL: (f64, f64) = (58.0, 16.0);
const MARGIN: f64 = 6.0;
const NAME_BYTES: usize = 20;
/// The layout's cost grows with the columns that edges cross, and past this nobody could read it either.
const MAX_CROSSED_COLUMNS: usize = 1_500;

type Point = (f64, f64);
/// The parents of each stage.
type Shape = Vec<Vec<StageId>>;

struct Layout {
    size: Point,
    centres: Vec<Point>,
    /// Parent, child, the points on the way, and the place of the label.
    edges: Vec<(StageId, StageId, Vec<Point>, Point)>,
}

/// A live page is made every second, and its graph stays the same.
static LAST: Mutex<Option<(Shape, Arc<Layout>)>> = Mutex::new(None);

pub fn render(analysis: &Analysis<'_>) -> Markup {
    let shape: Shape = analysis.stages.iter().map(|stage| stage.status.parents.clone()).collect();
    if shape.is_empty() {
        return html! { p .empty { "The stages are not known yet." } };
    }
    if crossed_columns(&shape) > MAX_CROSSED_COLUMNS {
        return html! { p .empty { "This graph is too large to draw here. " code { "launcher info -o dot" } " prints it for Graphviz." } };
    }
    let layout = cached(shape);
    let critical: Vec<_> = analysis.critical_stages().map(|stage| stage.status.id).collect();
    let (width, height) = layout.size;
    html! {
        svg .graph viewBox={ "0 0 " (width) " " (height) } style={ "max-width: " (width) "px; min-width: " (width * 0.7) "px" } role="group" aria-label="The stage graph" {
            marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto" {
                path d="M0 0 8 4 0 8z" {}
            }
            @for (from, to, points, (x, y)) in &layout.edges {
                @let names = [from, to].map(|&id| &analysis.stages[id].status.name);
                @let edge = analysis.profile.edges.iter().find(|edge| [&edge.from, &edge.to] == names);
                @let is_only_order = edge.is_none() && !analysis.profile.edges.is_empty();
                path .edge .critical[critical.windows(2).any(|pair| pair == [*from, *to])] .order[is_only_order] d=(curve(points)) {}
                text .exchange x=(x) y=(y - 6.0) {
                    @if let Some(edge) = edge { (edge.exchange.name()) } @else if is_only_order { "after" }
                }
            }
            @for (stage, &centre) in analysis.stages.iter().zip(&layout.centres) { (node(stage, centre)) }
        }
    }
}

fn node(stage: &Stage<'_>, (x, y): Point) -> Markup {
    let (status, tasks, (width, height)) = (stage.status, stage.status.tasks, NODE);
    let done = f64::from(tasks.finished) / f64::from(tasks.total.max(1));
    let total = if tasks.total == 0 { "?".to_owned() } else { text::number(tasks.total.into()) };
    html! {
        a href={ "#stage-" (status.id) } {
            g .node data-state=(status.state) transform={ "translate(" (x - width / 2.0) " " (y - height / 2.0) ")" } {
                title { (status.name) ": " (status.state) }
                rect .box width=(width) height=(height) rx="8" {}
                circle cx="17" cy="18" r="4.5" style=(page::stage_colour(status.id)) {}
                text .name x="28" y="23" { (text::head(&status.name, NAME_BYTES)) }
                text .state x="12" y="43" { (status.state.to_string().to_lowercase()) }
                text .count x=(width - 12.0) y="43" {
                    @if status.state == StageState::Finished { "in " (text::duration(stage.pace.time)) }
                    @else { (text::number(tasks.finished.into())) "/" (total) }
                }
                rect .track x="12" y="51" width=(width - 24.0) height="4" rx="2" {}
                rect .done x="12" y="51" width=((width - 24.0) * done.min(1.0)) height="4" rx="2" {}
            }
        }
    }
}

/// Level at each point, so that an edge leaves and meets its boxes at a right angle.
fn curve(points: &[Point]) -> String {
    let mut path = points.first().map(|(x, y)| format!("M{x:.1} {y:.1}")).unwrap_or_default();
    for pair in points.windows(2) {
        let ((x0, y0), (x1, y1)) = (pair[0], pair[1]);
        _ = write!(path, "C{0:.1} {y0:.1} {0:.1} {y1:.1} {x1:.1} {y1:.1}", x0.midpoint(x1));
    }
    path
}

fn crossed_columns(shape: &Shape) -> usize {
    let mut columns = vec![0_usize; shape.len()];
    for _ in 0..shape.len() {
        let next: Vec<_> = shape
            .iter()
            .map(|parents| parents.iter().map(|&it| columns[it] + 1).max().unwrap_or(0))
            .collect();
        if std::mem::replace(&mut columns, next) == columns {
            break;
        }
    }
    let spans = shape
        .iter()
        .zip(&columns)
        .flat_map(|(parents, own)| parents.iter().map(|&it| own.abs_diff(columns[it])));
    spans.sum()
}

fn cached(shape: Shape) -> Arc<Layout> {
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    last.take_if(|(known, _)| *known != shape);
    last.get_or_insert_with(|| (shape.clone(), Arc::new(lay_out(&shape)))).1.clone()
}

fn lay_out(shape: &Shape) -> Layout {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    let links: Vec<_> =
        (0..).zip(shape).flat_map(|(id, parents)| parents.iter().map(move |&parent| (parent, id))).collect();
    for id in 0..shape.len() {
        graph.set_node(
            id.to_string(),
            Some(NodeLabel { width: NODE.0, height: NODE.1, ..NodeLabel::default() }),
        );
    }
    for (from, to) in &links {
        let label = EdgeLabel {
            width: LABEL.0,
            height: LABEL.1,
            labelpos: dagre::layout::types::LabelPos::Center,
            ..EdgeLabel::default()
        };
        graph.set_edge(from.to_string(), to.to_string(), Some(label), None);
    }
    // The best ranker takes too long for hundreds of stages.
    let ranker = if links.len() < 100 { Ranker::NetworkSimplex } else { Ranker::LongestPath };
    let (rankdir, marginx, marginy) = (RankDir::LR, MARGIN, MARGIN);
    let options = LayoutOptions {
        rankdir,
        ranker,
        marginx,
        marginy,
        nodesep: 18.0,
        edgesep: 10.0,
        ranksep: 36.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));

    let centre =
        |id: StageId| graph.node(&id.to_string()).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
    let centres: Vec<_> = (0..shape.len()).map(centre).collect();
    let edge = |&(from, to): &(StageId, StageId)| {
        let edge = graph.edge(&from.to_string(), &to.to_string(), None)?;
        let bends =
            edge.points.get(1..edge.points.len().checked_sub(1)?)?.iter().map(|point| (point.x, point.y));
        let side = |id: StageId, sign: f64| (centres[id].0 + sign * NODE.0 / 2.0, centres[id].1);
        Some((
            from,
            to,
            [side(from, 1.0)].into_iter().chain(bends).chain([side(to, -1.0)]).collect(),
            edge.x.zip(edge.y)?,
        ))
    };
    let edges: Vec<(_, _, Vec<_>, _)> = links.iter().filter_map(edge).collect();
    let corners = centres.iter().map(|(x, y)| (x + NODE.0 / 2.0, y + NODE.1 / 2.0));
    let points = corners.chain(edges.iter().flat_map(|edge| edge.2.iter().copied()));
    let size = points
        .fold((0.0, 0.0), |(width, height): Point, (x, y)| (width.max(x + MARGIN), height.max(y + MARGIN)));
    Layout { size, centres, edges }
}

#[cfg(test)]
mod tests {
    use launcher_model::limits;

    use super::*;

    #[test]
    fn the_longest_chain_and_the_widest_fan_are_laid_out_without_overlap() {
        let chain: Shape = (0..limits::STAGES).map(|id| id.checked_sub(1).into_iter().collect()).collect();
        let fan: Shape = (0..limits::STAGES).map(|id| if id == 0 { vec![] } else { vec![0] }).collect();
        for shape in [chain, fan] {
            assert!(crossed_columns(&shape) <= MAX_CROSSED_COLUMNS);
            let Layout { centres, edges, .. } = lay_out(&shape);
            assert_eq!(edges.len(), limits::STAGES - 1);
            assert!(edges.iter().all(|&(from, to, ..)| centres[from].0 + NODE.0 < centres[to].0));
            let are_apart = |a: &Point, b: &Point| (a.0 - b.0).abs() >= NODE.0 || (a.1 - b.1).abs() >= NODE.1;
            assert!(
                (0..centres.len()).all(|id| centres[..id].iter().all(|other| are_apart(other, &centres[id])))
            );
        }
    }

    #[test]
    fn edges_that_skip_columns_count_for_each() {
        assert_eq!(crossed_columns(&vec![vec![1, 2], vec![2], vec![]]), 4);
    }
}
