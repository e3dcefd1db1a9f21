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

#[test]
fn a_signature_and_a_connection_string_are_masked() {
    let mut config = Config::default();
    config.define("containerized.taskmanager.env.AZURE_STORAGE_SAS_KEY=hunter2").unwrap();
    config.define("containerized.taskmanager.env.DB=Server=db;Password=hunter2").unwrap();
    assert!(
        !config.shown().iter().any(|row| row.value.as_ref().is_some_and(|value| value.contains("hunter2")))
    );
}

#[test]
fn a_higher_layer_wins_in_a_map_however_each_spells_it() {
    let mut config = load("config.yaml", "containerized.taskmanager.env: {A: 1, B: 1}").unwrap();
    let mut higher = Config::default();
    higher.define("containerized.taskmanager.env=A:2").unwrap();
    config.overlay(&higher);
    let pairs = config.pairs(&options::TASK_MANAGER_ENV);
    assert_eq!([&pairs["A"], &pairs["B"]], ["2", "1"]);
}

#[test]
fn an_option_that_is_set_to_none_is_shown_once() {
    let config = load("config.yaml", "parallelism.default: -1").unwrap();
    assert_eq!(config.shown().iter().filter(|row| row.key == "parallelism.default").count(), 1);
}
