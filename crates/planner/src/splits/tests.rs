//! Tests that cut files into splits, and read them back as tasks do.

use std::io::Write;

use launcher_model::{Compression, DraftPlan, DraftStage, Header, Location, Source};
use launcher_storage::{OnDisk, ReadLog, Store, Stores, TaskInput, list_on_disk};

use super::*;

fn save(path: &Path, content: &[u8]) -> InputFile {
    let compression = match Codec::of_name(path.to_str().unwrap()) {
        Some(Codec::Gzip) => Some(Compression::Gzip),
        Some(Codec::Zstd) => Some(Compression::Zstd),
        _ => None,
    };
    let mut file =
        launcher_storage::compressed(OnDisk.create(&Location::parse(path)).unwrap(), compression).unwrap();
    file.write_all(content).and_then(|()| file.finish()).unwrap();
    list_on_disk(Path::new("/"), path.to_str().unwrap()).unwrap().remove(0)
}

fn stdins(source: FileSource, parallelism: Option<u32>, split_bytes: u64) -> io::Result<Vec<Vec<u8>>> {
    let stage = DraftStage { source: Source::Files(source), parallelism, ..DraftStage::default() };
    let mut draft = DraftPlan { stages: vec![stage], ..DraftPlan::default() };
    crate::resolve::list_and_cut(&mut draft, &Stores::from_environment(), split_bytes).unwrap();
    let plan = crate::resolve::count(draft, 1).unwrap();
    let source = plan.stages[0].source.files().unwrap();
    let stdin = |task| {
        let input = TaskInput::new(
            &Stores::from_environment(),
            source,
            &source.splits[task as usize],
            Path::new(""),
            &ReadLog::default(),
        );
        let mut read = input.repeated_header()?;
        input.copy_records(&read.clone(), &mut read).map(|_| read)
    };
    (0..plan.stages[0].tasks).map(stdin).collect()
}

#[test]
fn every_line_is_read_once_however_files_are_cut() {
    let directory = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..300 {
        let header = [None, Some(Header::Skip), Some(Header::Repeat)][random.usize(..3)];
        let (mut files, mut expected) = (Vec::new(), Vec::new());
        for name in 0..random.usize(1..4) {
            let body: Vec<u8> = (0..random.usize(..30)).map(|_| b"a\xff,\n"[random.usize(..4)]).collect();
            let top = header.map_or(&b""[..], |_| [&b"x,y\n"[..], b"\xef\xbb\xbfx,y\n"][random.usize(..2)]);
            let path = directory.path().join(format!("{name}{}", ["", "", ".GZ", ".zst"][random.usize(..4)]));
            files.push(save(&path, &[top, &body].concat()));
            File::options().append(true).open(path).unwrap().write_all(b"appended later").unwrap();
            expected.extend(&body);
            if body.last().is_some_and(|&last| last != b'\n') {
                expected.push(b'\n');
            }
        }
        let source = FileSource {
            files,
            reading: Reading::Lines { header, split: random.u8(..4) > 0, format: None, escape: false },
            ..FileSource::default()
        };
        for parallelism in [None, Some(random.u32(1..40))] {
            let stdins = stdins(source.clone(), parallelism, random.u64(1..12)).unwrap();
            assert!(parallelism.is_none_or(|tasks| stdins.len() == tasks as usize));
            let top: &[u8] = if header == Some(Header::Repeat) { b"x,y\n" } else { b"" };
            let bodies: Vec<_> = stdins.iter().map(|stdin| stdin.strip_prefix(top).unwrap()).collect();
            assert_eq!(bodies.concat(), expected);
        }
    }
}

#[test]
fn a_compressed_file_that_is_cut_anywhere_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["a.gz", "a.zst"] {
        let whole = save(&directory.path().join(name), &b"some line\n".repeat(50));
        for len in 0..whole.len {
            let source = FileSource {
                files: vec![InputFile { len, stamp: None, ..whole.clone() }],
                ..FileSource::default()
            };
            let error = stdins(source, Some(2), 100).unwrap_err().to_string();
            assert!(
                error.starts_with(&whole.path.to_string()) && error.contains("is truncated"),
                "{len}: {error}"
            );
        }
    }
}

#[test]
fn files_that_cannot_be_split_are_grouped_by_size_and_leave_no_task_idle() {
    let shares = |lens: &[u64], tasks| {
        let files = lens.iter().map(|&len| InputFile::new(Location::parse("a.gz"), len));
        let shares = share_evenly(&FileSource { files: files.collect(), ..FileSource::default() }, tasks);
        shares.iter().map(Vec::len).collect::<Vec<_>>()
    };
    assert_eq!(shares(&[1, 1, 1, 100], 4), [1, 1, 1, 1]);
    assert_eq!(shares(&[100, 10, 10, 10, 10], 3), [1, 2, 2]);
    assert_eq!(shares(&[5, 0], 3), [1, 1, 0]);
}

/// Returns each task's mebibytes, for files of these names and sizes.
fn suited(files: &[(&str, u64)], slots: u32, joins_files: bool) -> Vec<u64> {
    let files = files.iter().map(|&(name, mebibytes)| InputFile::new(Location::parse(name), mebibytes << 20));
    let source = FileSource { files: files.collect(), ..FileSource::default() };
    let shares = cut_to_suit(&source, &AutoCut { sizes: 16 << 20..=128 << 20, slots, joins_files });
    let bytes = |share: &Vec<Split>| share.iter().map(|split| split.end - split.start).sum::<u64>();
    assert_eq!(shares.iter().map(bytes).sum::<u64>(), source.files.iter().map(|file| file.len).sum::<u64>());
    shares.iter().map(|share| bytes(share) >> 20).collect()
}

#[test]
fn splits_grow_with_the_input_and_small_files_are_joined() {
    assert_eq!(suited(&[("a", 32)], 2, true), [16; 2]);
    assert_eq!(suited(&[("a", 800)], 2, true), [100; 8]);
    assert_eq!(suited(&[("a", 1_500)], 3, true), [125; 12]);
    assert_eq!(suited(&[("a", 3); 7], 2, true), [12, 9]);
    assert_eq!(suited(&[("a", 3); 7], 2, false), [3; 7]);
    assert_eq!(suited(&[("a.gz", 3), ("b.gz", 3), ("c.gz", 500)], 2, true), [6, 500]);
}
