//! Keeps a printed value from closing a JSON string or adding a line.
//!
//! What a macro or a block prints is a value again, which may be cut, filtered or given to `tojson`. So
//! printing only swaps each special character for one *stand-in*, and the escape is written at the very end.
//! No filter can cut a stand-in in half, and none is escaped twice.
//!
//! Stand-ins are private-use characters. A pod's own characters from that range are *hidden* for the
//! render, each as a pair that is no stand-in.

use std::{borrow::Cow, io};

const FIRST: u32 = 0x10FC00;
/// The ranges of stand-ins and of a pair's halves, as offsets from `FIRST`.
const PRINTED: u32 = 0;
const HIGH: u32 = 0xC0;
const LOW: u32 = 0xE0;
const JSON: u32 = 0x100;
const END: u32 = 0x200;
/// A pair's low half holds this many values.
const HALF: u32 = JSON - LOW;
/// In UTF-8, the whole range starts with this byte, which ordinary text never has.
const LEAD: u8 = 0xF4;

/// What a character means during a render.
enum Meaning {
    Itself,
    /// Stands for this character of a printed value.
    Printed(char),
    /// Stands for the escape of this character, in what `tojson` made.
    Json(char),
    High(u32),
    Low(u32),
}

fn meaning(c: char) -> Meaning {
    let special = |code: u32| match code {
        0xA0 => '\u{2028}',
        0xA1 => '\u{2029}',
        _ => char::from(code as u8),
    };
    match offset(c) {
        None => Meaning::Itself,
        Some(offset @ ..HIGH) => Meaning::Printed(special(offset - PRINTED)),
        Some(offset @ HIGH..LOW) => Meaning::High(offset - HIGH),
        Some(offset @ LOW..JSON) => Meaning::Low(offset - LOW),
        Some(offset) => Meaning::Json(special(offset - JSON)),
    }
}

fn offset(c: char) -> Option<u32> {
    u32::from(c).checked_sub(FIRST).filter(|offset| *offset < END)
}

fn reserved(offset: u32) -> char {
    char::from_u32(FIRST + offset).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn stand_in(range: u32, c: char) -> char {
    reserved(match c {
        '\u{2028}' => range + 0xA0,
        '\u{2029}' => range + 0xA1,
        _ => range + u32::from(c),
    })
}

/// JSON allows DEL, U+0085, U+2028 and U+2029, but YAML or JavaScript refuse them, or break the line there.
pub(super) fn is_special(c: char) -> bool {
    matches!(c, ..' ' | '"' | '\\' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}')
}

const SHORT_ESCAPES: [(char, char); 7] =
    [('"', '"'), ('\\', '\\'), ('\n', 'n'), ('\r', 'r'), ('\t', 't'), ('\x08', 'b'), ('\x0c', 'f')];

fn escape(c: char) -> String {
    match SHORT_ESCAPES.iter().find(|(special, _)| *special == c) {
        Some((_, letter)) => format!("\\{letter}"),
        None => format!("\\u{:04x}", u32::from(c)),
    }
}

/// `text` as it may enter a render.
pub(super) fn hide(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&LEAD) {
        return text.into();
    }
    let mut hidden = String::new();
    for c in text.chars() {
        match offset(c) {
            Some(offset) => hidden.extend([reserved(HIGH + offset / HALF), reserved(LOW + offset % HALF)]),
            None => hidden.push(c),
        }
    }
    hidden.into()
}

/// A value's `text` with stand-ins.
pub(super) fn printed(text: &str) -> Cow<'_, str> {
    if !text.contains(is_special) {
        return text.into();
    }
    text.chars().map(|c| if is_special(c) { stand_in(PRINTED, c) } else { c }).collect()
}

/// The output of minijinja's `tojson`, with a stand-in for each escape that it has or lacks.
pub(super) fn json(json: &str) -> String {
    let (mut output, mut chars) = (String::with_capacity(json.len()), json.chars());
    let in_string = |c: char| if is_special(c) { stand_in(JSON, c) } else { c };
    while let Some(c) = chars.next() {
        match (c, meaning(c)) {
            // Its own quotes and indentation.
            ('"' | '\n', _) => output.push(c),
            ('\\', _) => output.extend(unescape(&mut chars).map(|c| stand_in(JSON, c))),
            (_, Meaning::Printed(c)) => output.push(in_string(c)),
            (_, Meaning::Json(c)) => output.extend(escape(c).chars().map(in_string)),
            _ => output.push(in_string(c)),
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

/// The text that `text` stands for, unescaped, for a filter that encodes it in a way of its own.
pub(super) fn original(text: &str) -> String {
    resolve(text, String::from)
}

/// `text` with its quotes back, for a filter that replaces them.
pub(super) fn with_quotes(text: &str) -> String {
    text.replace(stand_in(PRINTED, '"'), "\"")
}

fn resolve(text: &str, printed: fn(char) -> String) -> String {
    let (mut output, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(c) = chars.next() {
        match (meaning(c), chars.peek().copied().map(meaning)) {
            (Meaning::Itself, _) => output.push(c),
            (Meaning::Printed(c), _) => output += &printed(c),
            (Meaning::Json(c), _) => output += &escape(c),
            (Meaning::High(high), Some(Meaning::Low(low))) => {
                output.push(reserved(high * HALF + low));
                chars.next();
            }
            (Meaning::High(_) | Meaning::Low(_), _) => output.push(char::REPLACEMENT_CHARACTER),
        }
    }
    output
}

/// Writes an escape for each stand-in. minijinja writes whole strings, so no character is split.
pub(super) struct Escaping<W>(pub W);

impl<W: io::Write> io::Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.contains(&LEAD) {
            self.0.write_all(resolve(&String::from_utf8_lossy(bytes), escape).as_bytes())?;
        } else {
            self.0.write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
