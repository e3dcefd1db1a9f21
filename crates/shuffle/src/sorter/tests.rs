use super::*;

fn sort(input: &[u8], budget: usize, idle_cores: usize) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let mut sorter = Sorter::new(directory.path(), budget, Cores::new(idle_cores));
    for chunk in input.chunks(61) {
        sorter.write_all(chunk).unwrap();
    }
    let mut output = Vec::new();
    assert_eq!(sorter.bytes_to_spill(), if budget < input.len() { input.len() as u64 } else { 0 });
    sorter.finish(&mut output).unwrap();
    output
}

/// Keys that share long beginnings, with the bytes that a prefix can mistake for a key's end.
fn tricky_records(count: usize) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(3);
    let beginnings: [&[u8]; 5] = [b"", b"1234567", b"12345678", &[0xff; 16], &[b'x'; 300]];
    let mut records = Vec::new();
    for _ in 0..count {
        let mut record = beginnings[random.usize(..5)].to_vec();
        record.extend((0..random.usize(..14)).map(|_| b"\0\x01\tab\xff"[random.usize(..6)]));
        records.push(record);
    }
    records
}

fn in_order(mut records: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    records.sort_by_cached_key(|record| {
        record.splitn(2, |&byte| byte == b'\t').map(Vec::from).collect::<Vec<_>>()
    });
    records
}

fn lines(records: &[Vec<u8>]) -> Vec<u8> {
    records.iter().flat_map(|record| [record.as_slice(), b"\n"]).collect::<Vec<_>>().concat()
}

#[test]
fn records_of_one_key_stay_together_even_beside_bytes_below_tab() {
    assert_eq!(sort(b"a\x01\na\t2\na\0\na\na\t1", 1 << 20, 0), b"a\na\t1\na\t2\na\0\na\x01\n");
}

#[test]
fn every_budget_and_any_number_of_helpers_give_the_same_order() {
    for (count, budgets) in [(1_000, [30, 10_000]), (15_000, [600_000, 1 << 21])] {
        let records = tricky_records(count);
        let input = lines(&records);
        let expected = lines(&in_order(records));
        for budget in budgets {
            for idle_cores in [0, 1, 8] {
                assert!(sort(&input, budget, idle_cores) == expected, "budget {budget}, {idle_cores} cores");
            }
        }
    }
}

#[test]
fn a_record_may_be_longer_than_a_frame_and_than_the_budget() {
    let records: Vec<_> = b"dbeac".iter().flat_map(|&letter| [vec![letter; 150_000], vec![letter]]).collect();
    assert!(sort(&lines(&records), 100_000, 2) == lines(&in_order(records)));
}

#[test]
fn only_the_ranges_that_exceed_the_budget_are_spilled() {
    let records = in_order(tricky_records(30_000));
    let directory = tempfile::tempdir().unwrap();
    for idle_cores in [0, 3] {
        let mut sorter = Sorter::new(directory.path(), 1 << 20, Cores::new(idle_cores));
        let mut output = Vec::new();
        let mut spilled = Vec::new();
        for ends in [0, 0, 10, 3_000, 6_000, 15_000, 15_001, 24_000, 24_300, 30_000].windows(2) {
            let mut range = records[ends[0]..ends[1]].to_vec();
            fastrand::Rng::with_seed(4).shuffle(&mut range);
            sorter.write_all(&lines(&range)).unwrap();
            if sorter.bytes_to_spill() > 0 {
                spilled.push(ends[0]);
            }
            sorter.end_range(&mut output).unwrap();
        }
        sorter.finish(&mut output).unwrap();
        assert!(output == lines(&records));
        // Only this range has the records of over 300 bytes.
        assert_eq!(spilled, [15_001]);
    }
}

#[test]
fn a_large_sort_takes_an_idle_core_and_gives_it_back() {
    struct Watcher(Cores, bool);
    impl Write for Watcher {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.1 |= self.0.take_idle().is_none();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let directory = tempfile::tempdir().unwrap();
    let cores = Cores::new(1);
    let mut sorter = Sorter::new(directory.path(), 1 << 20, cores.clone());
    sorter.write_all(&lines(&tricky_records(30_000))).unwrap();
    let mut watcher = Watcher(cores.clone(), false);
    sorter.finish(&mut watcher).unwrap();
    assert!(watcher.1, "no helper has merged");
    assert!((0..10_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        cores.take_idle().is_some()
    }));
}
