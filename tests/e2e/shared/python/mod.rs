//! The Python package's examples, run from the installed wheel. Each loses a TaskManager, and must equal plain Python.

use std::path::{Path, PathBuf};

use crate::stores::index::TemporaryIndex;
use crate::stores::server::Server;
use crate::support::{Ended, Running, User, random_text};

fn given(name: &str) -> PathBuf {
    let variable = format!("LAUNCHER_TEST_{name}");
    std::env::var_os(&variable)
        .unwrap_or_else(|| panic!("{variable} is not set; use tests/run-python"))
        .into()
}

/// Has a copy of the examples, and a cluster that finds its packages on this machine.
struct Pythonist {
    user: User,
    index: TemporaryIndex,
}

impl Pythonist {
    fn new() -> Self {
        let user = User::new();
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let copy = "cp examples/python/*.py tests/e2e/shared/python/*.py benchmarks/jobs/tpch/*.sql";
        user.script(&[], &format!("here=$PWD; cd {} && {copy} $here", checkout.display())).exits(0);
        user.configure("taskmanager.memory.process.size: 1g\n");
        let index = TemporaryIndex::serve(&user, &given("PYTHON_TOOLS").join("wheels"));
        Self { user, index }
    }

    fn with_index() -> Self {
        let pythonist = Self::new();
        pythonist.user.configure(&pythonist.index.options);
        pythonist
    }

    fn start(&self, program: &str, line: &str) -> Running {
        let mut command = self.user.command_of(given("INSTALLED").join("wheel/bin").join(program));
        command.args(line.split_whitespace()).env("TOOLS", given("PYTHON_TOOLS"));
        Running::new(command)
    }

    /// The script's job is `j`, and holds one task until its TaskManager is killed.
    fn run_past_a_kill(&self, program: &str, line: &str) -> Ended {
        let mut running = self.start(program, line);
        let victim = running.await_line("held on ");
        self.user.place.kill_task_manager("j", &victim);
        running.wait().exits(0).says(&format!("lost {victim}")).shows("equal\n")
    }
}

#[test]
fn a_function_of_a_local_module_gets_that_module_and_its_package() {
    Pythonist::with_index().run_past_a_kill("python", "check.py readability");
}

#[test]
fn a_model_is_loaded_once_for_each_worker_and_three_corrupt_files_are_skipped() {
    let pythonist = Pythonist::new();
    let ended = pythonist.run_past_a_kill("launcher", "run --id j check.py inference");
    // There are two TaskManagers, and perhaps a replacement.
    let loads = ended.stderr.matches("loading the model").count();
    assert!((1..=3).contains(&loads), "{}", ended.stderr);
}

#[test]
fn a_word_count_runs_in_a_jupyter_kernel() {
    let pythonist = Pythonist::new();
    for seed in 0..4 {
        pythonist.user.write(&format!("books/{seed}.txt"), random_text(seed, 5_000));
    }
    pythonist.run_past_a_kill("python", "notebook.py").says("[====================]");
}

#[test]
fn a_task_s_exception_keeps_its_type_and_a_missing_module_is_named() {
    Pythonist::new().start("python", "check.py errors").wait().exits(0).prints("equal\n");
}

fn check_query(scale: &str, query: u32) {
    let pythonist = Pythonist::with_index();
    let user = &pythonist.user;
    std::os::unix::fs::symlink(given("PYTHON_TOOLS").join(format!("tpch-{scale}")), user.path("tpch"))
        .unwrap();
    let server = Server::start(user);
    server.upload(user, "tpch");
    pythonist.run_past_a_kill("python", &format!("check.py tpch {query}"));
}

#[test]
fn a_small_tpch_query_equals_duckdb_s() {
    check_query("0.02", 5);
}

mod slow {
    #[test]
    fn tpch_1_equals_duckdb_s() {
        super::check_query("1", 1);
    }

    #[test]
    fn tpch_3_equals_duckdb_s() {
        super::check_query("1", 3);
    }

    #[test]
    fn tpch_5_equals_duckdb_s() {
        super::check_query("1", 5);
    }
}
