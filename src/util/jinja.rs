//! The limits that minijinja lacks or does not name, for templates and for expressions.

use minijinja::{Error, ErrorKind, machinery::Token};

/// minijinja recurses once for each chained operator or `elif`, with no limit of its own.
pub(crate) const MAX_DEPTH: usize = 256;

/// Whether `error` is a lack of fuel, or one of minijinja's other limits, which have no kind.
pub(crate) fn is_limit(error: &Error) -> bool {
    let others = ["is too large", "has too many elements", "recursion limit exceeded"];
    error.kind() == ErrorKind::OutOfFuel
        || error.detail().is_some_and(|detail| others.iter().any(|end| detail.ends_with(end)))
}

/// The error's text, without its place.
pub(crate) fn cause(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, None) => "it takes too many steps or too much memory".into(),
        (kind, None) => kind.to_string(),
        (ErrorKind::OutOfFuel | ErrorKind::SyntaxError, Some(detail)) => detail.into(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
    }
}

/// An upper bound on the depth of a syntax tree, known token by token before the parser builds it.
#[derive(Default)]
pub(crate) struct Depth {
    /// The branches so far of each open `if`.
    ifs: Vec<usize>,
    /// The item being read in the innermost bracket, or in the tag itself.
    current: Bracket,
    outer: Vec<Bracket>,
    follows_block_start: bool,
}

#[derive(Default)]
struct Bracket {
    operators: usize,
    deepest_bracket: usize,
    deepest_earlier_item: usize,
}

impl Depth {
    pub(crate) fn is_exceeded_by(&mut self, token: &Token<'_>) -> bool {
        use Token::*;
        let is_keyword = std::mem::replace(&mut self.follows_block_start, matches!(token, BlockStart));
        let depth = |of: &Bracket| of.deepest_earlier_item.max(of.operators + of.deepest_bracket);
        match token {
            Ident("if") if is_keyword => self.ifs.push(1),
            Ident("elif") if is_keyword => self.ifs.last_mut().into_iter().for_each(|count| *count += 1),
            Ident("endif") if is_keyword => _ = self.ifs.pop(),
            BlockStart | VariableStart => (self.current, self.outer) = Default::default(),
            ParenOpen | BracketOpen | BraceOpen => {
                self.current.operators += 1;
                self.outer.push(std::mem::take(&mut self.current));
            }
            ParenClose | BracketClose | BraceClose => {
                let inner = std::mem::replace(&mut self.current, self.outer.pop().unwrap_or_default());
                self.current.deepest_bracket = self.current.deepest_bracket.max(depth(&inner));
            }
            Comma => self.current = Bracket { deepest_earlier_item: depth(&self.current), ..<_>::default() },
            Ident("if" | "and" | "or" | "not" | "is" | "in") => self.current.operators += 1,
            Ident(_) | Str(_) | String(_) | Int(_) | Int128(_) | Float(_) => {}
            TemplateData(_) | BlockEnd | VariableEnd => {}
            _ => self.current.operators += 1,
        }
        let expression = self.outer.iter().map(|level| level.operators).sum::<usize>() + depth(&self.current);
        expression.max(self.ifs.iter().sum()) > MAX_DEPTH
    }
}
