//! Characters that come with text from a web page or a chat. They pass for YAML's own, or cannot be seen.

/// The first one in `text`, by name.
pub(super) fn any(text: &str) -> Option<String> {
    // Cyrillic and Greek have letters that look Latin.
    let is_mixed = |word: &&str| word.contains(|c: char| c.is_ascii_alphabetic());
    let letters = text.split(|c: char| !c.is_alphabetic()).filter(is_mixed).flat_map(str::chars);
    let letter =
        letters.filter(|c| ('\u{370}'..='\u{4FF}').contains(c)).map(|c| name(c, "a non-Latin letter"));
    text.chars().filter_map(|c| invisible(c).or_else(|| look_alike(c))).chain(letter).next()
}

/// One that is unlikely to be meant in a value: prose has its own quotes and dashes, but seldom starts with them.
pub(crate) fn in_value(text: &str) -> Option<String> {
    text.chars().next().and_then(look_alike).or_else(|| text.chars().find_map(invisible))
}

pub(super) fn invisible(c: char) -> Option<String> {
    match c {
        '\u{A0}' | '\u{2007}' | '\u{202F}' => Some(name(c, "a no-break space")),
        '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{180E}' | '\u{2800}' | '\u{3164}' | '\u{FEFF}' => {
            Some(name(c, UNSEEN))
        }
        '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{206F}' => Some(name(c, UNSEEN)),
        '\t' | '\n' | '\r' | ' ' => None,
        _ if c.is_control() => Some(name(c, "a control character")),
        _ => c.is_whitespace().then(|| name(c, "an unusual space")),
    }
}

const UNSEEN: &str = "an invisible character";

fn look_alike(c: char) -> Option<String> {
    match c {
        '\u{2018}'..='\u{201F}' | '«' | '»' | '´' | '′' | '″' => Some(name(c, "a typographic quote")),
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '•' => Some(name(c, "a typographic dash")),
        '\u{FF01}'..='\u{FF5E}' | '\u{2236}' | '\u{3001}' => {
            Some(name(c, "a look-alike of an ASCII character"))
        }
        _ => None,
    }
}

fn name(c: char, kind: &str) -> String {
    format!("{kind}, U+{:04X}", u32::from(c))
}
