//! The wide steps. Each ends its input's stage and begins another.

use std::hash::Hash;
use std::io::{self, Write};
use std::rc::Rc;

use super::{Dataset, Records};
use crate::codec::{self, Data, Encoder, Groups, decode_or_fail};
use crate::combiner::{Pairs, combine};
use crate::graph::{Exchange, FusedStage, Origin, Step};
use crate::task::Input;
use crate::{SortKey, current_task};

/// The first byte of a value in a join. The right side sorts first, so only it must be held in memory.
const RIGHT: u8 = 0;
const LEFT: u8 = 1;

impl<T: Data> Dataset<T> {
    /// Shuffles the branches of a union into one stage.
    pub(super) fn in_one_stage(&self, step: Step) -> Self {
        if self.branches.len() == 1 {
            return self.clone();
        }
        let origin = Origin::Stages(self.close(step, write_values), Exchange::Rebalance);
        Self::new(&self.context, origin, step, codec::values)
    }

    /// Deals the records out evenly over so many tasks.
    #[track_caller]
    pub fn repartition(&self, tasks: u32) -> Self {
        let step = Step::here("repartition");
        let origin = Origin::Stages(self.close(step, write_values), Exchange::Rebalance);
        Self::new(&self.context, origin, step, codec::values).parallelism(tasks)
    }

    /// A total order: within each partition, and from each to the next. Ties are in no particular order.
    #[track_caller]
    pub fn sort_by_key<K: SortKey>(&self, key_of: impl Fn(&T) -> K + Clone + 'static) -> Self {
        let step = self.context.step("sort_by_key", &key_of);
        let parents = self.close(step, move |mut records, output| {
            let mut encoder = Encoder::default();
            let mut key = Vec::new();
            records.try_for_each(|record| {
                key.clear();
                key_of(&record).append_to(&mut key);
                encoder.bytes(&key).end_key().value(&record)?.end_line(output)
            })
        });
        Self::new(&self.context, Origin::Stages(parents, Exchange::Range), step, codec::values)
    }

    /// Each record once.
    #[track_caller]
    pub fn distinct(&self) -> Self
    where
        T: Hash + Eq,
    {
        let step = Step::here("distinct");
        let parents = self.combining().close(step, |records, output| {
            combine(records.map(|record| (record, ())), |(), ()| (), task_memory(), output)
        });
        self.by_key(step, parents, |groups| {
            let record = groups.next_key()?;
            // The values are all `()`, but they must be read to reach the next key.
            for () in groups.values() {}
            Some(record)
        })
    }
}

/// Keys are equal if they are serialized alike.
impl<K: Data + Hash + Eq, V: Data> Dataset<(K, V)> {
    /// One value for each key. It is applied before the shuffle too, so `reduce` must be associative and commutative.
    #[track_caller]
    pub fn reduce_by_key(&self, reduce: impl Fn(V, V) -> V + Clone + 'static) -> Self {
        let step = self.context.step("reduce_by_key", &reduce);
        let reduce = Rc::new(reduce);
        let map_side_reduce = reduce.clone();
        let parents = self
            .combining()
            .close(step, move |pairs, output| combine(pairs, &*map_side_reduce, task_memory(), output));
        self.by_key(step, parents, move |groups| {
            Some((groups.next_key()?, groups.values().reduce(&*reduce)?))
        })
    }

    /// All values of each key, in no particular order. Those of one key must fit in memory.
    #[track_caller]
    pub fn group_by_key(&self) -> Dataset<(K, Vec<V>)> {
        let step = Step::here("group_by_key");
        let parents = self.close(step, |pairs, output| write_pairs(pairs, &[], output));
        self.by_key(step, parents, |groups| Some((groups.next_key()?, groups.values().collect())))
    }

    /// Each pair of values with the same key. Those of one key in `other` must fit in memory.
    #[track_caller]
    pub fn join<W: Data + Clone>(&self, other: &Dataset<(K, W)>) -> Dataset<(K, (V, W))>
    where
        K: Clone,
        V: Clone,
    {
        self.pair_with(other, Step::here("join"), |right| right)
    }

    /// Like [`join`](Self::join), but it also keeps the records that have no match in `other`.
    #[track_caller]
    pub fn left_join<W: Data + Clone>(&self, other: &Dataset<(K, W)>) -> Dataset<(K, (V, Option<W>))>
    where
        K: Clone,
        V: Clone,
    {
        self.pair_with(other, Step::here("left_join"), |right| {
            if right.is_empty() { vec![None] } else { right.into_iter().map(Some).collect() }
        })
    }

    /// Joins with `other`. `partners` turns a key's right values into those that each left value is paired with.
    fn pair_with<W: Data, P: Clone + 'static>(
        &self,
        other: &Dataset<(K, W)>,
        step: Step,
        partners: fn(Vec<W>) -> Vec<P>,
    ) -> Dataset<(K, (V, P))>
    where
        K: Clone,
        V: Clone,
    {
        let parents = [self.join_side(LEFT, step), other.join_side(RIGHT, step)].concat();
        Dataset::new(&self.context, Origin::Stages(parents, Exchange::Hash), step, move |input| {
            match_left_records::<K, V, W, P>(input, partners).flat_map(
                |LeftRecord { key, value, partners }| {
                    let copies = std::iter::repeat_n((key, value), partners.len()).enumerate();
                    copies.map(move |(index, (key, value))| (key, (value, partners[index].clone())))
                },
            )
        })
    }

    fn join_side(&self, side: u8, step: Step) -> &[Rc<FusedStage>] {
        self.join_sides[usize::from(side)]
            .get_or_init(|| self.close(step, move |pairs, output| write_pairs(pairs, &[side], output)))
    }
}

