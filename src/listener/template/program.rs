//! A template as minijinja's instructions, with detours for what minijinja has no hook for.

use std::{collections::BTreeMap, io, sync::Arc};

use minijinja::{
    Environment, Error, Value,
    machinery::{
        CompiledTemplate, Instruction, Instruction::*, Instructions, Span, TemplateConfig, eval,
        make_string_output,
    },
    syntax::SyntaxConfig,
    value::Kwargs,
};
use tokio_util::sync::CancellationToken;

use super::{
    TemplateError,
    escape::is_special,
    limits::CHECKPOINT,
    printing::{ESCAPING, OPERANDS},
};

/// The template's body is kept as a block, since `eval` can stream nothing else. No template can name it.
const BODY: &str = "";

/// Gets each piece of the output: some of the template's own text, or one value with stand-ins.
pub(super) type Take<'a> = &'a mut dyn FnMut(&str) -> Result<(), TemplateError>;

type Blocks<'a> = BTreeMap<&'a str, Instructions<'a>>;

self_cell::self_cell!(
    pub(super) struct Program {
        owner: String,
        #[covariant]
        dependent: Blocks,
    }
    impl {Debug, PartialEq}
);

impl Program {
    pub(super) fn compile(source: String) -> Result<Self, Error> {
        let syntax_config = SyntaxConfig::builder().keep_trailing_newline(true).build()?;
        let config = TemplateConfig { syntax_config, default_auto_escape: Arc::new(|_| ESCAPING) };
        Self::try_new(source, |source| {
            let CompiledTemplate { instructions, mut blocks, .. } =
                CompiledTemplate::new("", source, &config)?;
            blocks.insert(BODY, instructions);
            blocks.values_mut().for_each(add_detours);
            Ok(blocks)
        })
    }

    pub(super) fn run(
        &self,
        environment: &Environment<'_>,
        variables: Value,
        abandoned: &CancellationToken,
        take: Take<'_>,
    ) -> Result<(), TemplateError> {
        let (nothing, mut unused) = (Instructions::new("", ""), String::new());
        let unused = &mut make_string_output(&mut unused);
        let (_, mut state) =
            eval(environment, &nothing, variables, self.borrow_dependent(), unused, ESCAPING)
                .map_err(TemplateError::Failed)?;
        state.get_or_insert_extension(abandoned.clone());
        let mut pieces = Pieces { take, outcome: Ok(()) };
        let rendered = state.render_block_to_write(BODY, &mut pieces);
        pieces.outcome.and(rendered.map_err(TemplateError::Failed))
    }
}

/// Each goes after the end, and a jump to it takes the place of its instruction. So no other jump moves.
fn add_detours(code: &mut Instructions<'_>) {
    let original: Vec<_> = (0..).map_while(|at| code.get(at).cloned()).collect();
    let mut end = code.add(Jump(u32::MAX));
    for at in 0..original.len() as u32 {
        let Some(detour) = detour(original.split_at(at as usize)) else { continue };
        let start_line = code.get_line(at).unwrap_or_default() as u16;
        let span = code.get_span(at).unwrap_or(Span { start_line, ..Span::default() });
        code.get_mut(at).into_iter().for_each(|instruction| *instruction = Jump(end + 1));
        for instruction in detour.into_iter().chain([Jump(at + 1)]) {
            end = code.add_with_span(instruction, span);
        }
    }
}

/// What to run in place of the first instruction of `rest`.
fn detour<'a>((before, rest): (&[Instruction<'a>], &[Instruction<'a>])) -> Option<Vec<Instruction<'a>>> {
    let (this, check) = (rest[0].clone(), |values| CallFunction(CHECKPOINT, Some(values)));
    Some(match (before.last(), rest) {
        // A loop's item is part of a value that has been checked.
        (Some(Iterate(_) | DupTop), [StoreLocal(_), ..]) => vec![check(0), DiscardTop, this],
        (_, [StoreLocal(_), ..]) => vec![DupTop, check(1), DiscardTop, this],
        // A namespace is checked afterwards, when it may hold itself.
        (_, [SetAttr(_), ..]) => {
            vec![BuildList(Some(2)), DupTop, UnpackList(2), Swap, this, check(1), DiscardTop]
        }
        (_, [StringConcat, ..]) => vec![CallFunction(OPERANDS, Some(2)), UnpackList(2), this],
        // minijinja overlooks a name before a slice, as in `m(x)[1:]`. Any closure gets all later assignments.
        (_, [GetClosure, ..]) => vec![Enclose(CHECKPOINT), this],
        // The items are to stay as they are, too.
        (_, [LoadConst(_), ApplyFilter("join", ..), ApplyFilter("safe", ..), ..]) => return None,
        (_, [LoadConst(separator), ApplyFilter("join", Some(2..), _), ..])
        | (_, [LoadConst(separator), LoadConst(_), ApplyFilter("join", Some(3..), _), ..]) => {
            vec![LoadConst(own_text(separator))]
        }
        (Some(LoadConst(filter)), [LoadConst(separator), ApplyFilter("map", ..), ..])
            if *filter == "join".into() =>
        {
            vec![LoadConst(own_text(separator))]
        }
        _ => return None,
    })
}

/// Marks a separator that the template spells out as safe. Later, nothing could tell it from a pod's text.
fn own_text(argument: &Value) -> Value {
    match (argument.as_str(), argument.as_object().and_then(|named| named.try_iter_pairs())) {
        (Some(text), _) if text.contains(is_special) => Value::from_safe_string(text.into()),
        (_, Some(named)) if argument.is_kwargs() => {
            Kwargs::from_iter(named.map(|(name, value)| (name.to_string(), own_text(&value)))).into()
        }
        _ => argument.clone(),
    }
}

/// Hands on what minijinja writes, which is whole strings, and keeps the error that it would hide.
struct Pieces<'a> {
    take: Take<'a>,
    outcome: Result<(), TemplateError>,
}

impl io::Write for Pieces<'_> {
    fn write_all(&mut self, piece: &[u8]) -> io::Result<()> {
        self.outcome = (self.take)(str::from_utf8(piece).map_err(io::Error::other)?);
        if self.outcome.is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
    }

    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.write_all(piece).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
