//! Keeps a printed value from closing a JSON string or adding a line.
//!
//! What a macro or a block prints is a value again, which may be cut, filtered or given to `tojson`. So
//! printing only swaps each special character for one *stand-in*, and the escape is written at the very end.
//! No filter can cut a stand-in in half, and none is escaped twice.
//!
//! A stand-in is the character plus `PRINTED` or `JSON`, which makes it a private-use character. A pod's own
//! characters from those ranges are *hidden* for the render, each as `MARK` and the character plus `HIDDEN`.

use std::borrow::Cow;

const RANGE: u32 = 0x4000;
/// For a character of a printed value.
const PRINTED: u32 = 0x10_0000;
/// For the escape of a character, in what `tojson` made.
const JSON: u32 = PRINTED + RANGE;
const HIDDEN: u32 = 2 * RANGE;
const MARK: char = '\u{107FFF}';

const SHORT_ESCAPES: [(char, char); 7] =
    [('"', '"'), ('\\', '\\'), ('\n', 'n'), ('\r', 'r'), ('\t', 't'), ('\x08', 'b'), ('\x0c', 'f')];

/// JSON allows DEL, U+0085, U+2028 and U+2029, but YAML or JavaScript refuse them, or break the line there.
pub(super) fn is_special(c: char) -> bool {
    matches!(c, ..' ' | '"' | '\\' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}')
}

fn plus(c: char, offset: u32) -> char {
    char::from_u32(u32::from(c) + offset).unwrap_or(char::REPLACEMENT_CHARACTER)
}

/// What `c` stands for, if it is in that range.
fn stands_for(range: u32, c: char) -> Option<char> {
    u32::from(c).checked_sub(range).filter(|code| *code < RANGE && c != MARK).and_then(char::from_u32)
}

/// In UTF-8 every stand-in starts with this byte, which ordinary text never has.
fn is_ordinary(text: &str) -> bool {
    !text.as_bytes().contains(&0xF4)
}

fn escape(c: char) -> String {
    match SHORT_ESCAPES.iter().find(|(special, _)| *special == c) {
        Some((_, letter)) => format!("\\{letter}"),
        None => format!("\\u{:04x}", u32::from(c)),
    }
}

/// `text` as it may enter a render.
pub(super) fn hide(text: &str) -> Cow<'_, str> {
    if is_ordinary(text) {
        return text.into();
    }
    let is_reserved = |c: char| (PRINTED..=MARK.into()).contains(&c.into());
    text.chars().flat_map(|c| if is_reserved(c) { vec![MARK, plus(c, HIDDEN)] } else { vec![c] }).collect()
}

/// A value's `text` with stand-ins.
pub(super) fn printed(text: &str) -> Cow<'_, str> {
    if !text.contains(is_special) {
        return text.into();
    }
    text.chars().map(|c| if is_special(c) { plus(c, PRINTED) } else { c }).collect()
}

/// The output of minijinja's `tojson`, with a stand-in for each escape that it has or lacks.
pub(super) fn json(json: &str) -> String {
    let (mut output, mut chars) = (String::with_capacity(json.len()), json.chars());
    let in_string = |c: char| if is_special(c) { plus(c, JSON) } else { c };
    while let Some(c) = chars.next() {
        match (c, stands_for(JSON, c)) {
            // Its own quotes and indentation.
            ('"' | '\n', _) => output.push(c),
            ('\\', _) => output.extend(unescape(&mut chars).map(|c| plus(c, JSON))),
            (_, Some(c)) => output.extend(escape(c).chars().map(in_string)),
            (_, None) => output.push(in_string(stands_for(PRINTED, c).unwrap_or(c))),
        }
    }
    output
}

/// Reads what follows a backslash. minijinja escapes only ASCII.
fn unescape(chars: &mut impl Iterator<Item = char>) -> Option<char> {
    match chars.next()? {
        'u' => u8::from_str_radix(&chars.take(4).collect::<String>(), 16).ok().map(char::from),
        found => SHORT_ESCAPES.iter().find(|(_, letter)| *letter == found).map(|(special, _)| *special),
    }
}

/// `text` with its quotes back, for a filter that replaces them.
pub(super) fn with_quotes(text: &str) -> String {
    text.replace(plus('"', PRINTED), "\"")
}

/// `text` as it leaves a render.
pub(super) fn escaped(text: &str) -> Cow<'_, str> {
    resolve(text, escape)
}

/// The text that `text` stands for, unescaped, for an encoding of another kind.
pub(super) fn original(text: &str) -> Cow<'_, str> {
    resolve(text, String::from)
}

fn resolve(text: &str, printed: fn(char) -> String) -> Cow<'_, str> {
    if is_ordinary(text) {
        return text.into();
    }
    let (mut output, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(c) = chars.next() {
        match (stands_for(PRINTED, c), stands_for(JSON, c)) {
            // A filter may have parted it from its character.
            _ if c == MARK => output.extend(
                chars.next_if(|c| *c > MARK).and_then(|hidden| char::from_u32(u32::from(hidden) - HIDDEN)),
            ),
            (Some(c), _) => output += &printed(c),
            (_, Some(c)) => output += &escape(c),
            _ => output.push(c),
        }
    }
    output.into()
}