impl<K: 'static, V: 'static> Dataset<(K, V)> {
    /// Turns each value into another, and keeps its key.
    #[track_caller]
    pub fn map_values<W: 'static>(&self, f: impl Fn(V) -> W + Clone + 'static) -> Dataset<(K, W)> {
        self.add_step(self.context.step("map_values", &f), f, |pairs, f| {
            pairs.map(move |(key, value)| (key, f(value)))
        })
    }
}

impl<T: 'static> Dataset<T> {
    /// Like [`flat_map`](Self::flat_map) followed by [`reduce_by_key`](Self::reduce_by_key), but `f` adds its pairs
    /// with borrowed keys. So a word count allocates nothing for a word.
    ///
    /// ```
    /// # let context = launcher_sdk::Context::local();
    /// let lines = context.parallelize(["to be", "or not to be"].map(String::from));
    /// let counts = lines.flat_reduce_by_key(
    ///     |line, pairs| line.split(' ').for_each(|word| pairs.add(word, 1)),
    ///     |a: u64, b| a + b,
    /// );
    /// assert!(counts.collect()?.contains(&("be".to_owned(), 2)));
    /// # Ok::<(), launcher_sdk::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_reduce_by_key<K, V, F, Reduce>(&self, f: F, reduce: Reduce) -> Dataset<(K, V)>
    where
        K: Data + Hash + Eq,
        V: Data,
        F: Fn(T, &mut Pairs<'_, K, V, &Reduce>) + Clone + 'static,
        Reduce: Fn(V, V) -> V + Clone + 'static,
    {
        let functions = (f, reduce);
        let step = self.context.step("flat_reduce_by_key", &functions);
        let functions = Rc::new(functions);
        let map_side = functions.clone();
        let parents = self.combining().close(step, move |records, output| {
            let (f, reduce) = &*map_side;
            let mut pairs = Pairs::new(reduce, task_memory(), output);
            records.for_each(|record| f(record, &mut pairs));
            pairs.drain()
        });
        self.by_key(step, parents, move |groups| {
            Some((groups.next_key()?, groups.values().reduce(&functions.1)?))
        })
    }

    fn combining(&self) -> Self {
        self.with_description(|stage| stage.combines = true)
    }
    /// Shuffles `parents` by hash. Each call of `next` reads one key with all its values, and makes one record.
    fn by_key<U: 'static>(
        &self,
        step: Step,
        parents: Vec<Rc<FusedStage>>,
        next: impl Fn(&mut Groups) -> Option<U> + Clone + 'static,
    ) -> Dataset<U> {
        Dataset::new(&self.context, Origin::Stages(parents, Exchange::Hash), step, move |input| {
            let mut groups = Groups::new(input);
            let next = next.clone();
            std::iter::from_fn(move || next(&mut groups))
        })
    }
}

/// A record from the left side of a join, with the values that it is to be paired with.
struct LeftRecord<K, V, P> {
    key: K,
    value: V,
    partners: Rc<Vec<P>>,
}

/// Reads a join's sorted input, in which each key's right values come before its left values.
fn match_left_records<K: Data + Clone, V: Data, W: Data, P>(
    input: Input,
    partners_of: fn(Vec<W>) -> Vec<P>,
) -> impl Iterator<Item = LeftRecord<K, V, P>> {
    let mut groups = Groups::new(input);
    let mut key: Option<K> = None;
    let mut right_values = Vec::new();
    let mut partners = None;
    std::iter::from_fn(move || {
        loop {
            match groups.next_value() {
                None => {
                    key = Some(groups.next_key()?);
                    right_values = Vec::new();
                    partners = None;
                }
                Some([RIGHT, value @ ..]) => right_values.push(decode_or_fail(value)),
                Some(tagged) => {
                    let partners = partners
                        .get_or_insert_with(|| Rc::new(partners_of(std::mem::take(&mut right_values))));
                    return Some(LeftRecord {
                        key: key.clone()?,
                        value: decode_or_fail(&tagged[1..]),
                        partners: Rc::clone(partners),
                    });
                }
            }
        }
    })
}

pub(super) fn write_values<T: Data>(mut records: Records<T>, output: &mut dyn Write) -> io::Result<()> {
    let mut encoder = Encoder::default();
    records.try_for_each(|record| encoder.value(&record)?.end_line(output))
}

fn write_pairs<K: Data, V: Data>(
    mut pairs: Records<(K, V)>,
    tag: &[u8],
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut encoder = Encoder::default();
    pairs.try_for_each(|(key, value)| {
        encoder.value(&key)?.end_key().bytes(tag).value(&value)?.end_line(output)
    })
}

fn task_memory() -> usize {
    current_task().map_or(0, |task| task.memory as usize)
}
