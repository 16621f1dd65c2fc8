//! Turns a syntax tree into minijinja's instructions, with calls of podbell's `operations` where the manual's
//! rules differ from minijinja's. A missing value is no error when it runs, so a typo is refused here.

use minijinja::{
    Value,
    machinery::{
        CodeGenerator, Instruction,
        Instruction::*,
        Instructions,
        ast::{BinOp, BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind},
    },
};

use super::{WhenError, invalid, shape::Shape};

pub(super) fn compile(tree: &Expr<'_>) -> Result<Instructions<'static>, WhenError> {
    let mut compiler = Compiler(CodeGenerator::new("when", ""));
    compiler.push(tree)?;
    Ok(compiler.0.finish().0)
}

/// Each method adds the instructions that leave one value on the stack.
struct Compiler(CodeGenerator<'static>);

impl Compiler {
    fn push(&mut self, expression: &Expr<'_>) -> Result<Shape, WhenError> {
        Ok(match expression {
            Expr::Var(variable) => {
                let (name, shape) = Shape::variable(variable.id)?;
                self.add([Lookup(name)], shape)
            }
            Expr::Const(constant) => self.constant(&constant.value),
            Expr::GetAttr(get) => {
                let shape = self.push(&get.expr)?.field(get.name)?;
                self.add([LoadConst(get.name.into()), GetItem], shape)
            }
            Expr::GetItem(get) => {
                let (shape, _) = (self.push(&get.expr)?, self.push(&get.subscript_expr)?);
                let key = get.subscript_expr.as_const();
                let field = key.as_ref().and_then(Value::as_str).map(|name| shape.field(name));
                self.add([GetItem], field.unwrap_or(Ok(shape.item()))?)
            }
            Expr::Slice(slice) => {
                let shape = self.push(&slice.expr)?;
                for bound in [&slice.start, &slice.stop, &slice.step] {
                    self.optional(bound)?;
                }
                self.add([Slice], shape)
            }
            Expr::UnaryOp(unary) => match (&unary.op, self.push(&unary.expr)?) {
                (UnaryOpKind::Not, _) => self.add([Not], Shape::of(true)),
                (UnaryOpKind::Neg, _) => {
                    let minus_one = self.constant(-1);
                    self.calculate(Mul, minus_one)
                }
            },
            Expr::BinOp(binary) => self.binary(binary)?,
            Expr::Compare(chain) => {
                self.compare(&chain.expr, chain.ops.iter().map(|to| (to.op, &to.expr)))?
            }
            Expr::IfExpr(choice) => {
                self.push(&choice.test_expr)?;
                self.0.start_if();
                let then = self.push(&choice.true_expr)?;
                self.0.start_else();
                let otherwise = self.optional(&choice.false_expr)?;
                self.0.end_if();
                then.if_like(&otherwise)
            }
            Expr::Filter(filter) => {
                self.constant(filter.name);
                let shape = self.optional(&filter.expr)?.filtered(filter.name, &filter.args)?;
                let count = self.arguments(&filter.args)?;
                self.add([CallFunction("filter", Some(2 + count))], shape)
            }
            Expr::Test(test) => {
                super::operations::require("test", test.name)?;
                self.constant(test.name);
                let (_, count) = (self.push(&test.expr)?, self.arguments(&test.args)?);
                self.add([CallFunction("test", Some(2 + count))], Shape::of(true))
            }
            Expr::Call(call) if matches!(call.expr, Expr::GetAttr(_)) => invalid(
                "values have no methods; use a filter or a test, like pod.name is startingwith('ci-')",
            )?,
            Expr::Call(call) => {
                let (_, count) = (self.push(&call.expr)?, self.arguments(&call.args)?);
                self.add([CallObject(Some(1 + count))], Shape::default())
            }
            Expr::List(list) => self.list(&list.items)?,
            Expr::Tuple(tuple) => self.list(&tuple.items)?,
            Expr::Map(map) => {
                for (key, value) in map.keys.iter().zip(&map.values) {
                    self.push(key).and_then(|_| self.push(value))?;
                }
                self.add([BuildMap(map.keys.len())], Shape::default())
            }
        })
    }

    fn add(&mut self, instructions: impl IntoIterator<Item = Instruction<'static>>, result: Shape) -> Shape {
        instructions.into_iter().for_each(|instruction| _ = self.0.add(instruction));
        result
    }

    fn constant(&mut self, value: impl Into<Value>) -> Shape {
        let value = value.into();
        self.add([LoadConst(value.clone())], Shape::of(value))
    }

    fn optional(&mut self, expression: &Option<Expr<'_>>) -> Result<Shape, WhenError> {
        match expression {
            Some(expression) => self.push(expression),
            None => Ok(self.constant(())),
        }
    }

    fn list(&mut self, items: &[Expr<'_>]) -> Result<Shape, WhenError> {
        let shapes: Vec<Shape> = items.iter().map(|item| self.push(item)).collect::<Result<_, _>>()?;
        Ok(self.add([BuildList(Some(items.len()))], shapes.into_iter().next().unwrap_or_default().list()))
    }

    /// Returns how many values it leaves. The parser allows 2,000 arguments, and puts the named ones last.
    fn arguments(&mut self, arguments: &[CallArg<'_>]) -> Result<u16, WhenError> {
        let mut named = 0;
        for argument in arguments {
            match argument {
                CallArg::Pos(value) => self.push(value)?,
                CallArg::Kwarg(name, value) => {
                    named += 1;
                    self.constant(*name);
                    self.push(value)?
                }
                _ => invalid("`*` and `**` cannot pass arguments; write each one out")?,
            };
        }
        self.add((named > 0).then_some(BuildKwargs(named)), Shape::default());
        Ok((arguments.len() - named + named.min(1)) as u16)
    }

    fn binary(&mut self, BinOp { op, left, right }: &BinOp<'_>) -> Result<Shape, WhenError> {
        let mut compare = |operator| self.compare(left, [(operator, right)]);
        let operator = match op {
            BinOpKind::Eq => return compare(CompareOpKind::Eq),
            BinOpKind::Ne => return compare(CompareOpKind::Ne),
            BinOpKind::Lt => return compare(CompareOpKind::Lt),
            BinOpKind::Lte => return compare(CompareOpKind::Lte),
            BinOpKind::Gt => return compare(CompareOpKind::Gt),
            BinOpKind::Gte => return compare(CompareOpKind::Gte),
            BinOpKind::In => return compare(CompareOpKind::In),
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                self.0.start_sc_bool();
                let first = self.push(left)?;
                self.0.sc_bool(matches!(op, BinOpKind::ScAnd));
                let second = self.push(right)?;
                self.0.end_sc_bool();
                return Ok(first.if_like(&second));
            }
            BinOpKind::Concat => StringConcat,
            BinOpKind::Add => Add,
            BinOpKind::Sub => Sub,
            BinOpKind::Mul => Mul,
            BinOpKind::Div => Div,
            BinOpKind::FloorDiv => IntDiv,
            BinOpKind::Rem => Rem,
            BinOpKind::Pow => Pow,
        };
        let operands = self.push(left)?.or(self.push(right)?);
        Ok(self.calculate(operator, operands))
    }

    /// Of the two values on the stack.
    fn calculate(&mut self, operator: Instruction<'static>, operands: Shape) -> Shape {
        let (symbol, shape) = match operator {
            Add => ("+", operands),
            StringConcat => ("~", Shape::of("")),
            _ => ("", Shape::of(0)),
        };
        let (symbol, example) = (LoadConst(symbol.into()), LoadConst(shape.0.clone()));
        self.add([symbol, example, CallFunction("operands", Some(4)), UnpackList(2), operator], shape)
    }

    /// `a < b <= c` is `compare(a, "lt", b, "le", c)`.
    fn compare<'a>(
        &mut self,
        mut left: &'a Expr<'a>,
        links: impl IntoIterator<Item = (CompareOpKind, &'a Expr<'a>)>,
    ) -> Result<Shape, WhenError> {
        let is_null = |side: &Expr<'_>| side.as_const().is_some_and(|value| value.is_none());
        let (mut shape, mut count) = (self.push(left)?, 1);
        for (operator, right) in links {
            let test = match operator {
                CompareOpKind::Eq if is_null(left) || is_null(right) => "missing",
                CompareOpKind::Ne if is_null(left) || is_null(right) => "not missing",
                CompareOpKind::Eq => "eq",
                CompareOpKind::Ne => "not eq",
                CompareOpKind::Lt => "lt",
                CompareOpKind::Lte => "le",
                CompareOpKind::Gt => "gt",
                CompareOpKind::Gte => "ge",
                CompareOpKind::In => "in",
                CompareOpKind::NotIn => "not in",
            };
            self.constant(test);
            let other = self.push(right)?;
            shape.check_comparable(&if test.ends_with("in") { other.list_item() } else { other.clone() })?;
            (left, shape, count) = (right, other, count + 2);
        }
        Ok(self.add([CallFunction("compare", Some(count))], Shape::of(true)))
    }
}
