//! Reading single values as people write them in YAML.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

// Unlike a `String`, it tells the schema that `[sleep, 5]` and `{scrape: true}` are text too.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("type" = ["string", "number", "boolean"]))]
pub(crate) struct Text(pub String);

/// A key with no value is still there: a bare `log:` names the kind, and a bare `ready:` must not
/// quietly match every pod.
pub(crate) fn even_if_bare<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    source: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(source).map(Some)
}
