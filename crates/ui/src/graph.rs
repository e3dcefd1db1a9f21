//! Draws the stage graph as SVG.

mod layout;

use std::fmt::Write;

use launcher_model::{StageState, text};
use maud::{Markup, html};

use self::layout::{Layout, MAX_CROSSED_COLUMNS, NODE_WIDTH, Point, Route, Shape};
use crate::analysis::{Analysis, StageAnalysis};
use crate::colour;

const NAME_WIDTH: f64 = NODE_WIDTH - 36.0;
const LINE_HEIGHT: f64 = 17.0;
/// A box is this much higher than its stage's name.
const HEIGHT_BESIDE_NAME: f64 = 49.0;
/// This is enough for the longest name in a job file. Another engine's names can be longer, and are cut.
const MAX_NAME_LINES: f64 = 4.0;

pub fn render(analysis: &Analysis<'_>) -> Markup {
    let shape: Shape = analysis.stages.iter().map(|stage| stage.status.parents.clone()).collect();
    if shape.is_empty() {
        return html! { p .empty { "The stages are not known yet." } };
    }
    if layout::crossed_columns(&shape) > MAX_CROSSED_COLUMNS {
        return html! { p .empty { "This graph is too large to draw here. " code { "launcher info -o dot" } " prints it for Graphviz." } };
    }
    let name_lines = analysis.stages.iter().map(|stage| lines_of(&stage.status.name)).fold(1.0, f64::max);
    let node_height = HEIGHT_BESIDE_NAME + name_lines * LINE_HEIGHT;
    let layout = layout::cached(shape, node_height);
    let critical: Vec<_> = analysis.critical_stages().map(|stage| stage.status.id).collect();
    let Layout { width, height, .. } = *layout;
    html! {
        svg .graph viewBox={ "0 0 " (width) " " (height) } style={ "max-width: " (width) "px; min-width: " (width * 0.92) "px" } role="group" aria-label="The stage graph" {
            marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto" {
                path d="M0 0 8 4 0 8z" {}
            }
            @for Route { from, to, points, label: (x, y) } in &layout.edges {
                @let names = [from, to].map(|&id| &analysis.stages[id].status.name);
                @let edge = analysis.profile.edges.iter().find(|edge| [&edge.from, &edge.to] == names);
                @let is_only_order = edge.is_none() && !analysis.profile.edges.is_empty();
                path .edge .critical[critical.windows(2).any(|pair| pair == [*from, *to])] .order[is_only_order] d=(curve(points)) {}
                text .exchange x=(x) y=(y - 6.0) {
                    @if let Some(edge) = edge { (edge.exchange.name()) } @else if is_only_order { "after" }
                }
            }
            @for (stage, &centre) in analysis.stages.iter().zip(&layout.centres) { (node(stage, centre, node_height)) }
        }
    }
}

/// Only the browser knows how wide a text is, so this guesses on the high side.
fn lines_of(name: &str) -> f64 {
    let width: f64 = name.chars().map(|c| if c.is_ascii() { 9.0 } else { 14.0 }).sum();
    (width / NAME_WIDTH).ceil().min(MAX_NAME_LINES)
}

fn node(stage: &StageAnalysis<'_>, (x, y): Point, height: f64) -> Markup {
    let status = stage.status;
    let tasks = status.tasks;
    let done = f64::from(tasks.finished) / f64::from(tasks.total.max(1));
    let total = status.size().map_or("?".to_owned(), |total| text::number(total.into()));
    html! {
        a href={ "#tasks-of-" (status.id) } {
            g .node data-state=(status.state) transform={ "translate(" (x - NODE_WIDTH / 2.0) " " (y - height / 2.0) ")" } {
                title { (status.name) ": " (status.state) }
                rect .box width=(NODE_WIDTH) height=(height) rx="8" {}
                circle cx="17" cy="18" r="4.5" style=(colour::of_stage(status.id)) {}
                foreignObject x="28" y="9" width=(NAME_WIDTH) height=(height - HEIGHT_BESIDE_NAME) { div .name { (status.name) } }
                text .state x="12" y=(height - 23.0) { (status.state.to_string().to_lowercase()) }
                text .count x=(NODE_WIDTH - 12.0) y=(height - 23.0) {
                    @if status.state == StageState::Finished { "in " (text::duration(stage.pace.time)) }
                    @else { (text::number(tasks.finished.into())) "/" (total) }
                }
                rect .track x="12" y=(height - 15.0) width=(NODE_WIDTH - 24.0) height="4" rx="2" {}
                rect .done x="12" y=(height - 15.0) width=((NODE_WIDTH - 24.0) * done.min(1.0)) height="4" rx="2" {}
            }
        }
    }
}

/// The curve is horizontal at each point, so that an edge leaves and meets its boxes at a right angle.
fn curve(points: &[Point]) -> String {
    let mut path = points.first().map(|(x, y)| format!("M{x:.1} {y:.1}")).unwrap_or_default();
    for &[(x0, y0), (x1, y1)] in points.array_windows() {
        _ = write!(path, "C{0:.1} {y0:.1} {0:.1} {y1:.1} {x1:.1} {y1:.1}", x0.midpoint(x1));
    }
    path
}
