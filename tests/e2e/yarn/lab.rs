//! The lab as Hadoop's own interfaces show it, with none of the launcher's protocol code between.

use std::path::PathBuf;
use std::process::Command;

use launcher_hadoop::HadoopConfig;
use serde_json::Value;

pub use crate::support::curl;
use crate::support::{Ended, Running};

pub const USER: &str = "alice";

pub fn configuration_folder() -> PathBuf {
    std::env::var("LAUNCHER_TEST_HADOOP_CONF").expect("use tests/run-yarn").into()
}

pub fn is_hadoop_2() -> bool {
    std::env::var("YARN_LAB_HADOOP").is_ok_and(|version| version.starts_with("2."))
}

pub fn property(key: &str) -> Option<String> {
    HadoopConfig::load(&configuration_folder(), &[]).unwrap().get(key).map(str::to_owned)
}

/// A command of `tests/labs/yarn-lab`.
pub fn control(line: &str) -> String {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/labs/yarn-lab"));
    command.args(line.split_whitespace());
    Running::new(command).wait().exits(0).stdout()
}

pub fn log_of(daemon: &str) -> String {
    std::fs::read_to_string(configuration_folder().join("../log").join(daemon)).unwrap()
}

/// The REST API of the first ResourceManager.
pub fn rest(method: &str, path: &str, body: &str) -> Ended {
    let key = "yarn.resourcemanager.webapp.address";
    let address = property(key).or_else(|| property(&format!("{key}.rm1"))).unwrap();
    let url = format!(
        "http://{address}/ws/v1/cluster/{path}{}user.name={USER}",
        if path.contains('?') { '&' } else { '?' }
    );
    curl(&["--request", method, "--header", "Content-Type: application/json", "--data-binary", body, &url])
}

pub fn web_hdfs(method: &str, path: &str, operation: &str, body: &str) -> Ended {
    let (address, path) = (property("dfs.namenode.http-address").unwrap(), path.replace(' ', "%20"));
    let url = format!("http://{address}/webhdfs/v1{path}?user.name={USER}&op={operation}");
    curl(&[
        "--globoff",
        "--header",
        "Content-Type: application/octet-stream",
        "--request",
        method,
        "--data-binary",
        body,
        &url,
    ])
}

/// Empty if the folder is missing.
pub fn names_in(folder: &str) -> Vec<String> {
    let listing = web_hdfs("GET", folder, "LISTSTATUS", "").json();
    let entries = listing["FileStatuses"]["FileStatus"].as_array().cloned().unwrap_or_default();
    entries.iter().map(|entry| entry["pathSuffix"].as_str().unwrap().to_owned()).collect()
}

pub fn read(file: &str) -> Option<String> {
    Some(web_hdfs("GET", file, "OPEN", "")).filter(|read| read.code == Some(0)).map(|read| read.stdout())
}

pub fn write(file: &str, content: &str) {
    let source = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&source, content).unwrap();
    // The smallest blocks that HDFS allows, so that splits cross them.
    web_hdfs(
        "PUT",
        file,
        "CREATE&overwrite=true&blocksize=1048576",
        &format!("@{}", source.path().display()),
    )
    .exits(0);
}

pub fn application(id: &str) -> Value {
    rest("GET", &format!("apps/{id}"), "").exits(0).json()["app"].take()
}
