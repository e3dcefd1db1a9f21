//! Compares each operator with its plain iterator version. The end-to-end suite also runs this through the launcher.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use fastrand::Rng;
use launcher_sdk::{Context, Dataset, Result};

type Pair = (String, i64);

/// Datasets, each with the records that it should have. They all run as one job.
struct Cases {
    context: Context,
    actual: Vec<Dataset<(usize, String)>>,
    expected: Vec<Expected>,
}

struct Expected {
    name: &'static str,
    order: Order,
    records: Vec<String>,
}

#[derive(PartialEq)]
enum Order {
    Same,
    Any,
}

impl Cases {
    fn add<T: Debug + 'static>(
        &mut self,
        name: &'static str,
        order: Order,
        actual: Dataset<T>,
        plain: impl IntoIterator<Item = T>,
    ) {
        let case = self.context.broadcast(self.actual.len()).expect("a number survives its encoding");
        self.actual.push(actual.map(move |record| (*case, format!("{record:?}"))));
        let records = plain.into_iter().map(|record| format!("{record:?}")).collect();
        self.expected.push(Expected { name, order, records });
    }

    fn check(self, seed: u64) -> Result {
        let union = self.actual.into_iter().reduce(|all, next| all.union(&next)).ok_or("no cases")?;
        let all = union.collect()?;
        for (case, Expected { name, order, records: mut expected }) in self.expected.into_iter().enumerate() {
            let mut actual: Vec<_> =
                all.iter().filter(|(owner, _)| *owner == case).map(|(_, record)| record.clone()).collect();
            if order == Order::Any {
                actual.sort();
                expected.sort();
            }
            assert_eq!(actual, expected, "{name}, seed {seed}");
        }
        Ok(())
    }
}

/// Random pairs with few distinct keys, which contain every byte that the shuffle's lines must escape.
fn pairs(random: &mut Rng) -> Vec<Pair> {
    let len = [0, 1, 7, 150][random.usize(..4)];
    let pair = |_| {
        let key = (0..random.usize(..3))
            .map(|_| ['\0', '\x08', '\t', '\n', '\x0b', '\x0c', 'é'][random.usize(..7)]);
        (key.collect(), random.i64(-12..12) << (8 * random.u32(..2)))
    };
    (0..len).map(pair).collect()
}

pub fn check(context: &Context, seed: u64) -> Result {
    use Order::{Any, Same};
    let mut random = Rng::with_seed(seed);
    let left = pairs(&mut random);
    let right = pairs(&mut random);
    let tasks = random.u32(1..5);
    context.configure("parallelism.default", random.u32(1..4));
    let ours = context.parallelize(left.clone()).parallelism(tasks);
    let theirs = context.parallelize(right.clone());
    let plain = || left.clone().into_iter();
    let mut cases = Cases { context: context.clone(), actual: Vec::new(), expected: Vec::new() };

    let swap = |(key, value): Pair| (value, key);
    let is_even = |(_, value): &Pair| value % 2 == 0;
    let letters = |(key, _): Pair| key.chars().collect::<Vec<_>>();
    cases.add("map", Same, ours.map(swap), plain().map(swap));
    cases.add("try_map", Same, ours.try_map(|(_, n)| i16::try_from(n)), plain().map(|(_, n)| n as i16));
    cases.add("filter", Same, ours.filter(is_even), plain().filter(is_even));
    cases.add("flat_map", Same, ours.flat_map(letters), plain().flat_map(letters));
    let keyed = ours.key_by(is_even).map_values(swap);
    cases.add("key_by", Same, keyed, plain().map(|pair| (is_even(&pair), swap(pair))));
    let start = |task: u32| left.len() * task as usize / tasks as usize;
    let firsts = (0..tasks).map(|task| left[start(task)..start(task + 1)].first().cloned());
    cases.add("map_partitions", Same, ours.map_partitions(|mut records| [records.next()]), firsts);
    cases.add("union", Same, ours.union(&theirs).union(&ours), plain().chain(right.clone()).chain(plain()));
    cases.add("repartition", Any, ours.repartition(3), plain());
    cases.add("partitions", Same, theirs.repartition(tasks).map_partitions(|_| [()]), (0..tasks).map(drop));
    cases.add(
        "distinct",
        Any,
        ours.union(&theirs).distinct(),
        plain().chain(right.clone()).collect::<BTreeSet<_>>(),
    );
    let offset = context.broadcast(random.i64(..1_000) / 2)?;
    let shifted: Vec<_> = plain().map(|(_, value)| value + *offset).collect();
    cases.add("broadcast", Same, ours.map(move |(_, value)| value + *offset), shifted);

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in plain() {
        groups.entry(key).or_default().push(value);
    }
    let sums = groups.iter().map(|(key, values)| (key.clone(), values.iter().sum()));
    cases.add("reduce_by_key", Any, ours.reduce_by_key(|a, b| a + b), sums);
    let ordered = |mut values: Vec<i64>| {
        values.sort();
        values
    };
    let grouped = groups.into_iter().map(|(key, values)| (key, ordered(values)));
    cases.add("group_by_key", Any, ours.group_by_key().map_values(ordered), grouped);

    let matches =
        |key: &str| right.iter().filter(|(other, _)| other == key).map(|(_, value)| Some(*value)).collect();
    let outer = plain().flat_map(|(key, value)| {
        let mut partners: Vec<_> = matches(&key);
        partners.resize(partners.len().max(1), None);
        partners.into_iter().map(move |partner| (key.clone(), (value, partner)))
    });
    cases.add("left_join", Any, ours.left_join(&theirs), outer.clone());
    let inner = outer.filter_map(|(key, (value, partner))| Some((key, (value, partner?))));
    cases.add("join", Any, ours.join(&theirs), inner);

    let mut sorted: Vec<_> = plain().chain(right.clone()).collect();
    let by_text = |(key, value): &Pair| (Reverse(key.clone()), *value);
    sorted.sort_by_key(by_text);
    cases.add("sort by text", Same, ours.union(&theirs).sort_by_key(by_text), sorted.clone());
    let by_list =
        |(key, value): &Pair| ((*value > 0).then_some(*value % 3), key.clone().into_bytes(), Reverse(*value));
    sorted.sort_by_key(by_list);
    cases.add("sort by a list", Same, ours.union(&theirs).sort_by_key(by_list).parallelism(4), sorted);
    let inverse = |(_, value): Pair| 1.0 / value as f64;
    let mut floats: Vec<_> = plain().map(inverse).collect();
    floats.sort_by(f64::total_cmp);
    cases.add("sort by a float", Same, ours.map(inverse).sort_by_key(|&float| float), floats);

    let counter = context.counter("sum");
    let before = counter.value()?;
    let adder = counter.clone();
    cases.add("counter", Same, ours.map(move |(_, value)| adder.add(value)), plain().map(drop));
    cases.check(seed)?;
    assert_eq!(
        counter.value()? - before,
        plain().map(|(_, value)| value).sum::<i64>(),
        "counter, seed {seed}"
    );
    assert_eq!(ours.union(&theirs).count()?, (left.len() + right.len()) as u64, "count, seed {seed}");
    Ok(())
}
