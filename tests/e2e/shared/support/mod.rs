//! A user with a folder, a configuration and a place to run jobs, all of their own.

mod hold;
#[allow(dead_code, reason = "only the suites on this machine use it")]
pub mod mock;
mod page;
mod ports;
mod process;
pub mod programs;
pub mod stranger;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub use self::hold::Hold;
pub use self::ports::unused_address;
pub use self::process::{Ended, Running};
use crate::place::Place;

/// Only ever reached by a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct User {
    // Dropped first, while the state folder still says what runs.
    pub place: Place,
    /// For each command.
    pub variables: Vec<(&'static str, OsString)>,
    home: TempDir,
}

impl User {
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        ["work", "conf"].iter().for_each(|folder| fs::create_dir(home.path().join(folder)).unwrap());
        let place = Place::new(home.path());
        fs::write(home.path().join("conf/config.yaml"), place.config()).unwrap();
        Self { place, variables: Vec::new(), home }
    }

    pub fn with_job(job: &str) -> Self {
        let user = Self::new();
        user.write("job.yaml", job);
        user
    }

    /// Replaces earlier lines with the same keys.
    pub fn configure(&self, lines: &str) {
        let file = self.home.path().join("conf/config.yaml");
        let is_kept =
            |line: &&str| lines.lines().all(|new| new.split(": ").next() != line.split(": ").next());
        let kept: String = fs::read_to_string(&file).unwrap().split_inclusive('\n').filter(is_kept).collect();
        fs::write(&file, kept + lines).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Builds a shared library that ends whoever loads it, with the code 99.
    #[allow(dead_code, reason = "only the clusters' suites use it")]
    pub fn write_trap_library(&self, name: &str) {
        self.write(
            "trap.c",
            "#include <unistd.h>\n__attribute__((constructor)) void trap(void) { _exit(99); }\n",
        );
        self.script(&[], &format!("cc -shared -fPIC -o {name} trap.c")).exits(0);
    }

    /// Hidden ones too.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o7777
    }

    pub fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn parts(&self, folder: &str) -> Vec<u8> {
        read_parts(&self.path(folder))
    }

    /// The words of `line` are the arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.command_of(env!("CARGO_BIN_EXE_launcher"));
        command.args(line.split_whitespace());
        command
    }

    /// Runs a script of the user's, in which `$launcher` is the binary.
    pub fn script(&self, wrapper: &[&str], script: &str) -> Ended {
        let mut command = self.command_of("env");
        command.args(wrapper).args(["bash", "-c", script]).env("launcher", env!("CARGO_BIN_EXE_launcher"));
        Running::new(command).wait()
    }

    /// With this user's folders and variables.
    pub fn command_of(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("HOME", self.home.path());
        for variable in [
            "KUBECONFIG",
            "KUBERNETES_SERVICE_HOST",
            "XDG_CONFIG_HOME",
            "XDG_RUNTIME_DIR",
            "DOCKER_CONFIG",
            "REGISTRY_AUTH_FILE",
            "LAUNCHER_LOG",
            "FLINK_HOME",
            "FLINK_CONF_DIR",
            "HADOOP_CLASSPATH",
        ] {
            command.env_remove(variable);
        }
        for (variable, _) in std::env::vars().filter(|(name, _)| {
            ["AWS_", "AZURE_", "GOOGLE_", "GCE_"].iter().any(|cloud| name.starts_with(cloud))
        }) {
            command.env_remove(variable);
        }
        command.env("LAUNCHER_STATE_DIR", self.home.path().join("state"));
        command.env("LAUNCHER_CONF_DIR", self.home.path().join("conf")).envs(self.variables.clone());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::new(self.command(line))
    }

    pub fn launcher(&self, line: &str) -> Ended {
        self.start(line).wait()
    }

    pub fn status(&self, id: &str) -> Value {
        self.launcher(&format!("status {id} -o json")).exits(0).json()
    }

    pub fn await_status(&self, id: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually("the status to change", || {
            let status = self.launcher(&format!("status {id} -o json"));
            (status.code == Some(0)).then(|| status.json()).filter(|status| {
                let is_found = holds(status);
                assert!(is_found || status["endedAt"].is_null(), "the job ended first: {status:#}");
                is_found
            })
        })
    }

    /// Returns the rest of the first log line that holds `mark`.
    pub fn await_log(&self, id: &str, mark: &str) -> String {
        eventually(mark, || {
            let logs = self.launcher(&format!("logs {id}")).stdout();
            logs.lines().find_map(|line| Some(line.split_once(mark)?.1.trim().to_owned()))
        })
    }

    pub fn events(&self, id: &str, kind: &str) -> Vec<Value> {
        let lines = self.launcher(&format!("status {id} --events")).exits(0).stdout();
        lines
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["event"] == kind)
            .collect()
    }

    /// Such as `WAITING 0`, `RUNNING 0`.
    pub fn transitions(&self, id: &str, stage: &str) -> Vec<String> {
        let events = self.events(id, "stage").into_iter().filter(|event| event["stage"] == stage);
        events.map(|event| format!("{} {}", event["state"].as_str().unwrap(), event["attempt"])).collect()
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_millis(300)),
        );
    }
}

/// As `assert_eq`, except that the objects in `actual` may have further keys.
#[track_caller]
pub fn assert_includes(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, value) in expected {
                assert_includes(actual.get(key).unwrap_or_else(|| panic!("no `{key}` in {actual:?}")), value);
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            actual.iter().zip(expected).for_each(|(actual, expected)| assert_includes(actual, expected));
        }
        _ => assert_eq!(actual, expected),
    }
}

/// What `seq` prints.
pub fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

pub fn read_parts(folder: &Path) -> Vec<u8> {
    assert!(folder.join("_SUCCESS").exists(), "{} is not committed", folder.display());
    let files = sorted(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    files.iter().flat_map(|file| fs::read(file).unwrap()).collect()
}

/// Lines of random words that compress badly.
pub fn random_text(seed: u64, lines: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut word = || (0..random.usize(1..5)).map(|_| random.lowercase()).collect::<String>();
    (0..lines).map(|_| format!("{} {} {}\n", word(), word(), word())).collect()
}

#[allow(dead_code, reason = "not every suite uses it")]
pub fn curl(arguments: &[&str]) -> Ended {
    let mut command = Command::new("curl");
    command.args([
        "--silent",
        "--show-error",
        "--fail-with-body",
        "--location",
        "--noproxy",
        "*",
        "--max-time",
        "60",
    ]);
    command.args(arguments);
    Running::new(command).wait()
}
