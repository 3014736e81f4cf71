//! A Pratt parser for the selector grammar of Apache RocketMQ.
//!
//! From loosest to tightest: `OR`; `AND`; `=`, `<>`, `IS`; every other comparison; `NOT` and signs.
//! Neither the parser's recursion nor the tree that it returns is deeper than [`MAX_DEPTH`].

use std::cmp::Ordering;

use super::eval::{Comparison, Expr, Number, Search};
use super::lexer::{Kind, Token, tokenize};
use super::{FilterError, MAX_DEPTH, excerpt};

type Result<T> = std::result::Result<T, FilterError>;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Power {
    Loosest,
    Or,
    And,
    Equality,
    Comparison,
}

fn infix_power(kind: Kind) -> Option<Power> {
    use Kind::*;
    match kind {
        Or => Some(Power::Or),
        And => Some(Power::And),
        Equal | NotEqual | Is => Some(Power::Equality),
        Less | LessOrEqual | Greater | GreaterOrEqual | Not | In | Between | Contains
        | StartsWith | EndsWith => Some(Power::Comparison),
        _ => None,
    }
}

/// An expression, where it starts, and how tall its tree is.
struct Node {
    expr: Expr,
    at: usize,
    height: usize,
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    nesting: usize,
}

pub(super) fn parse(source: &str) -> Result<Expr> {
    let mut parser = Parser { source, tokens: tokenize(source)?, next: 0, nesting: 0 };
    let whole = parser.expression(Power::Loosest)?;
    parser.expect(Kind::End, "an operator or the end")?;
    parser.condition(whole)
}

impl<'a> Parser<'a> {
    /// Parses for as long as the operators bind more tightly than `floor`.
    fn expression(&mut self, floor: Power) -> Result<Node> {
        let mut left = self.unary()?;
        while let Some(power) = infix_power(self.peek().kind).filter(|&power| power > floor) {
            left = match power {
                Power::Or | Power::And => self.chain(left, power)?,
                Power::Equality => self.equality(left)?,
                _ => self.comparison(left)?,
            };
        }
        Ok(left)
    }

    /// A whole run of `AND` or of `OR`, as one flat node.
    fn chain(&mut self, first: Node, power: Power) -> Result<Node> {
        let (at, mut height) = (first.at, first.height);
        let operator = self.peek().kind;
        let mut terms = vec![self.condition(first)?];
        while self.eat(operator) {
            let term = self.expression(power)?;
            height = height.max(term.height);
            terms.push(self.condition(term)?);
        }
        let expr = if operator == Kind::And { Expr::All(terms) } else { Expr::Any(terms) };
        self.node(expr, at, height)
    }

    fn equality(&mut self, left: Node) -> Result<Node> {
        let (at, height) = (left.at, left.height);
        let operator = self.advance().kind;
        if operator == Kind::Is {
            let negated = self.eat(Kind::Not);
            self.expect(Kind::Null, "NULL")?;
            return self.node(Expr::IsNull(left.expr.into()).negated_if(negated), at, height);
        }
        let right = self.expression(Power::Equality)?;
        if let Some(null) = [&left, &right].iter().find(|side| matches!(side.expr, Expr::Null)) {
            return Err(self.fault(null.at, "nothing equals NULL: use IS NULL or IS NOT NULL"));
        }
        let equal = Expr::Equal([left.expr, right.expr].into());
        self.node(equal.negated_if(operator == Kind::NotEqual), at, height.max(right.height))
    }

    fn comparison(&mut self, left: Node) -> Result<Node> {
        let (at, height) = (left.at, left.height);
        let negated = self.eat(Kind::Not);
        let operator = self.advance();
        let search = match operator.kind {
            Kind::Contains => Search::Anywhere,
            Kind::StartsWith => Search::AtStart,
            Kind::EndsWith => Search::AtEnd,
            Kind::In => return self.membership(left, negated),
            Kind::Between => return self.range(left, negated),
            Kind::Less if !negated => return self.order(left, Ordering::is_lt),
            Kind::LessOrEqual if !negated => return self.order(left, Ordering::is_le),
            Kind::Greater if !negated => return self.order(left, Ordering::is_gt),
            Kind::GreaterOrEqual if !negated => return self.order(left, Ordering::is_ge),
            _ => {
                let wanted = "IN, BETWEEN, CONTAINS, STARTSWITH or ENDSWITH";
                return Err(self.unexpected(operator, wanted));
            }
        };
        let needle = self.text()?;
        self.node(Expr::Search { value: left.expr.into(), search, needle, negated }, at, height)
    }

    fn order(&mut self, left: Node, comparison: Comparison) -> Result<Node> {
        let right = self.unary()?;
        let (at, height) = (left.at, left.height.max(right.height));
        let sides = [self.numeric(left)?, self.numeric(right)?];
        self.node(Expr::Order(comparison, sides.into()), at, height)
    }

