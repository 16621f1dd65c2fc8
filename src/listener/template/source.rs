//! A pass over a template's tokens before it is compiled, for what minijinja does not do itself.

use std::sync::Arc;

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use super::escape::is_special;
use crate::util::jinja::depth::{Depth, MAX_DEPTH};

/// The function that `limits::checkpoint` provides.
pub(super) const CHECKPOINT: &str = "__checkpoint";

#[derive(Clone, Debug)]
pub(super) struct Source {
    /// With a checkpoint in each loop and macro, and after each `set`. No line has moved.
    pub text: Arc<str>,
    /// It may be true of a template that does not. minijinja's own analysis misses some that do.
    pub reads_pods: bool,
}

impl Source {
    pub(super) fn new(source: &str) -> Result<Self, String> {
        let (mut text, mut copied, mut reads_pods) = (String::new(), 0, false);
        let (mut tag, mut depth) = (Vec::new(), Depth::default());
        // The compiler stops at the same bad token, and reports it.
        for (token, span) in tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok) {
            if depth.after(&token, tag.is_empty()) > MAX_DEPTH {
                return Err(format!(
                    "the template fails at its line {}: over {MAX_DEPTH} operators or branches are chained; \
                     use a list, a map or several `set`s",
                    span.start_line
                ));
            }
            reads_pods |= matches!(token, Token::Ident("pods" | "debug"));
            match token {
                Token::BlockStart => tag.clear(),
                Token::BlockEnd => {
                    if let Some(arguments) = checkpoint_arguments(&tag) {
                        // The checkpoint takes over the tag's end, with its `-` or `+`.
                        let end = span.start_offset as usize;
                        text += &format!("{}%}}{{% do {CHECKPOINT}({arguments}) ", &source[copied..end]);
                        copied = end;
                    }
                }
                token => tag.push(token),
            }
        }
        Ok(Self { text: (text + &source[copied..]).into(), reads_pods })
    }

    /// Marks as safe each separator of `join` that is written in quotes. During a render, nothing could tell
    /// it from a pod's text.
    pub(super) fn for_escaping(self) -> Result<Self, String> {
        let tokens = tokenize(&self.text, false, SyntaxConfig::default()).map_while(Result::ok);
        let (tokens, spans): (Vec<_>, Vec<_>) = tokens.unzip();
        let (mut text, mut copied) = (String::new(), 0);
        for (index, span) in spans.iter().enumerate() {
            let (before, rest) = tokens.split_at(index);
            if let ([.., Token::BlockStart], [Token::Ident("autoescape"), ..]) = (before, rest) {
                return Err(format!(
                    "the template fails at its line {}: `autoescape` cannot change how values are escaped; \
                     remove it, and pass a value through `safe`, `tojson` or, for HTML, `escape`",
                    span.start_line
                ));
            }
            if is_separator(before, rest) {
                let end = span.end_offset as usize;
                text += &format!("{}|safe", &self.text[copied..end]);
                copied = end;
            }
        }
        Ok(Self { text: (text + &self.text[copied..]).into(), ..self })
    }
}

/// Whether `rest` starts with a separator that would be escaped.
fn is_separator(before: &[Token<'_>], rest: &[Token<'_>]) -> bool {
    use Token::*;
    let in_join = matches!(
        before,
        [.., Ident("join"), ParenOpen]
            | [.., Ident("join"), ParenOpen, Ident("d"), Assign]
            | [.., Ident("map"), ParenOpen, Str("join"), Comma]
    );
    in_join
        && match rest {
            // The items are to stay as they are, too.
            [_, ParenClose, Pipe, Ident("safe"), ..] => false,
            [Str(text), ParenClose | Comma, ..] => text.contains(is_special),
            [String(text), ParenClose | Comma, ..] => text.contains(is_special),
            _ => false,
        }
}

/// `None` if no checkpoint follows `tag`. That of a `set` gets the variables that were assigned.
fn checkpoint_arguments(tag: &[Token<'_>]) -> Option<String> {
    match tag.first()? {
        Token::Ident("for" | "macro") => Some(String::new()),
        Token::Ident("set") => {
            let end = tag.iter().position(|token| matches!(token, Token::Assign | Token::Pipe))?;
            let names = tag[..end].windows(2).filter_map(|pair| match pair {
                [Token::Dot, _] => None,
                [_, Token::Ident(name)] => Some(*name),
                _ => None,
            });
            matches!(tag[end], Token::Assign).then(|| names.collect::<Vec<_>>().join(","))
        }
        _ => None,
    }
}
