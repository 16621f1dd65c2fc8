//! The type of a part of an expression, as far as it is known before any pod is.

use minijinja::{
    Value, context,
    machinery::ast::CallArg,
    value::{Serde, ValueKind},
};

use super::{WhenError, invalid, operations::require};
use crate::{model::samples, util::text};

/// Stands for every key of a map whose keys are the pod's own.
const ANY_KEY: &str = "*";
const KEY_EXAMPLE: &str = "write a key with `-`, `.` or `/` like pod.labels['app.kubernetes.io/name']";

/// An example of a value of the type, or a missing value if that is unknown.
#[derive(Clone, Default)]
pub(super) struct Shape(pub Value);

impl Shape {
    pub(super) fn of(example: impl Into<Value>) -> Self {
        Self(example.into())
    }

    pub(super) fn variable(name: &str) -> Result<(&'static str, Self), WhenError> {
        let [texts, numbers] = [Value::from(""), 0.into()].map(|value| Value::from_pairs([(ANY_KEY, value)]));
        let pod = context! {
            labels => &texts, annotations => &texts, requests => &numbers, limits => &numbers,
            claims => vec![""], cgroup => "", reason => "", ..Value::from(Serde(samples::failed()))
        };
        match name {
            "pod" => Ok(("pod", Self(pod))),
            "node" => Ok(("node", Self::of(""))),
            "range" => Ok(("range", Self::default())),
            _ => invalid(format!(
                "`{name}` is undefined; use `pod` or `node`, put text in quotes, and {KEY_EXAMPLE}"
            )),
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self.noun().is_some() { self } else { other }
    }

    /// Of a value that may be either.
    pub(super) fn if_like(self, other: &Self) -> Self {
        if self.noun() == other.noun() { self } else { Self::default() }
    }

    pub(super) fn list(self) -> Self {
        Self::of(vec![self.0])
    }

    pub(super) fn list_item(&self) -> Self {
        if self.0.kind() == ValueKind::Seq { self.item() } else { Self::default() }
    }

    pub(super) fn item(&self) -> Self {
        let key = if self.0.kind() == ValueKind::Seq { Value::from(0) } else { ANY_KEY.into() };
        Self(self.0.get_item(&key).unwrap_or_default())
    }

    pub(super) fn field(&self, name: &str) -> Result<Self, WhenError> {
        let field =
            [name, ANY_KEY].into_iter().flat_map(|key| self.0.get_attr(key)).find(|at| !at.is_undefined());
        match (field, self.noun()) {
            (field @ Some(_), _) | (field, None) => Ok(Self(field.unwrap_or_default())),
            (_, Some("a map")) => {
                let known: Vec<String> = self.0.try_iter().into_iter().flatten().map(String::from).collect();
                invalid(match text::nearest(name, known.iter().map(String::as_str)) {
                    Some(nearest) => format!("there is no field `{name}`; did you mean `{nearest}`?"),
                    None => format!("there is no field `{name}`; use one of {}", known.join(", ")),
                })
            }
            (_, Some("a list")) => {
                invalid(format!("a list has no field `{name}`; take an item, or use a filter"))
            }
            (_, Some(noun)) => invalid(format!("{noun} has no field `{name}`; {KEY_EXAMPLE}")),
        }
    }

    /// The result of a filter. It also checks the names that the filter gets as text.
    pub(super) fn filtered(self, filter: &str, arguments: &[CallArg<'_>]) -> Result<Self, WhenError> {
        let literal = |argument: &CallArg<'_>| match argument {
            CallArg::Pos(value) | CallArg::Kwarg(_, value) => value.as_const()?.as_str().map(str::to_owned),
            _ => None,
        };
        let at = |index| arguments.get(index).filter(|at| matches!(at, CallArg::Pos(_))).and_then(literal);
        let named =
            arguments.iter().find(|at| matches!(at, CallArg::Kwarg("attribute", _))).and_then(literal);
        let (path, kind, called) = match filter {
            "selectattr" | "rejectattr" => (at(0), "test", at(1)),
            "select" | "reject" => (None, "test", at(0)),
            _ => (named, "filter", at(0).filter(|_| filter == "map")),
        };
        require("filter", filter).and(called.map_or(Ok(()), |name| require(kind, &name)))?;
        // Such as `last.reason` or `ports.0`.
        let step = |of: Self, name: &str| name.parse::<usize>().map_or(of.field(name), |_| Ok(of.item()));
        let attribute = path.map(|path| path.split('.').try_fold(self.item(), step)).transpose()?;
        Ok(match filter {
            "int" | "float" | "length" | "count" | "sum" | "abs" | "round" => Self::of(0),
            "lower" | "upper" | "trim" | "string" | "replace" | "join" => Self::of(""),
            // Of a map, the rest give its keys.
            _ if self.0.kind() != ValueKind::Seq => Self::default(),
            "select" | "reject" | "selectattr" | "rejectattr" | "sort" | "reverse" | "unique" | "list" => {
                self
            }
            "first" | "last" | "min" | "max" => self.item(),
            "map" => attribute.unwrap_or_default().list(),
            _ => Self::default(),
        })
    }

    pub(super) fn check_comparable(&self, other: &Self) -> Result<(), WhenError> {
        match (self.noun(), other.noun()) {
            (Some(a), Some(b)) if a != b => invalid(format!(
                "{a} is compared with {b}; turn a label into a number with `| int`, give resources in cores or \
                 bytes, like 2 * 1024 ** 3, and put quotes around text alone"
            )),
            _ => Ok(()),
        }
    }

    fn noun(&self) -> Option<&'static str> {
        match self.0.kind() {
            ValueKind::Bool => Some("true or false"),
            ValueKind::Number => Some("a number"),
            ValueKind::String => Some("text"),
            ValueKind::Seq => Some("a list"),
            ValueKind::Map => Some("a map"),
            _ => None,
        }
    }
}
