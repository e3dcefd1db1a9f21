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

/// Narrow steps, fused: lines in, lines out.
pub struct Stage {
    pub description: Description,
    pub run: Run,
}

#[derive(Clone)]
pub struct Description {
    pub origin: Origin,
    pub steps: Vec<Step>,
    pub name: Option<String>,
    pub parallelism: Option<u32>,
    pub write: Option<String>,
    /// Further keys, which only the launcher acts on.
    pub options: Map<String, Value>,
}

#[derive(Clone)]
pub enum Origin {
    Text { path: String, has_header: bool },
    Records(u32),
    Stages(Vec<Rc<Stage>>, Exchange),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Exchange {
    /// Both deliver in order of key, then of value.
    Hash,
    Range,
    Rebalance,
}

/// An operator, where the program calls it, and with which closure.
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

    /// All that tells it from another step in any build of the program.
    pub fn identity(&self) -> String {
        format!("{self}:{} [{:x}]", self.place.column(), self.captures)
    }
}

/// Without the folder, which may differ between two builds of one program.
impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let file = Path::new(self.place.file()).file_name().unwrap_or_default();
        write!(f, "{} at {}:{}", self.operator, file.display(), self.place.line())
    }
}

impl Description {
    pub fn new(origin: Origin, first: Step) -> Self {
        Self { origin, steps: vec![first], name: None, parallelism: None, write: None, options: Map::new() }
    }
}

/// What all of a program's jobs have in common.
#[derive(Clone, Default)]
pub struct Settings {
    pub name: Option<String>,
    pub config: Map<String, Value>,
    pub counters: Vec<Counter>,
}

pub struct Job {
    pub id: u32,
    /// Parents first.
    pub stages: Vec<Placed>,
    pub collects: bool,
    pub settings: Settings,
}

pub struct Placed {
    pub name: String,
    pub parents: Vec<usize>,
    pub stage: Rc<Stage>,
}

/// Visits each stage once, however many others read it.
#[derive(Default)]
struct Walk {
    placed: Vec<Placed>,
    positions: HashMap<*const Stage, usize>,
    names: HashSet<String>,
}

impl Walk {
    fn place(&mut self, stage: &Rc<Stage>) -> usize {
        if let Some(&position) = self.positions.get(&Rc::as_ptr(stage)) {
            return position;
        }
        let Description { origin, name, steps, .. } = &stage.description;
        let parents = match origin {
            Origin::Stages(parents, _) => parents.iter().map(|parent| self.place(parent)).collect(),
            _ => Vec::new(),
        };
        let position = self.placed.len();
        let mut unique = name.clone().unwrap_or_else(|| format!("{}-{position}", steps[0].operator));
        while !self.names.insert(unique.clone()) {
            unique += &format!("-{position}");
        }
        self.positions.insert(Rc::as_ptr(stage), position);
        self.placed.push(Placed { name: unique, parents, stage: stage.clone() });
        position
    }
}

impl Job {
    pub fn new(id: u32, last_stages: &[Rc<Stage>], collects: bool, settings: Settings) -> Self {
        let mut walk = Walk::default();
        last_stages.iter().for_each(|stage| _ = walk.place(stage));
        Self { id, stages: walk.placed, collects, settings }
    }

    pub fn request(&self) -> Request {
        let Settings { name, config, counters } = &self.settings;
        let stages: Map<_, _> =
            self.stages.iter().map(|placed| (placed.name.clone(), self.describe(placed))).collect();
        let steps = || self.stages.iter().flat_map(|placed| &placed.stage.description.steps);
        let closures: Vec<_> = steps().map(|step| step.closure).collect();
        Request {
            id: self.id,
            details: steps().map(Step::identity).collect(),
            build_digest: Some(format!("{:x}", FxBuildHasher.hash_one(closures))),
            job: json!({"name": name, "config": config, "stages": stages}),
            collect: self.collects,
            counters: counters.iter().map(|counter| counter.name().to_owned()).collect(),
        }
    }

    fn describe(&self, placed: &Placed) -> Value {
        let Description { origin, steps, parallelism, write, options, .. } = &placed.stage.description;
        let mut keys = Value::Object(options.clone());
        keys["steps"] = steps.iter().map(Step::to_string).collect();
        keys["parallelism"] = json!(parallelism);
        write.iter().for_each(|path| keys["write"] = json!(path));
        match origin {
            Origin::Text { path, has_header } => {
                keys["read"] = json!({"path": path, "header": has_header.then_some("skip")})
            }
            Origin::Records(id) => keys["records"] = json!(id),
            Origin::Stages(_, exchange) => {
                let name = match exchange {
                    Exchange::Hash => "hash",
                    Exchange::Range => "range",
                    Exchange::Rebalance => "rebalance",
                };
                placed
                    .parents
                    .iter()
                    .for_each(|&parent| keys["from"][&self.stages[parent].name] = json!(name));
                keys["sorted"] = json!(*exchange != Exchange::Rebalance);
            }
        }
        keys
    }
}