    fn range(&mut self, value: Node, negated: bool) -> Result<Node> {
        let low = self.unary()?;
        self.expect(Kind::And, "AND")?;
        let high = self.unary()?;
        if let (Expr::Number(from), Expr::Number(to), false) = (&low.expr, &high.expr, negated)
            && from.compare(*to).is_some_and(Ordering::is_gt)
        {
            return Err(self.fault(low.at, "the lower bound of BETWEEN is above the upper one"));
        }
        let (at, height) = (value.at, value.height.max(low.height).max(high.height));
        let parts = [self.numeric(value)?, self.numeric(low)?, self.numeric(high)?];
        self.node(Expr::Between(parts.into()).negated_if(negated), at, height)
    }

    fn membership(&mut self, left: Node, negated: bool) -> Result<Node> {
        let Expr::Property(name) = left.expr else {
            return Err(self.fault(left.at, "IN needs the name of a property on its left"));
        };
        self.expect(Kind::Open, "(")?;
        let mut sorted = vec![self.text()?];
        while self.eat(Kind::Comma) {
            sorted.push(self.text()?);
        }
        self.expect(Kind::Close, "a comma or )")?;
        sorted.sort_unstable();
        self.node(Expr::In { name, sorted }.negated_if(negated), left.at, left.height)
    }

    fn unary(&mut self) -> Result<Node> {
        let token = self.advance();
        let expr = match token.kind {
            Kind::Name => Expr::Property(token.text.into()),
            Kind::Text => Expr::Text(unquote(token.text)),
            Kind::Integer(value) => Expr::Number(Number::Integer(value)),
            Kind::Decimal(value) => Expr::Number(Number::Decimal(value)),
            Kind::True | Kind::False => Expr::Bool(token.kind == Kind::True),
            Kind::Null => Expr::Null,
            Kind::Open | Kind::Not | Kind::Plus | Kind::Minus => return self.nested(token),
            _ => return Err(self.unexpected(token, "a property, a value, NOT or (")),
        };
        self.node(expr, token.at, 0)
    }

    /// What follows an opening bracket, `NOT` or a sign.
    fn nested(&mut self, prefix: Token<'_>) -> Result<Node> {
        self.nesting += 1;
        self.check_depth(self.nesting, prefix.at)?;
        let bracketed = prefix.kind == Kind::Open;
        let inner = if bracketed { self.expression(Power::Loosest)? } else { self.unary()? };
        self.nesting -= 1;
        if bracketed {
            self.expect(Kind::Close, "an operator or )")?;
        }
        let height = inner.height;
        let expr = match (prefix.kind, &inner.expr) {
            (Kind::Not, _) => self.condition(inner)?.negated_if(true),
            (Kind::Minus, Expr::Number(number)) => Expr::Number(number.negated()),
            // Properties are text, and the negative of anything but a number is unknown.
            (Kind::Minus, _) => Expr::Unknown,
            _ => return Ok(inner),
        };
        self.node(expr, prefix.at, height)
    }

    fn text(&mut self) -> Result<Box<str>> {
        self.expect(Kind::Text, "text in single quotes").map(|token| unquote(token.text))
    }

    fn condition(&self, node: Node) -> Result<Expr> {
        match node.expr {
            Expr::Text(_) | Expr::Number(_) | Expr::Unknown => {
                Err(self.fault(node.at, "expected a condition, found only a value"))
            }
            condition => Ok(condition),
        }
    }

    fn numeric(&self, node: Node) -> Result<Expr> {
        match node.expr {
            operand @ (Expr::Number(_) | Expr::Property(_) | Expr::Unknown) => Ok(operand),
            _ => Err(self.fault(node.at, "only numbers and properties can be put in order")),
        }
    }

    /// A node above children of which the tallest has the height `below`.
    fn node(&self, expr: Expr, at: usize, below: usize) -> Result<Node> {
        self.check_depth(below, at)?;
        Ok(Node { expr, at, height: below + 1 })
    }

    fn check_depth(&self, depth: usize, at: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(self.fault(at, format!("it nests more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    /// Takes the next token. The last one, the end, can be taken again and again.
    fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        token
    }

    fn eat(&mut self, kind: Kind) -> bool {
        let found = self.peek().kind == kind;
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, kind: Kind, wanted: &str) -> Result<Token<'a>> {
        let token = self.advance();
        if token.kind == kind { Ok(token) } else { Err(self.unexpected(token, wanted)) }
    }

    fn unexpected(&self, token: Token<'_>, wanted: &str) -> FilterError {
        let problem = match token.kind {
            Kind::End => format!("expected {wanted}, found the end"),
            _ => format!("expected {wanted}, found {:?}", excerpt(token.text)),
        };
        self.fault(token.at, problem)
    }

    fn fault(&self, at: usize, problem: impl Into<String>) -> FilterError {
        FilterError::syntax(self.source, at, problem)
    }
}

fn unquote(literal: &str) -> Box<str> {
    literal[1..literal.len() - 1].replace("''", "'").into()
}
