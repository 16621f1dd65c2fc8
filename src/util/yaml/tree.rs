//! A document as it was typed. serde_yaml's own `Value` has no lines, and makes `true` of `True`; and where
//! it reads straight into fields, it applies no merge keys.

use std::{cell::Cell, collections::BTreeMap, fmt, iter, vec};

use serde::de::{
    self, DeserializeSeed, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::{Fault, guard, pasted};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rules {
    /// A repeated key and a tag are mistakes, and a map's own keys win over merged ones.
    Config,
    /// The last of a repeated key wins, also where a merge brings it. Tags are dropped.
    Kubectl,
}

#[derive(Default)]
pub(super) struct Node {
    /// In a map, that of its key.
    pub line: Option<usize>,
    pub value: Value,
}

#[derive(Default)]
pub(super) enum Value {
    #[default]
    Null,
    /// It may be a boolean or a number unless it has quotes, or a field has taken it as text.
    Scalar {
        text: String,
        is_text: Cell<bool>,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn child(&self, step: &str) -> Option<&Self> {
        match &self.value {
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            Value::Map(entries) => entries.iter().find(|(key, _)| key == step).map(|(_, node)| node),
            _ => None,
        }
    }
}

/// The documents that are not empty.
pub(super) fn documents(text: &str, rules: Rules) -> Result<Vec<Node>, Fault> {
    let size_limit = if rules == Rules::Config { 1 << 20 } else { 64 << 20 };
    let is_scalar = guard::check(text, size_limit)?.into_iter();
    let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut reader = Reader { text, rules, line_ends, is_scalar, fault: None };
    let nodes = serde_yaml::Deserializer::from_str(text).map(|source| reader.deserialize(source));
    let found: Result<_, _> =
        nodes.filter(|node| !matches!(node, Ok(Node { value: Value::Null, .. }))).collect();
    found.map_err(|error| reader.fault.unwrap_or_else(|| guard::unreadable(&error, text)))
}

struct Reader<'a> {
    text: &'a str,
    rules: Rules,
    line_ends: Vec<usize>,
    /// serde_yaml gives a scalar's own text only to a caller who knows that a scalar comes next.
    is_scalar: vec::IntoIter<bool>,
    /// Kept here, since serde_yaml would add keys to the message that may be secrets.
    fault: Option<Fault>,
}

impl Reader<'_> {
    fn refuse<T, E: de::Error>(&mut self, line: Option<usize>, cause: &str) -> Result<T, E> {
        self.fault = Some(Fault::at(line, cause));
        Err(E::custom(cause))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, source: D) -> Result<Node, D::Error> {
        if self.is_scalar.next() == Some(true) {
            source.deserialize_str(self)
        } else {
            source.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node { line: None, value: Value::Scalar { text: text.into(), is_text: true.into() } })
    }

    /// A slice of the source, so its address tells its line, and whether it has quotes.
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Node, E> {
        let start = text.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        let (before, rest) = self.text.split_at_checked(start).unwrap_or_default();
        let is_text =
            before.ends_with("!!str ") || matches!(rest.as_bytes().get(text.len()), Some(b'"' | b'\''));
        let line = Some(1 + self.line_ends.partition_point(|end| *end < start));
        Ok(Node { line, value: Value::Scalar { text: text.into(), is_text: is_text.into() } })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let items = iter::from_fn(|| items.next_element_seed(&mut *self).transpose());
        let items = items.collect::<Result<Vec<_>, _>>()?;
        Ok(Node { line: items.first().and_then(|item| item.line), value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let (mut own, mut merged, mut first_line) = (BTreeMap::new(), BTreeMap::new(), None);
        while let Some(Node { line, value: key }) = entries.next_key_seed(&mut *self)? {
            first_line = first_line.or(line);
            let Value::Scalar { text: key, is_text } = key else {
                return self
                    .refuse(line, "a key is not text; put quotes around null, and around a {{ template }}");
            };
            let value = entries.next_value_seed(&mut *self)?.value;
            if key.contains(|c| c != '\u{200D}' && pasted::invisible(c).is_some()) {
                return self.refuse(line, "a key has a character that does not show");
            } else if key == "<<" && !is_text.get() {
                let sources =
                    if let Value::List(sources) = value { sources } else { vec![Node { line, value }] };
                for source in sources.into_iter().rev() {
                    let Value::Map(source) = source.value else {
                        return self
                            .refuse(line, "the merge key << needs a map or a list of maps, as in `<<: *a`");
                    };
                    if self.rules == Rules::Config { merged.extend(source) } else { own.extend(source) }
                }
            } else if own.insert(key, Node { line, value }).is_some() && self.rules == Rules::Config {
                return self.refuse(line, "the key is repeated; keep one of them");
            }
        }
        merged.append(&mut own);
        Ok(Node { line: first_line, value: Value::Map(merged.into_iter().collect()) })
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Node, A::Error> {
        match self.rules {
            Rules::Config => Err(de::Error::custom("a leading ! makes a tag, so put quotes around the text")),
            Rules::Kubectl => tagged.variant::<IgnoredAny>()?.1.newtype_variant_seed(self),
        }
    }
}
