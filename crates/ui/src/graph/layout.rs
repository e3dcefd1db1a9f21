//! Places the stages and edges of the graph, with dagre.

use std::sync::Arc;

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir, Ranker};
use launcher_model::StageId;
use parking_lot::Mutex;

pub const NODE_WIDTH: f64 = 184.0;
const LABEL_WIDTH: f64 = 58.0;
const LABEL_HEIGHT: f64 = 16.0;
const MARGIN: f64 = 6.0;
/// The layout's cost grows with the columns that edges cross, and past this nobody could read it either.
pub const MAX_CROSSED_COLUMNS: usize = 1_500;

pub type Point = (f64, f64);
/// The parents of each stage.
pub type Shape = Vec<Vec<StageId>>;

pub struct Layout {
    pub width: f64,
    pub height: f64,
    node_height: f64,
    /// The centre of each stage's box.
    pub centres: Vec<Point>,
    pub edges: Vec<Route>,
}

/// The way that an edge takes from a parent's box to its child's.
pub struct Route {
    pub from: StageId,
    pub to: StageId,
    pub points: Vec<Point>,
    pub label: Point,
}

/// A live page is rendered every second while its graph stays the same, so the last layout is kept.
static LAST_LAYOUT: Mutex<Option<(Shape, Arc<Layout>)>> = Mutex::new(None);

pub fn cached(shape: Shape, node_height: f64) -> Arc<Layout> {
    let mut last = LAST_LAYOUT.lock();
    if let Some((last_shape, layout)) = &*last
        && *last_shape == shape
        && layout.node_height == node_height
    {
        return layout.clone();
    }
    let layout = Arc::new(lay_out(&shape, node_height));
    *last = Some((shape, layout.clone()));
    layout
}

/// Sums, over all edges, how many columns apart the two stages are.
pub fn crossed_columns(shape: &Shape) -> usize {
    let columns = columns(shape);
    let mut crossed = 0;
    for (parents, column) in shape.iter().zip(&columns) {
        for &parent in parents {
            crossed += column.abs_diff(columns[parent]);
        }
    }
    crossed
}

/// Puts each stage one column to the right of its rightmost parent.
fn columns(shape: &Shape) -> Vec<usize> {
    let mut columns = vec![0; shape.len()];
    // A parent may come after its child in the list, so this repeats until nothing moves.
    for _ in 0..shape.len() {
        let column_after =
            |parents: &Vec<StageId>| parents.iter().map(|&parent| columns[parent] + 1).max().unwrap_or(0);
        let next: Vec<_> = shape.iter().map(column_after).collect();
        if next == columns {
            break;
        }
        columns = next;
    }
    columns
}

fn lay_out(shape: &Shape, node_height: f64) -> Layout {
    let mut links = Vec::new();
    for (child, parents) in shape.iter().enumerate() {
        links.extend(parents.iter().map(|&parent| (parent, child)));
    }
    let graph = run_dagre(shape.len(), &links, node_height);

    let centre =
        |id: StageId| graph.node(&id.to_string()).and_then(|node| node.x.zip(node.y)).unwrap_or_default();
    let centres: Vec<_> = (0..shape.len()).map(centre).collect();
    let edges: Vec<_> = links.iter().filter_map(|&(from, to)| route(&graph, &centres, from, to)).collect();

    let corners = centres.iter().map(|(x, y)| (x + NODE_WIDTH / 2.0, y + node_height / 2.0));
    let edge_points = edges.iter().flat_map(|edge| edge.points.iter().copied());
    let mut width: f64 = 0.0;
    let mut height: f64 = 0.0;
    for (x, y) in corners.chain(edge_points) {
        width = width.max(x + MARGIN);
        height = height.max(y + MARGIN);
    }
    Layout { width, height, node_height, centres, edges }
}

fn run_dagre(stages: usize, links: &[(StageId, StageId)], node_height: f64) -> Graph<NodeLabel, EdgeLabel> {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for id in 0..stages {
        let node = NodeLabel { width: NODE_WIDTH, height: node_height, ..NodeLabel::default() };
        graph.set_node(id.to_string(), Some(node));
    }
    for (from, to) in links {
        let label = EdgeLabel {
            width: LABEL_WIDTH,
            height: LABEL_HEIGHT,
            labelpos: LabelPos::Center,
            ..EdgeLabel::default()
        };
        graph.set_edge(from.to_string(), to.to_string(), Some(label), None);
    }
    // The best ranker takes too long for hundreds of stages.
    let ranker = if links.len() < 100 { Ranker::NetworkSimplex } else { Ranker::LongestPath };
    let options = LayoutOptions {
        rankdir: RankDir::LR,
        ranker,
        marginx: MARGIN,
        marginy: MARGIN,
        nodesep: 18.0,
        edgesep: 10.0,
        ranksep: 36.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));
    graph
}

/// Keeps dagre's bends, but moves the two ends to the middle of the boxes' sides.
fn route(
    graph: &Graph<NodeLabel, EdgeLabel>,
    centres: &[Point],
    from: StageId,
    to: StageId,
) -> Option<Route> {
    let edge = graph.edge(&from.to_string(), &to.to_string(), None)?;
    let [_, bends @ .., _] = edge.points.as_slice() else { return None };
    let (from_x, from_y) = centres[from];
    let (to_x, to_y) = centres[to];
    let mut points = vec![(from_x + NODE_WIDTH / 2.0, from_y)];
    points.extend(bends.iter().map(|bend| (bend.x, bend.y)));
    points.push((to_x - NODE_WIDTH / 2.0, to_y));
    Some(Route { from, to, points, label: (edge.x?, edge.y?) })
}

#[cfg(test)]
mod tests {
    use launcher_model::limits;

    use super::*;

    const NODE_HEIGHT: f64 = 66.0;

    #[test]
    fn the_longest_chain_and_the_widest_fan_are_laid_out_without_overlap() {
        let chain: Shape = (0..limits::STAGES).map(|id| id.checked_sub(1).into_iter().collect()).collect();
        let fan: Shape = (0..limits::STAGES).map(|id| if id == 0 { vec![] } else { vec![0] }).collect();
        for shape in [chain, fan] {
            assert!(crossed_columns(&shape) <= MAX_CROSSED_COLUMNS);
            let Layout { centres, edges, .. } = lay_out(&shape, NODE_HEIGHT);
            assert_eq!(edges.len(), limits::STAGES - 1);
            assert!(edges.iter().all(|&Route { from, to, .. }| centres[from].0 + NODE_WIDTH < centres[to].0));
            let are_apart =
                |a: &Point, b: &Point| (a.0 - b.0).abs() >= NODE_WIDTH || (a.1 - b.1).abs() >= NODE_HEIGHT;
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
