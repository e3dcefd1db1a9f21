//! The stages of a job, and the request for it.

use std::any::TypeId;
use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::panic::Location;
use std::path::Path;
use std::rc::Rc;

use launcher_protocol::Request;
use rustc_hash::FxBuildHasher;
use serde_json::{Map, Value, json};

use crate::Counter;
use crate::task::Input;

pub type Run = Box<dyn Fn(Input, &mut dyn Write) -> io::Result<()>>;

/// The steps between two shuffles, fused into one function that reads lines and writes lines.
pub struct FusedStage {
    pub description: Description,
    pub run: Run,
}

/// What the launcher is told about a stage.
#[derive(Clone)]
pub struct Description {
    pub origin: Origin,
    pub steps: Vec<Step>,
    pub name: Option<String>,
    pub parallelism: Option<u32>,
    /// Whether a step takes all of a task's records at once.
    pub sees_partitions: bool,
    /// Whether its last step reduces by key. Each task does so on its own, so large tasks leave less to shuffle.
    pub combines: bool,
    pub write: Option<Destination>,
    pub tolerance: Option<Tolerance>,
    /// Further keys, which only the launcher acts on.
    pub options: Map<String, Value>,
}

/// Where a stage's input comes from.
#[derive(Clone)]
pub enum Origin {
    Files(Files),
    Records(u32),
    Stages(Vec<Rc<FusedStage>>, Exchange),
}

/// The files that a stage reads.
#[derive(Clone)]
pub struct Files {
    pub path: String,
    pub unit: Unit,
    pub format: Option<Format>,
    pub is_optional: bool,
}

/// What one record of a file is.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Line,
    /// A line of a file that has a header.
    Row,
    ByteLine,
    File,
}

/// What the records of a text file are, where its name or its header does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Each line is a record, and quotes mean nothing.
    Lines,
    /// A line break within quotes is part of its record.
    Csv,
}

/// The folder that a stage writes.
#[derive(Clone)]
pub struct Destination {
    pub folder: String,
    pub content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Lines,
    Files,
    Partitions,
}

impl Files {
    fn describe(&self) -> Value {
        let mut keys = match (self.unit, self.format) {
            (Unit::File, _) => json!({"raw": true}),
            (Unit::ByteLine, _) => json!({"format": "bytes"}),
            (_, Some(Format::Lines)) => json!({"format": "lines"}),
            (_, Some(Format::Csv)) => json!({"format": "csv", "escape": true}),
            (_, None) => json!({"escape": true}),
        };
        if self.unit == Unit::Row {
            keys["header"] = json!("skip");
        }
        keys["path"] = json!(self.path);
        keys["optional"] = json!(self.is_optional);
        keys
    }
}

/// How records reach the next stage. `Hash` and `Range` deliver them sorted by key, and then by value.
#[derive(Clone, Copy, PartialEq)]
pub enum Exchange {
    Hash,
    Range,
    Rebalance,
    /// Each record is an item, and each task gets so many.
    Items {
        batch: u32,
    },
}

/// How many of a stage's items may fail.
#[derive(Clone, Copy)]
pub enum Tolerance {
    Items(u32),
    Percent(f64),
}

/// One call of an operator: its name, its place in the program's source, and its closure.
#[derive(Clone, Copy)]
pub struct Step {
    operator: &'static str,
    place: &'static Location<'static>,
    /// A digest of which handles the closure captures.
    captures: u64,
    closure: Option<TypeId>,
}

impl Step {
    #[track_caller]
    pub fn here(operator: &'static str) -> Self {
        Self { operator, place: Location::caller(), captures: 0, closure: None }
    }

    pub fn with_closure<F: 'static>(self, handles: &[String]) -> Self {
        let captures = handles
            .join("\n")
            .bytes()
            .fold(0, |digest: u64, byte| digest.wrapping_mul(257).wrapping_add(byte.into()));
        Self { captures, closure: Some(TypeId::of::<F>()), ..self }
    }

    /// Text that tells this step from others, and that is the same in every build of the program.
    pub fn identity(&self) -> String {
        format!("{self}:{} [{:x}]", self.place.column(), self.captures)
    }
}

/// Leaves out the source file's folder, which may differ between two builds of one program.
impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let file = Path::new(self.place.file()).file_name().unwrap_or_default();
        write!(f, "{} at {}:{}", self.operator, file.display(), self.place.line())
    }
}

impl Description {
    pub fn new(origin: Origin, first: Step) -> Self {
        Self {
            origin,
            steps: vec![first],
            name: None,
            parallelism: None,
            sees_partitions: false,
            combines: false,
            write: None,
            tolerance: None,
            options: Map::new(),
        }
    }

    /// Whether the launcher may choose the number of tasks, and would choose better than its default.
    fn sizes_itself(&self) -> bool {
        let would_gain = match &self.origin {
            Origin::Files(files) => self.combines && files.unit != Unit::File,
            Origin::Records(_) | Origin::Stages(_, Exchange::Items { .. }) => false,
            Origin::Stages(..) => true,
        };
        would_gain && self.parallelism.is_none() && !self.sees_partitions && self.tolerance.is_none()
    }

