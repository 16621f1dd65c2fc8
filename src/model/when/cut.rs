//! The labels and annotations that an expression sees, where some are cut from the record.
//!
//! A digest tells whether a key exists, and whether its value equals some text. minijinja has no hook for
//! every other use of a value, so each cut value that it is handed counts as needed until `answer` has met it.

use std::{collections::BTreeMap, sync::Arc};

use minijinja::{
    Error, ErrorKind, Value,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};
use parking_lot::Mutex;

use crate::model::cut::{CutEntries, Found, Metadata};

/// Words for each thing that one evaluation has asked for, and the record lacks.
#[derive(Clone, Debug, Default)]
pub(super) struct Needs(Arc<Mutex<Vec<Option<String>>>>);

#[derive(Debug)]
struct CutMap {
    kept: BTreeMap<String, String>,
    cut: CutEntries,
    needs: Needs,
}

#[derive(Debug)]
struct CutValue {
    key: String,
    map: Arc<CutMap>,
    /// Its place in the needs.
    need: usize,
}

impl Needs {
    pub(super) fn map(&self, Metadata { kept, cut, .. }: Metadata<'_>) -> Value {
        Value::from_object(CutMap { kept: kept.clone(), cut: cut.clone(), needs: self.clone() })
    }

    /// Why the result cannot be trusted, if it cannot.
    pub(super) fn unmet(&self) -> Option<String> {
        let needs = self.0.lock();
        needs.iter().flatten().next().map(|what| format!("it needs {what}, which the pod's record lacks"))
    }

    fn add(&self, what: String) -> usize {
        let mut needs = self.0.lock();
        needs.push(Some(what));
        needs.len() - 1
    }
}

impl CutMap {
    fn metadata(&self) -> Metadata<'_> {
        Metadata::new(&self.kept, &self.cut)
    }
}

impl Object for CutMap {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        let need = || self.needs.add(format!("the value of {key:.317}"));
        match self.metadata().get(key) {
            Found::Absent => None,
            Found::Kept(value) => Some(value.into()),
            Found::Cut(_) => {
                Some(Value::from_object(CutValue { key: key.into(), map: self.clone(), need: need() }))
            }
            Found::Unknown => {
                need();
                None
            }
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let Some(keys) = self.metadata().keys() else {
            self.needs.add("every key".into());
            return Enumerator::Empty;
        };
        let mut keys: Vec<Value> = keys.map(Value::from).collect();
        keys.sort_unstable();
        Enumerator::Values(keys)
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !self.kept.is_empty() || !self.cut.is_empty()
    }
}

impl Object for CutValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// The result of a test, if it is about a cut value.
pub(super) fn answer(test: &str, arguments: &[Value]) -> Option<Result<bool, Error>> {
    if let ("in", [key, map]) = (test, arguments)
        && let Some(map) = map.downcast_object_ref::<CutMap>()
        && let Some(Found::Cut(_)) = key.as_str().map(|key| map.metadata().get(key))
    {
        return Some(Ok(true));
    }
    let is_cut = |value: &Value| value.downcast_object_ref::<CutValue>().is_some();
    let CutValue { key, map, need } = arguments.iter().find_map(Value::downcast_object_ref)?;
    let equals = |other: &Value| other.as_str().is_some_and(|text| map.metadata().get(key).is(key, text));
    let holds = match (test, arguments) {
        ("defined" | "string", _) => true,
        ("missing" | "none" | "undefined", _) => false,
        ("eq", [a, b]) if is_cut(a) != is_cut(b) => equals(a) || equals(b),
        ("in", [_, list]) if list.kind() == ValueKind::Seq => list.try_iter().ok()?.any(|item| equals(&item)),
        _ => {
            // It may have been met before, in a chain of comparisons.
            map.needs.add(format!("the value of {key}"));
            return Some(Err(Error::from(ErrorKind::InvalidOperation)));
        }
    };
    map.needs.0.lock()[*need] = None;
    Some(Ok(holds))
}
