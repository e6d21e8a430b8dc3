//! Weights by key, in bounded memory.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::hash::Hash;

/// Keeps at most `LIMIT` keys. When full it drops the lighter half, so the heavy ones stay right.
#[derive(Clone, Debug)]
pub struct Tally<K, const LIMIT: usize> {
    weights: IndexMap<K, f64, FxBuildHasher>,
    total: f64,
}

impl<K, const LIMIT: usize> Default for Tally<K, LIMIT> {
    fn default() -> Self {
        Self { weights: IndexMap::default(), total: 0.0 }
    }
}

impl<K: Hash + Eq, const LIMIT: usize> Tally<K, LIMIT> {
    pub fn add(&mut self, key: K, weight: f64) {
        if self.weights.len() >= LIMIT && !self.weights.contains_key(&key) {
            self.weights.sort_by(|_, a, _, b| b.total_cmp(a));
            self.weights.truncate(LIMIT / 2);
        }
        *self.weights.entry(key).or_default() += weight;
        self.total += weight;
    }

    /// With what has been dropped.
    pub fn total(&self) -> f64 {
        self.total
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, f64)> + Clone {
        self.weights.iter().map(|(key, weight)| (key, *weight))
    }
}

/// Entries that are alike in one respect.
pub struct Class<'a, K> {
    /// The heaviest of them.
    pub example: &'a K,
    pub weight: f64,
}

/// Heaviest first.
pub fn classes<'a, K, C: Hash + Eq>(
    entries: impl Iterator<Item = (&'a K, f64)>,
    class_of: impl Fn(&'a K) -> C,
) -> Vec<Class<'a, K>> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut classes = IndexMap::<_, _, FxBuildHasher>::default();
    for (example, weight) in entries {
        classes.entry(class_of(example)).or_insert(Class { example, weight: 0.0 }).weight += weight;
    }
    let mut classes: Vec<_> = classes.into_values().collect();
    classes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    classes
}
