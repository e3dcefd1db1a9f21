//! The commit on a disk, stopped at each of its steps.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use launcher_model::{AttemptId, OutputContent, WriteOptions};
use walkdir::WalkDir;

use super::*;
use crate::{Stores, Winner, commit_all};

fn names(folder: &Location) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder.path()).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn ready(staging: &Staging) -> Location {
    staging.folder.join("ready-t")
}

fn attempt(staging: &Staging, number: u64) -> io::Result<Winner> {
    let attempt = AttemptId(number);
    let file = staging.add_file(
        attempt,
        Path::new(&format!("d/{number}")),
        0o644,
        WriteOptions::default(),
        &mut &b"file"[..],
    )?;
    let mut part = staging.part(attempt, WriteOptions::default());
    write!(part, "{number}")?;
    Ok(Winner { attempt, staged: file.wrapping_add(part.finish()?) })
}

fn prepared_as(directory: &Path, name: &str) -> Staging {
    let staging = Staging::new(&Stores::from_environment(), &Location::parse(directory.join(name)), "run");
    fs::create_dir(staging.output.path()).unwrap();
    fs::write(staging.output.join("old").path(), "").unwrap();
    staging.create().unwrap();
    let attempts = [0, 1, 2].map(|number| attempt(&staging, number).unwrap());
    staging.prepare("t", &[attempts[2], attempts[0]], WriteOptions::default(), &[], &[]).unwrap();
    staging
}

fn prepared(directory: &Path) -> Staging {
    prepared_as(directory, "out")
}

fn commit(staging: &Staging, overwrite: bool) -> io::Result<()> {
    commit_all(std::slice::from_ref(staging), "t", overwrite).map_err(|failure| failure.error)
}

#[test]
fn a_successor_never_takes_missing_files_for_finished_work() {
    let losses: [fn(&Staging) -> io::Result<()>; 4] = [
        |s| fs::remove_dir_all(s.folder.path()),
        |s| fs::remove_dir(ready(s).path()),
        |s| fs::remove_file(s.folder.join("attempt-0-0.files/d/0~").path()),
        |s| fs::write(s.folder.join("attempt-0-2.stdout").path(), ""),
    ];
    for loss in losses {
        let directory = tempfile::tempdir().unwrap();
        let staging = prepared(directory.path());
        loss(&staging).unwrap();
        assert!(commit(&staging, true).unwrap_err().to_string().contains("files are gone"));
        assert_eq!(names(&staging.output), ["old"]);
    }
}

#[test]
fn when_one_output_cannot_be_published_the_others_are_put_back() {
    let directory = tempfile::tempdir().unwrap();
    let stagings = ["a", "b"].map(|name| prepared_as(directory.path(), name));
    // A file in this place makes the second output's renames fail.
    fs::write(stagings[1].folder.join("replaced").path(), "").unwrap();
    assert!(commit_all(&stagings, "t", true).is_err());
    assert!(stagings[0].output.join(SUCCESS).path().exists());
    stagings[0].withdraw("t").unwrap();
    assert_eq!(stagings.each_ref().map(|staging| names(&staging.output)), [["old"], ["old"]]);
    assert_eq!(names(&ready(&stagings[0])).len(), 4);
}

#[test]
fn outputs_whose_long_names_begin_alike_have_their_own_hidden_folders() {
    let folder = |end: &str| {
        Staging::new(&Stores::from_environment(), &Location::parse("x".repeat(200) + end), "run").folder
    };
    assert_ne!(folder("a"), folder("b"));
}

#[test]
fn a_successor_completes_a_commit_from_any_point() {
    type Progress = fn(&Staging, &dyn Renamer) -> io::Result<()>;
    let crashes: [Progress; 5] = [
        |_, _| Ok(()),
        |s, _| fs::rename(s.folder.join("attempt-0-2.stdout").path(), ready(s).join("part-00000").path()),
        |s, disk| s.assemble(disk, "t"),
        |s, disk| {
            s.assemble(disk, "t").and_then(|()| fs::rename(s.output.path(), s.folder.join("replaced").path()))
        },
        |s, _| commit(s, true),
    ];
    for crash in crashes {
        let directory = tempfile::tempdir().unwrap();
        let staging = prepared(directory.path());
        crash(&staging, staging.store().renamer().unwrap()).unwrap();
        commit(&staging, true).unwrap();
        staging.remove().unwrap();
        assert_eq!(names(&Location::parse(directory.path())), ["out"]);
        assert_eq!(names(&staging.output), ["_SUCCESS", "d", "part-00000", "part-00001"]);
        assert_eq!(names(&staging.output.join("d")), ["0", "2"]);
        assert_eq!(fs::read_to_string(staging.output.join("part-00000").path()).unwrap(), "2");
    }
}

