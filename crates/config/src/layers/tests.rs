//! Tests of how configuration files are read, and of how their values are shown.

use super::*;
use crate::value::Count;

fn load(name: &str, text: &str) -> Result<Config, Problem> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), text).unwrap();
    Config::load(Some(directory.path()))
}

#[test]
fn every_default_is_valid() {
    for option in options::ALL {
        assert!(option.default.is_none_or(option.accepts), "{}", option.key);
    }
}

#[test]
fn flat_nested_and_legacy_files_agree() {
    for (name, text) in [
        ("config.yaml", "taskmanager.numberOfTaskSlots: 3\ncontainerized.taskmanager.env.A: 1.10"),
        ("config.yaml", "taskmanager:\n  numberOfTaskSlots: 3\ncontainerized.taskmanager:\n  env: {A: 1.10}"),
        (
            "config.yaml",
            "\u{feff}taskmanager.numberOfTaskSlots: 3\r\n\r\ncontainerized.taskmanager.env: A:1.10\r\n",
        ),
        (
            "flink-conf.yaml",
            "\u{feff}taskmanager.numberOfTaskSlots: 3 # x\r\n containerized.taskmanager.env.A: 1.10",
        ),
    ] {
        let config = load(name, text).unwrap();
        assert_eq!(config.get(&options::SLOTS), Count(3), "{text}");
        assert_eq!(config.pairs(&options::TASK_MANAGER_ENV)["A"], "1.10", "{text}");
        assert_eq!(config.warnings(), [], "{text}");
    }
}

#[test]
fn a_legacy_file_s_bad_line_is_skipped_with_a_warning() {
    let config = load(
        "flink-conf.yaml",
        "a:1\nyarn.tags: 'x#y'\nyarn.application.name: a\nyarn.application.name: b: c",
    )
    .unwrap();
    assert_eq!(config.find(&options::YARN_TAGS).unwrap(), "'x");
    assert_eq!(config.find(&options::YARN_NAME).unwrap(), "b: c");
    assert_eq!(config.skipped_lines[0].place.as_ref().unwrap().line, 1);
}

#[test]
fn a_file_of_comments_is_empty() {
    assert!(load("config.yaml", "# nothing\n").unwrap().settings.is_empty());
}

#[test]
fn a_bad_value_names_its_line() {
    let problem = load("config.yaml", "\ntaskmanager.memory.process.size: lots").unwrap_err();
    assert_eq!(problem.place.unwrap().line, 2);
    assert_eq!(problem.hint.unwrap(), "give a size of at least 32 MiB, such as `512m` or `2 GiB`");
}

#[test]
fn secrets_are_masked_however_they_are_written() {
    let mut config = Config::default();
    for assignment in [
        "containerized.taskmanager.env.DB_PASSWORD=hunter2",
        "containerized.master.env=A:1,API_KEY:hunter2",
        "s3.access-key=hunter2",
        "kubernetes.container.image.pull-secrets=registry",
    ] {
        config.define(assignment).unwrap();
    }
    let values: Vec<_> = config.shown().into_iter().filter_map(|row| row.value).collect();
    assert!(!values.concat().contains("hunter2"));
    assert!(values.contains(&"registry".to_owned()));
}