    pub fn content(&self) -> Content {
        self.write.as_ref().map_or(Content::Lines, |write| write.content)
    }
}

/// What all of a program's jobs have in common.
#[derive(Clone, Default)]
pub struct Settings {
    pub name: Option<String>,
    pub config: Map<String, Value>,
    pub counters: Vec<Counter>,
}

/// One job: all the stages that an action needs.
pub struct JobGraph {
    pub id: u32,
    /// Parents come before their children.
    pub vertices: Vec<Vertex>,
    pub collects: bool,
    pub settings: Settings,
}

/// A stage in one job. The same stage can be part of several jobs, under different names.
pub struct Vertex {
    pub name: String,
    /// The parents' positions in [`JobGraph::vertices`].
    pub parents: Vec<usize>,
    pub stage: Rc<FusedStage>,
}

/// Visits each stage once, however many others read it.
#[derive(Default)]
struct GraphBuilder {
    vertices: Vec<Vertex>,
    positions: HashMap<*const FusedStage, usize>,
    names: HashSet<String>,
}

impl GraphBuilder {
    /// Adds a stage after its ancestors, unless it is there already. Returns its position.
    fn add(&mut self, stage: &Rc<FusedStage>) -> usize {
        if let Some(&position) = self.positions.get(&Rc::as_ptr(stage)) {
            return position;
        }
        let Description { origin, name, steps, .. } = &stage.description;
        let parents = match origin {
            Origin::Stages(parents, _) => parents.iter().map(|parent| self.add(parent)).collect(),
            _ => Vec::new(),
        };
        let position = self.vertices.len();
        let mut unique = name.clone().unwrap_or_else(|| format!("{}-{position}", steps[0].operator));
        while !self.names.insert(unique.clone()) {
            unique += &format!("-{position}");
        }
        self.positions.insert(Rc::as_ptr(stage), position);
        self.vertices.push(Vertex { name: unique, parents, stage: stage.clone() });
        position
    }
}

impl JobGraph {
    pub fn new(id: u32, last_stages: &[Rc<FusedStage>], collects: bool, settings: Settings) -> Self {
        let mut builder = GraphBuilder::default();
        for stage in last_stages {
            builder.add(stage);
        }
        Self { id, vertices: builder.vertices, collects, settings }
    }

    pub fn request(&self) -> Request {
        let Settings { name, config, counters } = &self.settings;
        let stages: Map<_, _> =
            self.vertices.iter().map(|vertex| (vertex.name.clone(), self.describe(vertex))).collect();
        let steps = || self.vertices.iter().flat_map(|vertex| &vertex.stage.description.steps);
        let closures: Vec<_> = steps().map(|step| step.closure).collect();
        Request {
            id: self.id,
            details: steps().map(Step::identity).collect(),
            build_digest: Some(format!("{:x}", FxBuildHasher.hash_one(closures))),
            job: json!({"name": name, "config": config, "stages": stages}),
            collect: self.collects,
            list_skipped: self.vertices.iter().any(|vertex| vertex.stage.description.tolerance.is_some()),
            counters: counters.iter().map(|counter| counter.name().to_owned()).collect(),
            ..Request::default()
        }
    }

    fn describe(&self, vertex: &Vertex) -> Value {
        let Description { origin, steps, parallelism, write, tolerance, options, .. } =
            &vertex.stage.description;
        let mut keys = Value::Object(options.clone());
        keys["steps"] = steps.iter().map(Step::to_string).collect();
        keys["parallelism"] =
            if vertex.stage.description.sizes_itself() { json!("auto") } else { json!(parallelism) };
        match tolerance {
            Some(Tolerance::Items(items)) => keys["tolerate"] = json!(items),
            Some(Tolerance::Percent(percent)) => keys["tolerate"] = json!(format!("{percent}%")),
            None => {}
        }
        if let Some(Destination { folder, content }) = write {
            keys["write"] = match content {
                Content::Lines => json!(folder),
                Content::Files => json!({"path": folder, "only": "files"}),
                Content::Partitions => json!({"path": folder, "replace": "partitions"}),
            };
        }
        match origin {
            Origin::Files(files) => {
                keys["read"] = files.describe();
                // A task could not tell several whole files apart.
                if files.unit == Unit::File {
                    keys["parallelism"] = Value::Null;
                }
            }
            Origin::Records(id) => keys["records"] = json!(id),
            Origin::Stages(_, exchange) => {
                let name = match exchange {
                    Exchange::Hash => "hash",
                    Exchange::Range => "range",
                    Exchange::Rebalance => "rebalance",
                    Exchange::Items { batch } => {
                        keys["each"] = json!({"from": self.vertices[vertex.parents[0]].name, "batch": batch});
                        return keys;
                    }
                };
                for &parent in &vertex.parents {
                    keys["from"][&self.vertices[parent].name] = json!(name);
                }
                keys["sorted"] = json!(*exchange != Exchange::Rebalance);
            }
        }
        keys
    }
}