#[test]
fn output_that_appeared_meanwhile_is_kept_and_so_is_ours() {
    let directory = tempfile::tempdir().unwrap();
    let staging = prepared(directory.path());
    assert!(commit(&staging, false).is_err());
    assert_eq!(names(&staging.output), ["old"]);
    assert_eq!(names(&ready(&staging)).len(), 4);
}

#[test]
fn an_attempt_that_outlives_its_job_leaves_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let staging = prepared(directory.path());
    commit(&staging, true).unwrap();
    staging.remove().unwrap();
    assert!(attempt(&staging, 7).is_err());
    assert_eq!(names(&Location::parse(directory.path())), ["out"]);
}

const PARTITIONS: WriteOptions = WriteOptions { compression: None, content: OutputContent::Partitions };

/// Stages files whose content is the run's name, and prepares their commit.
fn stage_files(output: &Path, run: &str, files: &[&str], options: WriteOptions) -> io::Result<Staging> {
    let staging = Staging::new(&Stores::from_environment(), &Location::parse(output), run);
    staging.create()?;
    let attempt = AttemptId(0);
    let mut staged = staging.part(attempt, options).finish()?;
    for file in files {
        staged = staged.wrapping_add(staging.add_file(
            attempt,
            Path::new(file),
            0o644,
            options,
            &mut run.as_bytes(),
        )?);
    }
    let input = Location::parse(output.join("day=0/a.parquet"));
    staging.prepare("t", &[Winner { attempt, staged }], options, &[input], &[])?;
    Ok(staging)
}

/// What a reader of `**/*.parquet` finds, hidden folders included.
fn table(folder: &Path) -> String {
    let found = WalkDir::new(folder).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let files = found.filter(|file| file.extension().is_some_and(|extension| extension == "parquet"));
    let shown = |file: &Path| {
        format!("{}:{}", file.strip_prefix(folder).unwrap().display(), fs::read_to_string(file).unwrap())
    };
    files.map(|file| shown(&file)).collect::<Vec<_>>().join(" ").replace(".parquet", "")
}

fn table_of_three_days(directory: &Path) -> std::path::PathBuf {
    let output = directory.join("table");
    let files = ["day=0/a.parquet", "day=1/a.parquet", "day=1/b.parquet", "day=2/a.parquet"];
    let staging = stage_files(&output, "old", &files, PARTITIONS).unwrap();
    commit(&staging, false).unwrap();
    staging.remove().unwrap();
    output
}

const THREE_DAYS: &str = "day=0/a:old day=1/a:old day=1/b:old day=2/a:old";

#[test]
fn a_successor_replaces_just_the_written_partitions_from_any_point() {
    for renames in 0..=4 {
        let directory = tempfile::tempdir().unwrap();
        let output = table_of_three_days(directory.path());
        let files = ["day=1/c.parquet", "day=2/a.parquet", "day=3/h=1/a.parquet", "_SUCCESS"];
        let staging = stage_files(&output, "new", &files, PARTITIONS).unwrap();
        let disk = staging.store().renamer().unwrap();
        staging.assemble(disk, "t").unwrap();
        assert_eq!(table(&output), THREE_DAYS);

        let manifest = staging.read_manifest("t").unwrap();
        let swaps = staging.swaps(disk, "t", &manifest).unwrap();
        for swap in &swaps[..renames / 2] {
            swap.rename_into_place(true).unwrap();
        }
        if renames % 2 == 1 {
            disk.rename(&swaps[renames / 2].place, &swaps[renames / 2].replaced).unwrap();
        }
        commit(&staging, false).unwrap();
        assert_eq!(table(&output), "day=0/a:old day=1/c:new day=2/a:new day=3/h=1/a:new");
        staging.remove().unwrap();
        assert_eq!(names(&Location::parse(directory.path())), ["table"]);
        assert_eq!(names(&staging.output), ["_SUCCESS", "day=0", "day=1", "day=2", "day=3"]);
    }
}

