//! Finds the size of one of Flink's processes. Flink's own calculator adds up its parts, and says if they do not fit.

use std::fs::{self, File};
use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use launcher_config::value::{OptionType, Pairs, Size};
use launcher_config::{Config, options};
use launcher_model::Problem;
use launcher_runtime::environment::java;

use crate::config::for_flink;
use crate::exception::root_cause;
use crate::installation::Installation;
use crate::job::FlinkRole;

const CALCULATOR: &str = "org.apache.flink.runtime.util.bash.BashJavaUtils";
const RESULT_PREFIX: &str = "BASH_JAVA_UTILS_EXEC_RESULT:";
const TIMEOUT: Duration = Duration::from_secs(60);
/// With no other option, Flink fits into this much.
const ENOUGH_BYTES: u64 = 1 << 30;

pub struct Calculator<'a> {
    /// A client for Kubernetes may have no Flink.
    pub installation: Option<Installation>,
    pub config: &'a Config,
}

impl Calculator<'_> {
    /// `default` applies if no option decides the total.
    pub fn process_size(&self, role: FlinkRole, default: u64) -> Result<u64, Problem> {
        let prefix = format!("{}.memory.", role.name());
        let total_key = format!("{prefix}process.size");
        let mut given = for_flink(self.config);
        given.retain(|key, _| key.starts_with(role.name()) && key.contains(".memory."));
        let blamed = given.keys().last().cloned().unwrap_or_default();

        let has = |name: &str| given.contains_key(&format!("{prefix}{name}"));
        let has_parts =
            has("flink.size") || has("heap.size") || (has("task.heap.size") && has("managed.size"));
        if !has("process.size") && !has_parts {
            given.insert(total_key.clone(), format!("{default} b"));
        }
        let total = given.get(&total_key).and_then(|text| Size::parse(text)).map(|size| size.0);
        if let Some(total) = total
            && given.len() == 1
            && total >= ENOUGH_BYTES
        {
            return Ok(total);
        }

        let printed = self.run(role, given).unwrap_or_else(|error| error.to_string());
        if let Some(sum) = sum_of_parts(&printed) {
            return Ok(total.unwrap_or(sum));
        }
        let problem = match (refusal(&printed), total) {
            (Some(cause), _) => {
                Problem::new(format!("Flink refuses the memory of its {}: {cause}", role.title()))
                    .hint(format!("raise `{total_key}`, or set only one kind of total"))
            }
            // The process checks the options when it starts.
            (None, Some(total)) => return Ok(total),
            (None, None) => Problem::new(format!(
                "only Flink can add up the memory of its {}: {}",
                role.title(),
                root_cause(&printed)
            ))
            .hint(format!("set `{total_key}` too, or submit where there are Java and $FLINK_HOME")),
        };
        Err(self.config.blame_key(&blamed, problem))
    }

    /// Returns all that the calculator has printed.
    fn run(&self, role: FlinkRole, mut given: Pairs) -> io::Result<String> {
        let flink = self.installation.as_ref().ok_or_else(|| io::Error::other("there is no Flink here"))?;
        let folder = tempfile::tempdir()?;
        given.insert(options::SLOTS.key.to_owned(), self.config.get(&options::SLOTS).0.to_string());
        flink.write_config(folder.path(), &given)?;

        let printed = folder.path().join("printed");
        let output = File::create(&printed)?;
        let class_path =
            format!("{}/bin/bash-java-utils.jar:{}", flink.home.display(), flink.main_jar.display());
        let question =
            if role == FlinkRole::JobManager { "GET_JM_RESOURCE_PARAMS" } else { "GET_TM_RESOURCE_PARAMS" };
        let mut java = Command::new(java());
        java.args([
            "-XX:TieredStopAtLevel=1",
            "-classpath",
            &class_path,
            CALCULATOR,
            question,
            "--configDir",
        ])
        .arg(folder.path());
        let mut process = java
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .map_err(launcher_storage::at("java"))?;

        let started = Instant::now();
        while process.try_wait()?.is_none() {
            if started.elapsed() > TIMEOUT {
                process.kill()?;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(String::from_utf8_lossy(&fs::read(printed)?).into_owned())
    }
}

/// The last result is a list of options. It gives each part of the memory a `size`, or an equal `min` and `max`.
fn sum_of_parts(printed: &str) -> Option<u64> {
    let parts = printed.lines().rev().find_map(|line| line.strip_prefix(RESULT_PREFIX))?;
    let mut sum = 0;
    for (key, value) in parts.split_whitespace().filter_map(|word| word.split_once('=')) {
        if key.contains(".memory.") && (key.ends_with(".size") || key.ends_with(".max")) {
            sum += value.strip_suffix('b')?.parse::<u64>().ok()?;
        }
    }
    Some(sum)
}

fn refusal(printed: &str) -> Option<String> {
    let cause = root_cause(printed);
    let (class, message) = cause.split_once(": ")?;
    let is_about_options =
        ["IllegalConfigurationException", "IllegalArgumentException", "NumberFormatException"]
            .iter()
            .any(|name| class.ends_with(name));
    is_about_options.then(|| message.trim_end_matches('.').to_owned())
}