#[test]
fn when_one_partition_cannot_be_published_the_others_are_put_back() {
    let directory = tempfile::tempdir().unwrap();
    let output = table_of_three_days(directory.path());
    let staging =
        stage_files(&output, "new", &["day=1/c.parquet", "day=15/c.parquet", "day=2/c.parquet"], PARTITIONS)
            .unwrap();
    fs::write(staging.folder.join("partitions/replaced.2").path(), "").unwrap();
    assert!(commit(&staging, false).is_err());
    _ = staging.withdraw("t");
    assert_eq!(table(&output), THREE_DAYS);
}

#[test]
fn a_partition_that_the_job_reads_is_not_replaced() {
    let directory = tempfile::tempdir().unwrap();
    let output = table_of_three_days(directory.path());
    let error = stage_files(&output, "new", &["day=0/c.parquet"], PARTITIONS).err().unwrap();
    assert!(error.to_string().contains("its partition `day=0` holds"), "{error}");
}

#[test]
fn a_table_never_shows_the_uncommitted_or_the_replaced_files_of_one_of_its_partitions() {
    let directory = tempfile::tempdir().unwrap();
    let output = table_of_three_days(directory.path());
    let staging = stage_files(&output.join("day=1"), "new", &["c.parquet"], WriteOptions::default()).unwrap();
    assert_eq!(table(&output), THREE_DAYS);
    staging.assemble(staging.store().renamer().unwrap(), "t").unwrap();
    assert_eq!(table(&output), THREE_DAYS);
    commit(&staging, true).unwrap();
    assert_eq!(table(&output), "day=0/a:old day=1/c:new day=2/a:old");
    staging.remove().unwrap();
    assert_eq!(names(&Location::parse(directory.path())), ["table"]);
}

#[test]
fn a_successor_leaves_a_finished_commit_alone_if_another_job_has_replaced_a_partition_since() {
    let directory = tempfile::tempdir().unwrap();
    let output = table_of_three_days(directory.path());
    let backfill = stage_files(&output, "new", &["day=1/a.parquet", "day=2/a.parquet"], PARTITIONS).unwrap();
    commit(&backfill, false).unwrap();
    commit(&stage_files(&output, "later", &["day=2/b.parquet"], PARTITIONS).unwrap(), false).unwrap();
    commit(&backfill, false).unwrap();
    assert_eq!(table(&output), "day=0/a:old day=1/a:new day=2/b:later");
}

#[test]
fn a_private_partition_is_private_while_it_is_staged_and_afterwards() {
    let directory = tempfile::tempdir().unwrap();
    let output = table_of_three_days(directory.path());
    fs::create_dir(output.join("tenant=a")).unwrap();
    fs::set_permissions(output.join("tenant=a"), fs::Permissions::from_mode(0o700)).unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;

    let staging =
        stage_files(&output, "new", &["tenant=a/day=1/a.parquet", "day=3/a.parquet"], PARTITIONS).unwrap();
    assert_eq!(mode(staging.folder.join("attempt-0-0.files/tenant=a").path()), 0o700);
    commit(&staging, false).unwrap();
    assert_eq!([mode(&output.join("tenant=a/day=1")), mode(&output.join("day=3"))], [0o700, mode(&output)]);
}

#[test]
fn a_partition_that_is_a_link_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let output = table_of_three_days(directory.path());
    std::os::unix::fs::symlink("day=2", output.join("day=latest")).unwrap();
    let error = stage_files(&output, "new", &["day=latest/a.parquet"], PARTITIONS).err().unwrap();
    assert!(error.to_string().contains("day=latest: it is a link"), "{error}");
}

#[test]
fn a_partition_with_other_keys_than_the_table_s_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let output = table_of_three_days(directory.path());
    commit(&stage_files(&output, "deep", &["day=3/h=1/a.parquet"], PARTITIONS).unwrap(), false).unwrap();
    for (run, file, existing) in [
        ("more", "day=1/h=1/a.parquet", "day=1"),
        ("two-more", "day=1/h=1/m=1/a.parquet", "day=1"),
        ("fewer", "day=3/a.parquet", "day=3/h=1"),
    ] {
        let error = stage_files(&output, run, &[file], PARTITIONS).err().unwrap();
        assert!(error.to_string().contains(&format!("`{existing}` has other keys")), "{error}");
    }
}
